"""The manual's backup commands, run while a job is in progress."""

import subprocess
import sys
from pathlib import Path

from tests.in_process import InProcessServer
from tests.jobs import StubJob, create_stub_worker
from tests.service import assert_status, make_clinic_job, train_model

ROWS = {"rows": [{"age": 58, "pain": "mild", "pressure": None}]}
SQLITE_BACKUP = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('VACUUM INTO ?', sys.argv[2:])"


def test_backup_restores_all_data_and_unfinished_jobs_run(request, database_url, create_database, tmp_path):
    def get_responses(api):
        responses = [api.get(path) for path in (f"{route}/metrics", f"{route}/rules", "/v1/datasets")]
        return [assert_status(response) for response in (*responses, api.post(f"{route}/predict", json=ROWS))]

    def copy_database():
        if database_url.startswith("sqlite"):
            source_path, backup_path = database_url.removeprefix("sqlite:///"), tmp_path / "backup.db"
            subprocess.check_call([sys.executable, "-c", SQLITE_BACKUP, source_path, backup_path])
            return f"sqlite:///{backup_path}"
        bin_directory, url = request.getfixturevalue("postgres").bin_directory, create_database("postgresql")
        dump = subprocess.check_output([bin_directory / "pg_dump", "--format=custom", database_url])
        subprocess.run([bin_directory / "pg_restore", "--no-owner", "--dbname", url], input=dump, check=True)
        return url

    with InProcessServer(database_url) as server:
        route = f"/v1/models/{train_model(server.api, make_clinic_job(server.api))}"
    with InProcessServer(database_url, with_worker=False) as server, create_stub_worker(server.context.jobs):
        expected = get_responses(server.api)
        jobs = [StubJob(server.context.jobs, tmp_path) for _ in range(2)]
        jobs[0].wait_for_process()
        restored_url = copy_database()

    with InProcessServer(restored_url, with_worker=False) as server:
        assert get_responses(server.api) == expected
        with create_stub_worker(server.context.jobs, worker_timeout_seconds=1):
            for job in jobs:
                job.queue = server.context.jobs
                job.release()
            for job in jobs:
                job.assert_succeeds_once()


def test_manual_shows_tested_backup_command():
    assert any(SQLITE_BACKUP in page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
