"""Size limits and timeouts for request bodies and connections, applied before a body is buffered."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from time import monotonic
from typing import Any, ClassVar, get_args, get_type_hints

from fastapi.params import Form
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.errors import RequestTimeoutError, TooLargeError
from app.settings import MB, Settings
from app.worker.cancellation import current_request

CHUNK_BYTES = MB
MIN_PROGRESS_BYTES = 4096  # a body has stalled unless this many bytes arrive within each timeout
MULTIPART_OVERHEAD_BYTES = 4096  # so that a file of exactly the limit fits, with its form
LARGE_JSON_BYTES = 4 * MB
MAX_LARGE_JSON_BODIES = 2  # buffered at once; further bodies wait unread
MAX_KEY_CHARS = 500
MAX_VALUES_UNDER_LONG_KEY = 20


class BodyLimitMiddleware:
    """ASGI middleware that reads each request's body through a `LimitedBody`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self._settings = settings
        self._large_json_slots = asyncio.Semaphore(MAX_LARGE_JSON_BODIES)
        self._chunk_lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        current_request.set((scope, receive))
        body = LimitedBody(scope, receive, self._settings, self._large_json_slots, self._chunk_lock)
        if connection := TimeoutProtocol.by_peer.get(tuple(scope.get("client") or ())):
            connection.begin_request()
        try:
            await self.app(scope, body, send)
        finally:
            body.close()
            if connection:
                connection.end_request()


class LimitedBody:
    """An ASGI `receive` callable that enforces the size limit and the timeout of one request's body."""

    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        settings: Settings,
        large_json_slots: asyncio.Semaphore,
        chunk_lock: asyncio.Lock,
    ) -> None:
        self._scope, self._receive, self._settings = scope, receive, settings
        self._large_json_slots, self._chunk_lock = large_json_slots, chunk_lock
        self._received_bytes = self._next_progress_bytes = 0
        self._deadline = 0.0
        self._limit_name = ""
        self._json_check: JsonSizeCheck | None = None
        self._is_multipart = self._is_complete = self._has_slot = False

    async def __call__(self) -> Message:
        """Return the next message. Multipart messages are joined, since each write of a file costs a thread switch."""
        if self._is_complete:  # the caller is waiting for a disconnect
            return await self._receive()
        if not self._limit_name:  # the route has been matched by the first call
            headers = dict(self._scope["headers"])
            self._select_limits(headers.get(b"content-type", b"").partition(b";")[0].lower())
            await self._check_size(int(headers.get(b"content-length", 0)))
        parts, start = [], self._received_bytes
        while True:
            message = await self._receive_with_timeout()
            parts.append(message.get("body", b""))
            self._received_bytes += len(parts[-1])
            self._is_complete = not message.get("more_body")
            await self._check_size(self._received_bytes)
            if self._json_check and message["type"] == "http.request":
                self._json_check.add_part(parts[-1], is_last=self._is_complete)
            is_full_chunk = self._received_bytes - start >= CHUNK_BYTES
            if is_full_chunk:
                async with self._chunk_lock:  # one chunk per event loop iteration, however many uploads are active
                    await asyncio.sleep(0)
            if is_full_chunk or self._is_complete or not self._is_multipart:
                return message if len(parts) == 1 else {**message, "body": b"".join(parts)}

    def close(self) -> None:
        if self._has_slot:
            self._large_json_slots.release()

    def _select_limits(self, content_type: bytes) -> None:
        """Choose the limits for the route. Unless it takes a form or parses its own body, Pydantic validates it."""
        parses_own_body = "requestBody" in (getattr(self._scope["route"], "openapi_extra", None) or ())
        if not (parses_own_body or _takes_form(self._scope["endpoint"])):
            self._json_check = JsonSizeCheck(self._settings.max_json_values)
        # These routes buffer the body as JSON, whatever its content type.
        is_json = self._json_check or self._scope["path"].endswith("/infer") or b"json" in content_type
        self._limit_name = "max_json_bytes" if is_json else "max_upload_bytes"
        self._is_multipart = content_type.startswith(b"multipart/")

    async def _receive_with_timeout(self) -> Message:
        timeout = self._settings.client_timeout_seconds
        if self._received_bytes >= self._next_progress_bytes:
            self._next_progress_bytes = self._received_bytes + MIN_PROGRESS_BYTES
            self._deadline = asyncio.get_running_loop().time() + timeout
        try:
            async with asyncio.timeout_at(self._deadline):
                return await self._receive()
        except TimeoutError:
            raise RequestTimeoutError(
                f"The request body stalled for {timeout:g} s. Nothing was stored.",
                code="request_timeout",
                advice="Send it again.",
            ) from None

    async def _check_size(self, size: int) -> None:
        """Raise if `size` exceeds the limit. For a large JSON body, wait for a free slot."""
        limit, variable = getattr(self._settings, self._limit_name), f"GRAFTWOOD_{self._limit_name.upper()}"
        if size > limit + self._is_multipart * MULTIPART_OVERHEAD_BYTES:
            raise TooLargeError(
                f"The request body exceeds the limit of {limit:,} bytes.",
                code="too_large",
                advice=f"Send less data, or raise {variable}.",
                limit=limit,
            )
        if size > LARGE_JSON_BYTES and self._limit_name == "max_json_bytes" and not self._has_slot:
            self._has_slot = await self._large_json_slots.acquire()
            self._next_progress_bytes = 0  # restarts the timeout, since the client did not cause the wait


