"""Exceptions of the service, each with its HTTP status. `app.api.problems` converts them to responses."""

import json
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from core.errors import GraftwoodError


class ServiceError(GraftwoodError):
    """An error whose message is sent to the client. Each subclass has a general `code`, which a raise refines."""

    code = "internal"
    status: ClassVar[int] = 500
    headers: ClassVar[dict[str, str]] = {}


class UnauthorizedError(ServiceError):
    code = "unauthorized"
    status = 401
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class ForbiddenError(ServiceError):
    code = "forbidden"
    status = 403


class NotFoundError(ServiceError):
    code = "not_found"
    status = 404


class RequestTimeoutError(ServiceError):
    code = "request_timeout"
    status = 408
    headers: ClassVar = {"Connection": "close"}


class ConflictError(ServiceError):
    code = "conflict"
    status = 409


class TooLargeError(ServiceError):
    code = "too_large"
    status = 413


class UnsupportedMediaTypeError(ServiceError):
    code = "unsupported_media_type"
    status = 415


class QueueFullError(ServiceError):
    code = "queue_full"
    status = 429
    headers: ClassVar = {"Retry-After": "10"}


class DataCorruptionError(ServiceError):
    """Stored data that is missing or fails its integrity check."""

    code = "damaged"


class UnavailableError(ServiceError):
    code = "unavailable"
    status = 503
    headers: ClassVar = {"Retry-After": "2"}


class StorageFullError(ServiceError):
    code = "storage_full"
    status = 507


class StartupError(GraftwoodError):
    """A configuration with which the server or worker cannot start."""


class ErrorInfo(BaseModel):
    """The structured fields of an error, for clients that handle it or display it."""

    code: str = Field(description="Stable identifier of the cause. New codes may be added.")
    cause: str = Field(description="What went wrong, without the advice.")
    advice: str = Field(default="", description="The suggested fix, if any. Option names are in backticks.")
    options: list[str] = Field(description="The request options that may resolve the error.")
    details: dict[str, Any] = Field(description="Values that depend on `code`, such as a limit or a column name.")


def build_error_info(error: GraftwoodError) -> ErrorInfo:
    """Convert `error` to JSON-serializable fields."""
    fields = {name: getattr(error, name) for name in ErrorInfo.model_fields}
    return ErrorInfo.model_validate_json(replace_surrogates(json.dumps(fields, ensure_ascii=False, default=str)))


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which a client's text may contain and UTF-8 cannot encode, with `?`."""
    return text.encode(errors="replace").decode()
