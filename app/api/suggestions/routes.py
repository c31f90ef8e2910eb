"""/v1/suggestions"""

from fastapi import APIRouter, Response

from app.api.context import ContextDep
from app.api.parameters import NoQuery
from app.api.problems import describe_problems
from app.api.responses import build_csv_response, describe_text_response
from app.api.suggestions import service
from app.api.suggestions.schemas import SuggestionRequest, Suggestions

router = APIRouter(prefix="/v1/suggestions", tags=["suggestions"], responses=describe_problems(404))


@router.post("", operation_id="suggest_rows")
def suggest_rows(context: ContextDep, body: SuggestionRequest, _: NoQuery) -> Suggestions:
    """Select the most informative rows to label, by uncertainty-weighted k-medoids. Nothing is stored."""
    return context.pool.run(service.suggest_rows, body)


@router.post(
    "/worksheet",
    operation_id="download_worksheet",
    response_class=Response,
    responses=describe_text_response("text/csv"),
)
def download_worksheet(context: ContextDep, body: SuggestionRequest, _: NoQuery) -> Response:
    """Download the selected rows as CSV with an empty label column. Upload it again, partly or fully labeled."""
    return build_csv_response(context.pool.run(service.build_worksheet, body), "worksheet.csv")
