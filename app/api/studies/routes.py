"""/v1/studies"""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from app.api.context import ContextDep
from app.api.jobs import service as jobs
from app.api.jobs.schemas import Job, WaitQuery
from app.api.parameters import IdempotencyKey, NoQuery, PageQuery
from app.api.problems import describe_problems
from app.api.responses import Page, build_csv_response, describe_text_response, set_location
from app.api.studies import service
from app.api.studies.schemas import STUDY_EXAMPLES, ExportQuery, Study, StudyRequest

router = APIRouter(prefix="/v1/studies", tags=["studies"])


@router.post("", operation_id="create_study", status_code=202, responses=describe_problems(404, 429))
def create_study(
    context: ContextDep,
    response: Response,
    body: Annotated[StudyRequest, Body(openapi_examples=STUDY_EXAMPLES)],
    _: NoQuery,
    key: IdempotencyKey = None,
) -> Job:
    """Compare training methods in the background. A study takes the data of a training job, and stores no model."""
    job = jobs.submit_job(context, service.KIND, body, key, service.validate_study)
    set_location(context, response, f"{router.prefix}/{job.id}")
    return job


@router.get("", operation_id="list_studies")
def list_studies(context: ContextDep, pagination: PageQuery) -> Page[Job]:
    """List studies without their results, newest first."""
    return jobs.list_jobs(context.db, pagination, kind=service.KIND)


@router.get("/{study_id}", operation_id="get_study")
async def get_study(context: ContextDep, study_id: str, query: Annotated[WaitQuery, Query()]) -> Study:
    """Get a study's status and progress, and its result once it has succeeded."""
    return await service.wait_for_study(context, study_id, query.wait)


@router.get(
    "/{study_id}/export",
    operation_id="export_study",
    response_class=Response,
    responses=describe_text_response("text/csv") | describe_problems(409),
)
def export_study(context: ContextDep, study_id: str, query: Annotated[ExportQuery, Query()]) -> Response:
    """Export one table of the result as CSV."""
    return build_csv_response(service.export_study(context.db, study_id, query.table), f"study-{query.table}.csv")


@router.delete("/{study_id}", operation_id="delete_study", status_code=204, responses=describe_problems(409))
def delete_study(context: ContextDep, study_id: str, _: NoQuery) -> None:
    """Delete a finished study. To stop a running one, cancel it as a job."""
    service.delete_study(context, study_id)
