"""Response types and encodings that several resources share."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.api.context import Context
from app.api.parameters import Pagination

type ResponseDescriptions = dict[int | str, dict[str, Any]]

JSON_MEDIA_TYPE = "application/json"
BINARY_MEDIA_TYPE = "application/octet-stream"


class Page[Item](BaseModel):
    items: list[Item]
    total: int = Field(description="Number of items on all pages.")

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


def paginate[Item](
    session: Session, statement: Select[Any], pagination: Pagination, convert_row: Callable[[Any], Item]
) -> Page[Item]:
    """Fetch one page of `statement`, which must select a single table in a total order."""
    total = session.scalar(select(func.count()).select_from(statement.order_by(None).subquery()))
    rows = session.scalars(statement.limit(pagination.limit).offset(pagination.offset))
    return Page(items=[convert_row(row) for row in rows], total=total or 0)


def describe_text_response(*media_types: str) -> ResponseDescriptions:
    """Return the OpenAPI description of a 200 response whose body is text of one of `media_types`."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in media_types}}}


def build_csv_response(content: bytes, file_name: str) -> Response:
    """Return `content` as a CSV attachment."""
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, media_type="text/csv", headers=headers)


def set_location(context: Context, response: Response, path: str) -> None:
    """Set the `Location` header to `path` under GRAFTWOOD_ROOT_PATH."""
    response.headers["Location"] = f"{context.settings.root_path}{path}"


def _convert_to_builtin(value: object) -> object:
    """Convert NumPy values and `str` subclasses, which msgspec does not serialize."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str):
        return str(value)
    raise NotImplementedError(f"Cannot serialize {type(value).__name__} as JSON.")


serialize_json = msgspec.json.Encoder(enc_hook=_convert_to_builtin).encode
