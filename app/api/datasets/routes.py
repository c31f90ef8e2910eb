"""/v1/datasets"""

from typing import Annotated

from fastapi import APIRouter, File, Query, Response

from app.api.context import ContextDep
from app.api.datasets import service
from app.api.datasets.match_preview import preview_match
from app.api.datasets.references import MatchRequest
from app.api.datasets.schemas import (
    ColumnValues,
    Dataset,
    DatasetChange,
    DatasetIdPath,
    DatasetRows,
    DatasetSummary,
    DatasetUpload,
    Match,
    RowsQuery,
    UploadQuery,
    ValuesQuery,
)
from app.api.parameters import IdempotencyKey, NoQuery, PageQuery, apply_query_overrides
from app.api.problems import describe_problems
from app.api.responses import Page, set_location

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", operation_id="upload_dataset", status_code=201)
def upload_dataset(
    context: ContextDep,
    upload: Annotated[DatasetUpload, File()],
    query: Annotated[UploadQuery, Query(include_in_schema=False)],
    response: Response,
    key: IdempotencyKey = None,
) -> Dataset:
    """Store a table and profile its columns. The options are needed only for an ambiguous file."""
    dataset = service.upload_dataset(context.pool, apply_query_overrides(upload, query), key)
    set_location(context, response, f"{router.prefix}/{dataset.id}")
    return dataset


@router.get("", operation_id="list_datasets")
def list_datasets(context: ContextDep, pagination: PageQuery) -> Page[DatasetSummary]:
    """List data sets, newest first."""
    return service.list_datasets(context.db, pagination)


@router.post("/match", operation_id="match_datasets", responses=describe_problems(404))
def match_datasets(context: ContextDep, body: MatchRequest, _: NoQuery) -> Match:
    """Preview the columns and labels that a job would match, and whether it would be rejected. Nothing is stored."""
    return context.pool.run_on_datasets(preview_match, body)


@router.get("/{dataset}", operation_id="get_dataset")
def get_dataset(context: ContextDep, dataset: DatasetIdPath, _: NoQuery) -> Dataset:
    """Get a data set with its column profiles and the warnings from parsing its file."""
    return service.get_dataset(context.db, dataset)


@router.get("/{dataset}/rows", operation_id="get_dataset_rows")
def get_dataset_rows(context: ContextDep, dataset: DatasetIdPath, query: Annotated[RowsQuery, Query()]) -> DatasetRows:
    """Get the first rows of a data set."""
    return context.pool.run(service.get_first_rows, dataset, query)


@router.get("/{dataset}/values", operation_id="get_column_values")
def get_column_values(
    context: ContextDep, dataset: DatasetIdPath, query: Annotated[ValuesQuery, Query()]
) -> ColumnValues:
    """Get the distinct values of a column, such as the candidates for `target_domain`."""
    return context.pool.run(service.get_column_values, dataset, query)


@router.patch("/{dataset}", operation_id="rename_dataset")
def rename_dataset(context: ContextDep, dataset: DatasetIdPath, body: DatasetChange, _: NoQuery) -> Dataset:
    """Rename a data set. Existing models keep the name that it had when they were trained."""
    return service.rename_dataset(context.db, dataset, body.name)


@router.delete("/{dataset}", operation_id="delete_dataset", status_code=204)
def delete_dataset(context: ContextDep, dataset: DatasetIdPath, _: NoQuery) -> None:
    """Delete a data set. Models and running jobs that use it are unaffected."""
    service.delete_dataset(context.db, dataset)