@cache
def _takes_form(endpoint: Callable[..., Any]) -> bool:
    annotations = get_type_hints(endpoint, include_extras=True).values()
    return any(isinstance(marker, Form) for annotation in annotations for marker in get_args(annotation))


class JsonSizeCheck:
    """A bound on the cost of validating a JSON body with Pydantic.

    Pydantic reports every error with its full path of keys, so an invalid body costs its number of values times the
    length of its keys. Both are limited here.
    """

    def __init__(self, max_values: int) -> None:
        self._max_values = max_values
        self._value_count = 0
        self._parts: list[bytes] = []

    def add_part(self, part: bytes, *, is_last: bool) -> None:
        self._parts.append(part)
        self._value_count += sum(map(part.count, (b",", b"[", b"{")))  # an upper bound that needs no parsing
        if self._value_count > self._max_values:
            raise TooLargeError(
                f"The request body has more than {self._max_values:,} JSON values.",
                code="too_large",
                advice="Send fewer values, or raise GRAFTWOOD_MAX_JSON_VALUES.",
                limit=self._max_values,
            )
        if is_last and self._value_count > MAX_VALUES_UNDER_LONG_KEY:
            with suppress(ValueError, RecursionError):  # the route reports invalid JSON
                json.loads(b"".join(self._parts), object_pairs_hook=_reject_long_keys)


def _reject_long_keys(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Raise for a long key with many values, the only kind that many validation errors repeat."""
    for key, value in pairs:
        if len(key) > MAX_KEY_CHARS and isinstance(value, list) and len(value) > MAX_VALUES_UNDER_LONG_KEY:
            raise TooLargeError(
                f"A key in the request body has {len(key):,} characters; the limit is {MAX_KEY_CHARS}.",
                code="too_large",
                advice="Shorten the key.",
                limit=MAX_KEY_CHARS,
            )
    return pairs


class TimeoutProtocol(HttpToolsProtocol):
    """A protocol that closes a connection if its client sends no request or reads no response for `idle_timeout` s.

    Uvicorn has no such timeout. Only methods of `asyncio.Protocol` are overridden, and `BodyLimitMiddleware` reports
    when a request is being handled.
    """

    idle_timeout: ClassVar[float]
    by_peer: ClassVar[dict[tuple[Any, ...], TimeoutProtocol]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._transport, self._peer = transport, tuple(transport.get_extra_info("peername") or ())[:2]
        self._active_requests = self._unsent_bytes = 0
        self._last_activity = monotonic()
        self.by_peer[self._peer] = self
        self._schedule_idle_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        if self.by_peer.get(self._peer) is self:
            del self.by_peer[self._peer]
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._last_activity = monotonic()
        super().resume_writing()

    def begin_request(self) -> None:
        self._active_requests += 1

    def end_request(self) -> None:
        self._active_requests -= 1
        self._last_activity = monotonic()

    def _schedule_idle_check(self) -> None:
        self._idle_timer = asyncio.get_running_loop().call_later(min(1, self.idle_timeout / 2), self._abort_if_idle)

    def _abort_if_idle(self) -> None:
        """Abort after the timeout. Incomplete headers are not activity, or one byte per second would keep it open."""
        self._schedule_idle_check()
        unsent_bytes = self._transport.get_write_buffer_size()
        if unsent_bytes != self._unsent_bytes or (self._active_requests and not unsent_bytes):
            self._unsent_bytes, self._last_activity = unsent_bytes, monotonic()
        elif monotonic() - self._last_activity > self.idle_timeout:
            self._transport.abort()
