"""Swagger UI at /docs, served from an installed package instead of a CDN."""

from pathlib import Path
from string import Template

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

STATIC_DIRECTORY = Path(__file__).parent / "static"
# Less strict than the web page's: Swagger UI inserts sanitized markup, inline styles, and icons as data URLs.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(CONTENT_SECURITY_POLICY),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

_files = StaticFiles(directory=STATIC_DIRECTORY, packages=[("fastapi_swagger", "resources")])
_page = Template(Path(__file__).with_name("viewer.html").read_text(encoding="utf-8"))

router = APIRouter(prefix="/docs", include_in_schema=False)


@router.api_route("", methods=["GET", "HEAD"], operation_id="api_reference")
async def get_api_reference(request: Request) -> Response:
    return HTMLResponse(_page.substitute(root=request.app.state.context.settings.root_path or "."), headers=HEADERS)


@router.api_route("/{file}", methods=["GET", "HEAD"], operation_id="api_reference_file")
async def get_api_reference_file(request: Request, file: str) -> Response:
    response = await _files.get_response(file, request.scope)
    response.headers.update(HEADERS)
    return response
