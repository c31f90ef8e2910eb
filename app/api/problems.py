"""Conversion of exceptions to RFC 9457 problem documents."""

import errno
import logging
import tempfile
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import Scope

from app.api.context import get_route_path
from app.api.responses import ResponseDescriptions, serialize_json
from app.errors import ErrorInfo, ServiceError, StorageFullError, build_error_info, replace_surrogates
from core.columns import quote_values
from core.errors import GraftwoodError, InputError

MEDIA_TYPE = "application/problem+json"
MAX_REPORTED_ERRORS = 5
MAX_FIELD_NAME_CHARS, MAX_MESSAGE_CHARS = 200, 500

log = logging.getLogger(__name__)


class Problem(ErrorInfo):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, followed by the advice.")


def describe_problems(*statuses: int) -> ResponseDescriptions:
    """Return the OpenAPI descriptions of error responses. `app.server.openapi` adds those common to all routes."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def build_problem_response(scope: Scope, exception: Exception) -> Response:
    """Return the response for `exception`, and log it if the status is 5xx."""
    status, error = _translate_exception(exception)
    detail = replace_surrogates(str(error))
    if status >= 500:
        log.error(detail, exc_info=None if isinstance(exception, GraftwoodError) else exception)
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, **dict(build_error_info(error)))
    body = problem.model_dump()
    if "/v2/" in scope["path"]:
        body["error"] = detail  # the field that Open Inference Protocol clients read
    headers = {"Allow": _get_allowed_methods(scope)} if status == 405 else getattr(error, "headers", None)
    return Response(serialize_json(body), status, headers, MEDIA_TYPE)


def register_error_handlers(app: FastAPI) -> None:
    """Replace FastAPI's two default error formats. Other exceptions propagate to the monitoring middleware."""

    async def handle_exception(request: Request, exception: Exception) -> Response:
        return build_problem_response(request.scope, exception)

    for exception_class in (HTTPException, RequestValidationError):
        app.add_exception_handler(exception_class, handle_exception)


def get_validation_message(error: Mapping[str, Any]) -> str:
    """Return the message of a pydantic error, without the prefix that pydantic adds to a validator's message."""
    return str(error["ctx"]["error"] if error["type"] == "value_error" else error["msg"])


def _translate_exception(exception: BaseException) -> tuple[int, GraftwoodError]:
    """Return the HTTP status of `exception` and its equivalent as a `GraftwoodError`."""
    match exception:
        case ServiceError():
            return exception.status, exception
        case InputError():
            return 422, exception
        case RequestValidationError():
            return 422, _translate_validation_errors(exception.errors())
        case HTTPException(__cause__=ServiceError() | OSError() as cause):  # FastAPI wraps errors from reading a body
            return _translate_exception(cause)
        case HTTPException(status_code=404):
            advice = "See /docs for the list of routes."
            return 404, GraftwoodError("No route matches this path.", code="route_not_found", advice=advice)
        case HTTPException():
            return exception.status_code, GraftwoodError(str(exception.detail), code="bad_request")
        case ClientDisconnect():
            message = "The client disconnected before the request was complete. Nothing was stored."
            return 400, GraftwoodError(message, code="client_disconnected")
        # Database errors are never raised as OSError, so these come from temporary files.
        case OSError() if exception.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or not _can_create_temp_file():
            return 507, StorageFullError(
                f"Cannot write to the temporary directory: {exception.strerror}. Nothing was stored.",
                code="storage_full",
                advice="Free disk space, or set TMPDIR to a writable directory.",
            )
    advice = "The server log has the traceback under this response's X-Request-Id."
    return 500, ServiceError("Internal server error.", code="internal", advice=advice)


def _translate_validation_errors(errors: Sequence[Any]) -> InputError:
    """Combine the first of pydantic's `errors` into one. Unknown query parameters take precedence."""
    unknown = [
        _get_field_name(error) for error in errors if error["type"] == "extra_forbidden" and error["loc"][0] == "query"
    ]
    if unknown:
        return InputError(
            f"This route has no query parameter {quote_values(unknown)}.",
            code="unknown_parameter",
            advice="Remove it. See /docs for the parameters of each route.",
            parameters=unknown[:MAX_REPORTED_ERRORS],
        )
    errors = errors[:MAX_REPORTED_ERRORS]
    causes = [error.get("ctx", {}).get("error") for error in errors]
    return InputError(
        " ".join(map(_describe_validation_error, errors)),
        code="invalid_field",
        options=[option for cause in causes if isinstance(cause, GraftwoodError) for option in cause.options],
        fields=[_get_field_name(error) for error in errors],
    )


def _get_field_name(error: Mapping[str, Any]) -> str:
    return ".".join(str(part) for part in error["loc"][1:] or error["loc"])[:MAX_FIELD_NAME_CHARS]


def _describe_validation_error(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON at character {error['loc'][-1]}: {error['ctx']['error']}."
    if error["loc"] == ("body", "file") and error["type"] != "missing":
        return "file: Expected a file part with a file name. With curl, use -F file=@PATH."
    if isinstance(error.get("input"), bytes):
        return "The body must be JSON. Send the header 'Content-Type: application/json'."
    return f"{_get_field_name(error)}: {get_validation_message(error).rstrip('.')[:MAX_MESSAGE_CHARS]}."


def _can_create_temp_file() -> bool:
    try:
        tempfile.TemporaryFile().close()
    except OSError:
        return False
    return True


def _get_allowed_methods(scope: Scope) -> str:
    """Return the methods of all routes that match the path. Starlette reports only those of the first match."""
    path = get_route_path(scope)
    routes = [route for route in iter_route_contexts(scope["app"].routes) if route.path]
    matches = (route for route in routes if compile_path(route.path or "")[0].match(path))
    methods = {method for route in matches for method in route.methods or ()}
    return ", ".join(sorted(methods | ({"HEAD"} if "GET" in methods else set())))
