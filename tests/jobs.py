"""Jobs that run long enough to be interrupted, and a real worker inside the test process."""

import secrets
from contextlib import closing, contextmanager

import psutil
from sqlalchemy import func, select

from app.settings import Settings
from app.storage.database import Database
from app.storage.jobs import UNFINISHED_STATUSES
from app.storage.migrate import migrate
from app.storage.tables import DatasetRow
from app.worker.process import ChildProcess, preload_modules
from app.worker.queue import JobQueue
from app.worker.worker import Worker
from tests import stub_jobs
from tests.service import assert_status, make_clinic_job, wait_for_job, wait_until

# For the child processes of this process, which run stub jobs and the pool's test functions.
preload_modules("app.worker.execution", "app.worker.pool")


def make_slow_job(api):
    """Return a training job with a unique name, which runs long enough for a test to find its process."""
    params = {"variant": "paper", "rounds": 10, "n_trees": 20}
    return make_clinic_job(api, "meta_forest", name=f"slow-{secrets.token_hex(4)}", params=params)


def make_endless_job(api):
    return make_clinic_job(api, "meta_forest", params={"variant": "paper", "rounds": 500, "n_trees": 40})


def get_job(api, job_id):
    return assert_status(api.get(f"/v1/jobs/{job_id}"))


def wait_for_job_process(service):
    return wait_until(service.find_job_process, 180, poll_interval=0.01)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_one_model(api, job_id):
    """Assert that a job from `make_slow_job` succeeds and stores exactly one model. Return the job."""
    job = wait_for_job(api, job_id, 180)
    assert job["status"] == "succeeded", job["error"]
    models = assert_status(api.get("/v1/models", params={"name": job["request"]["name"]}))["items"]
    assert [(model["id"], model["version"]) for model in models] == [(job["model_id"], 1)]
    return job


@contextmanager
def open_queue(database_url):
    with closing(Database(database_url)) as db:
        migrate(db)
        with closing(JobQueue(db, capacity=100)) as queue:
            yield queue


def create_stub_worker(queue, **settings):
    """Return a real `Worker`, with a real child process, that runs stub jobs."""
    settings = Settings(database_url=queue.db.url.render_as_string(hide_password=False), **settings)
    process = ChildProcess(settings, stub_jobs.WARM_UP_NAME, settings.job_memory_bytes)
    return Worker(settings, queue.db, queue, process, stub_jobs.JOB_FUNCTIONS_NAME)


class StubJob:
    """A job of `tests.stub_jobs`, which the constructor submits."""

    def __init__(self, queue, directory, dataset_ids=(), memory_bytes=0):
        self.queue, name = queue, secrets.token_hex(4)
        self._pid_path, self._release_path = directory / f"{name}.pid", directory / f"{name}.release"
        paths = {"pid_path": str(self._pid_path), "release_path": str(self._release_path)}
        self.id = queue.submit("stub", paths | {"memory_bytes": memory_bytes}, dataset_ids).id

    def get_row(self):
        return self.queue.get_job(self.id)

    def wait_for_process(self):
        """Return the next process that starts the job."""
        wait_until(self._pid_path.exists)
        process = psutil.Process(int(self._pid_path.read_text()))
        self._pid_path.unlink()
        return process

    def release(self):
        self._release_path.touch()

    def wait_until_finished(self):
        wait_until(lambda: self.get_row().status not in UNFINISHED_STATUSES)
        return self.get_row()

    def count_results(self):
        with self.queue.db.read() as session:
            return session.scalar(select(func.count()).where(DatasetRow.name == self.id))

    def assert_succeeds_once(self):
        """Release the job, assert that it succeeds and stores exactly one result, and return its row."""
        self.release()
        row = self.wait_until_finished()
        assert (row.status, self.count_results()) == ("succeeded", 1), row.error
        return row
