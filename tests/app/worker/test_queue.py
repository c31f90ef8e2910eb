"""The queue's capacity, and its handling of untrusted rows."""

import base64
import pickle
from pathlib import Path

from sqlalchemy import text

from tests.in_process import InProcessServer
from tests.jobs import StubJob, create_stub_worker, open_queue
from tests.service import assert_problem, assert_status, make_clinic_job, submit_job


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickle_in_queue_is_never_loaded(create_database, tmp_path):
    marker_path = tmp_path / "unpickled"
    with open_queue(create_database()) as queue:
        job = StubJob(queue, tmp_path)
        parameters = {"id": job.id, "pickle": base64.b64encode(pickle.dumps(TouchOnUnpickle(marker_path))).decode()}
        with queue.db.write() as session:
            for statement in (
                "UPDATE workflow_status SET serialization = 'py_pickle' WHERE workflow_uuid = :id",
                "UPDATE workflow_input SET inputs = :pickle WHERE workflow_uuid = :id",
            ):
                assert session.execute(text(statement), parameters).rowcount == 1
        with create_stub_worker(queue, worker_timeout_seconds=1):
            assert job.wait_until_finished().error_info["code"] == "workflow_failed"
    assert not marker_path.exists()


def test_full_queue_rejects_job_until_one_is_canceled(database_url):
    with InProcessServer(database_url, with_worker=False, max_queued_jobs=1) as server:
        body = make_clinic_job(server.api)
        job_id = submit_job(server.api, body)
        response = server.api.post("/v1/jobs", json=body)
        assert assert_problem(response, 429, "queue_full")["details"] == {"limit": 1}
        assert int(response.headers["Retry-After"]) > 0
        assert_status(server.api.post(f"/v1/jobs/{job_id}/cancel"))
        submit_job(server.api, body)
