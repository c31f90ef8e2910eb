"""/v1/jobs"""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from app.api.context import ContextDep
from app.api.jobs import service
from app.api.jobs.schemas import JOB_EXAMPLES, Job, JobListQuery, TrainingJob, WaitQuery
from app.api.parameters import IdempotencyKey, NoQuery
from app.api.problems import describe_problems
from app.api.responses import Page, set_location

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post("", operation_id="create_job", status_code=202, responses=describe_problems(404, 429))
def create_job(
    context: ContextDep,
    response: Response,
    body: Annotated[TrainingJob, Body(openapi_examples=JOB_EXAMPLES)],
    _: NoQuery,
    key: IdempotencyKey = None,
) -> Job:
    """Train a model in the background. Errors that can be detected before training are returned immediately."""
    job = service.submit_training(context, body, key)
    set_location(context, response, f"{router.prefix}/{job.id}")
    return job


@router.get("", operation_id="list_jobs")
def list_jobs(context: ContextDep, query: Annotated[JobListQuery, Query()]) -> Page[Job]:
    """List jobs, newest first."""
    return service.list_jobs(context.db, query, status=query.status)


@router.get("/{job_id}", operation_id="get_job")
async def get_job(context: ContextDep, job_id: str, query: Annotated[WaitQuery, Query()]) -> Job:
    """Get a job's status and progress, and its model id once it has succeeded."""
    return await service.wait_for_job(context.jobs, job_id, query.wait)


@router.post("/{job_id}/cancel", operation_id="cancel_job")
def cancel_job(context: ContextDep, job_id: str, _: NoQuery) -> Job:
    """Cancel a job. A finished job is unchanged."""
    return Job.model_validate(context.jobs.cancel(job_id))


@router.delete("/{job_id}", operation_id="delete_job", status_code=204, responses=describe_problems(409))
def delete_job(context: ContextDep, job_id: str, _: NoQuery) -> None:
    """Delete a finished job. Its model is not deleted."""
    context.jobs.delete(job_id)
