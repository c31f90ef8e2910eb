"""Authentication and authorization. A route requires the API key unless it is listed here."""

import hmac
import re
from hashlib import sha256

from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.context import get_route_path
from app.errors import ForbiddenError, UnauthorizedError
from app.settings import Settings, is_loopback

PUBLIC_ROUTES = re.compile(r"(GET|HEAD) (/|/docs(/[^/]+)?|/openapi\.json|/static/.*|/v2/health/(live|ready))")
PREDICT_KEY_ROUTES = re.compile(
    r"POST /v1/models/[^/]+/predict(/file)?"
    r"|GET /v1/models/[^/]+/schema"
    r"|GET /v2(/models/[^/]+(/versions/[^/]+)?(/ready)?)?"
    r"|POST /v2/models/[^/]+(/versions/[^/]+)?/infer"
)
HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class AccessMiddleware:
    """ASGI middleware that checks the bearer key or, if the server has no key, the Host and Origin headers."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self._api_key_hash = _hash_key(settings.api_key)
        self._predict_key_hash = _hash_key(settings.predict_key)
        self._allowed_origins = settings.cors_origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            if self._api_key_hash:
                self._check_key(headers.get(b"authorization", b""), f"{scope['method']} {get_route_path(scope)}")
            else:
                self._check_host_and_origin(headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin"))
        await self.app(scope, receive, send)

    def _check_key(self, authorization: bytes, route: str) -> None:
        scheme, _, key = authorization.partition(b" ")
        key_hash = sha256(key.strip() if scheme.lower() == b"bearer" else b"").digest()
        if hmac.compare_digest(key_hash, self._api_key_hash) or PUBLIC_ROUTES.fullmatch(route):
            return
        if not hmac.compare_digest(key_hash, self._predict_key_hash):
            raise UnauthorizedError(
                "The API key is missing or invalid.",
                code="unauthorized",
                advice="Send the header 'Authorization: Bearer KEY'.",
            )
        if not PREDICT_KEY_ROUTES.fullmatch(route):
            raise ForbiddenError(
                "This key may only predict and read a model's input schema.",
                advice="Use the full API key.",
                code="predict_only_key",
            )

    def _check_host_and_origin(self, host: str, origin: bytes | None) -> None:
        """Reject requests from other web pages, which only these two headers reveal on a server without a key."""
        match = HOST_PATTERN.fullmatch(host)
        if not (match and is_loopback(match["ipv6"] or match["name"])):
            raise ForbiddenError(
                "Without an API key, the Host header must be a loopback address.",
                code="host_not_allowed",
                advice="Set GRAFTWOOD_API_KEY to use another Host.",
            )
        if origin is not None and origin.decode("latin-1") not in (f"http://{host}", *self._allowed_origins):
            raise ForbiddenError(
                "Requests from this Origin are not allowed.",
                code="origin_not_allowed",
                advice="List it in GRAFTWOOD_CORS_ORIGINS.",
            )


def _hash_key(key: SecretStr | None) -> bytes:
    """Return the key's SHA-256 digest. Digests have a fixed length, so a comparison does not leak the key's length."""
    return sha256(key.get_secret_value().encode()).digest() if key else b""
