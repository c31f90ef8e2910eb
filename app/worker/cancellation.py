"""Cancellation of a request's work after its client disconnects or the server begins to exit."""

import threading
from contextlib import suppress
from contextvars import ContextVar

from anyio import NoEventLoopError, from_thread
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope

from app.errors import UnavailableError

current_request: ContextVar[tuple[Scope, Receive]] = ContextVar("current_request")
shutting_down = threading.Event()


async def is_client_disconnected() -> bool:
    """Return whether the current request's client has disconnected. Call it after the body has been read."""
    return await Request(*current_request.get()).is_disconnected()


def raise_if_canceled() -> None:
    """Raise if the client has disconnected, or the server's shutdown timeout is about to expire.

    Call it on a request's thread, between blocks of work and after the body has been read. It takes about 0.1 ms.
    """
    if shutting_down.is_set():
        raise UnavailableError("The server is shutting down.", code="shutting_down", advice="Try again shortly.")
    with suppress(LookupError, NoEventLoopError):  # outside a request, or on the event loop, where work is short
        if from_thread.run(Request(*current_request.get()).is_disconnected):
            raise ClientDisconnect
