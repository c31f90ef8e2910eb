"""A job that runs until the test releases it, for tests of the queue and the worker. It imports no numeric library.

`python -m tests.stub_jobs` is `graftwood worker` with this job instead of the real ones.
"""

import os
import secrets
import time
from pathlib import Path

from app.storage.tables import DatasetRow

JOB_FUNCTIONS_NAME = "tests.stub_jobs:JOB_FUNCTIONS"
WARM_UP_NAME = "builtins:tuple"


def run_stub_job(context):
    """Write the process id to `pid_path`, wait for `release_path`, and store a data set named after the job."""
    ballast = b"x" * context.request["memory_bytes"]
    context.progress(0.5, "waiting")
    temporary_path = Path(f"{context.request['pid_path']}.{os.getpid()}")
    temporary_path.write_text(str(os.getpid()))
    temporary_path.replace(context.request["pid_path"])
    while not Path(context.request["release_path"]).exists():
        time.sleep(0.02)

    def write_result(session):
        session.add(DatasetRow(id=secrets.token_hex(8), name=context.job_id, rows=len(ballast), profile={}))
        return {"result": {"pid": os.getpid()}}

    return write_result


JOB_FUNCTIONS = {"stub": run_stub_job}

if __name__ == "__main__":
    from app.server import run

    run.JOB_FUNCTIONS, run.JOB_WARM_UP, run.PRELOADED_MODULES = JOB_FUNCTIONS_NAME, WARM_UP_NAME, ()
    run.run_worker()
