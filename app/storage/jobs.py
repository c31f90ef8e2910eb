"""Job rows and their status transitions."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import NotFoundError, build_error_info
from app.storage.database import Database
from app.storage.datasets import release_datasets
from app.storage.tables import JobRow, JobStatus, get_utc_now
from core.errors import GraftwoodError

UNFINISHED_STATUSES = ("queued", "running")
MAX_CRASHES = 3


def find_job(session: Session, job_id: str, *, lock: bool = False) -> JobRow:
    if job := session.get(JobRow, job_id, with_for_update=lock):
        return job
    raise NotFoundError(
        f"There is no job {job_id[:100]!r}.", code="job_not_found", advice="List the jobs to find its id."
    )


def lock_unfinished_job(session: Session, job_id: str) -> JobRow | None:
    query = select(JobRow).where(JobRow.id == job_id, JobRow.status.in_(UNFINISHED_STATUSES))
    return session.scalar(query.with_for_update())


def lock_running_job(session: Session, job_id: str, attempt: int) -> JobRow | None:
    """Lock and return the job if `attempt` still owns it. Every write by an attempt goes through this check."""
    job = lock_unfinished_job(session, job_id)
    return job if job and job.status == "running" and job.attempt == attempt else None


def claim_job(session: Session, job_id: str, attempt: int) -> JobRow | None:
    """Assign the job to `attempt`, or return None if it has finished or has a later attempt. It is idempotent."""
    job = lock_unfinished_job(session, job_id)
    if job is None or job.attempt > attempt:
        return None
    if job.status == "running" and job.attempt < attempt and not record_crash(session, job, "its worker died"):
        return None
    job.status, job.attempt, job.started_at = "running", attempt, get_utc_now()
    job.progress, job.stage = 0.0, "starting"
    return job


def record_crash(session: Session, job: JobRow, cause: str) -> bool:
    """Count a crash and return whether the job may run again. After more than `MAX_CRASHES`, fail the job."""
    job.crashes += 1
    if job.crashes <= MAX_CRASHES:
        return True
    error = GraftwoodError(
        f"The job crashed {job.crashes} times; the last time, {cause}. It may need more memory than the machine has.",
        code="crashed",
        crashes=job.crashes,
    )
    mark_failed(session, job, error)
    return False


def mark_queued(job: JobRow) -> None:
    job.status, job.progress, job.stage = "queued", 0.0, "queued"


def mark_finished(session: Session, job: JobRow, status: JobStatus, **column_values: Any) -> None:
    """Set a terminal `status` and `column_values`, and release the job's data sets."""
    job.status, job.stage, job.finished_at = status, status, get_utc_now()
    if status == "succeeded":
        job.progress = 1.0
    for column, value in column_values.items():
        setattr(job, column, value)
    release_datasets(session, job.id)


def mark_failed(session: Session, job: JobRow, error: GraftwoodError) -> None:
    message = str(error).replace("\0", "").encode(errors="replace").decode()
    mark_finished(session, job, "failed", error=message, error_info=build_error_info(error).model_dump())


def fail_attempt(db: Database, job_id: str, attempt: int, error: GraftwoodError) -> None:
    """Fail the job in a new transaction, if `attempt` still owns it."""
    with db.write() as session:
        if job := lock_running_job(session, job_id, attempt):
            mark_failed(session, job, error)
