"""A pool of child processes for requests' heavy work, which keeps the API process's memory and latency bounded."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import IO, Any, Concatenate, Self

from app.errors import TooLargeError, UnavailableError
from app.settings import MB, Settings
from app.storage.database import OUTAGE_ERRORS, Database
from app.storage.model_cache import ModelCache
from app.worker.cancellation import raise_if_canceled
from app.worker.process import POLL_INTERVAL, Child, ChildProcess, MemoryLimitError, ProcessDiedError

MAX_WAITING = 128
SMALL_FILE_BYTES = 4 * MB


@dataclass(frozen=True)
class Resources:
    """The resources that a request's function can use, in the API process or in a child."""

    settings: Settings
    db: Database
    models: ModelCache


@dataclass(eq=False)
class _PendingCall:
    group: Hashable
    process: ChildProcess | None = None
    assigned: threading.Event = field(default_factory=threading.Event)


class ProcessPool:
    """A FIFO process pool in which calls of one function leave a process idle, so large uploads cannot block others."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings = settings
        self._db = db
        self._processes = [
            ChildProcess(settings, "app.warm:warm_up_requests", settings.request_memory_bytes)
            for _ in range(settings.request_processes)
        ]
        self._pending_calls: list[_PendingCall] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._processes[0].start_in_background()  # the others start when requests first overlap
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.close()

    def run[**Arguments, Result](
        self,
        function: Callable[Concatenate[Resources, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Return `function(resources, ...)`, computed in a child. It blocks, and is canceled if the client disconnects.

        `function` must be defined at module level. Its arguments and result are pickled, so keep both small.
        """
        return self._run_in_child(function, None, function, arguments, keywords)

    def run_on_datasets[Body, Result](
        self, function: Callable[[Database, Settings, Body], Result], body: Body
    ) -> Result:
        """Run `function(db, settings, body)` like `run`. A job's process can call such a function too."""
        return self._run_in_child(function, None, _call_on_datasets, (function, body), {})

    def run_on_file[Result](self, function: Callable[..., Result], file: IO[bytes], *arguments: Any) -> Result:
        """Run `function(resources, file, *arguments)` like `run`."""
        return self._run_in_child((function, file.seek(0, 2) > SMALL_FILE_BYTES), file, function, arguments, {})

    def _run_in_child(self, group: Hashable, file: IO[bytes] | None, *call: Any) -> Any:
        pending_call = _PendingCall(group)
        try:
            return self._wait_for_process(pending_call).call(
                _call_with_resources, *call, check_canceled=raise_if_canceled, file=file
            )
        except MemoryLimitError, MemoryError:
            limit = self._settings.request_memory_bytes
            raise TooLargeError(
                f"The request needs more memory than the machine or the limit of {limit // MB:,} MB allows.",
                advice="Use less data, or raise GRAFTWOOD_REQUEST_MEMORY_BYTES.",
                code="memory_limit",
                limit=limit,
            ) from None
        except ProcessDiedError as error:
            raise_if_canceled()
            raise UnavailableError(
                f"The request's process {error}. The machine may be short of memory.",
                code="process_died",
                advice="Try again.",
            ) from None
        except OUTAGE_ERRORS as error:
            if error.code != "busy":
                self._db.record_write_failure()
            raise
        finally:
            with self._lock:
                self._pending_calls = [other for other in self._pending_calls if other is not pending_call]
                self._assign_processes()

    def _wait_for_process(self, pending_call: _PendingCall) -> ChildProcess:
        with self._lock:
            if len(self._pending_calls) >= MAX_WAITING:
                raise UnavailableError(f"{MAX_WAITING} heavy requests are waiting.", advice="Try again.", code="busy")
            self._pending_calls.append(pending_call)
            self._assign_processes()
        while not pending_call.assigned.wait(5 * POLL_INTERVAL):
            raise_if_canceled()
        assert pending_call.process
        return pending_call.process

    def _assign_processes(self) -> None:
        for pending_call in self._pending_calls:
            groups_by_process = {other.process: other.group for other in self._pending_calls if other.process}
            idle_processes = [process for process in self._processes if process not in groups_by_process]
            if not idle_processes:
                return
            if not pending_call.process and list(groups_by_process.values()).count(pending_call.group) < max(
                1, len(self._processes) - 1
            ):
                pending_call.process = idle_processes[0]
                pending_call.assigned.set()


def _call_on_datasets[Body, Result](
    resources: Resources, function: Callable[[Database, Settings, Body], Result], body: Body
) -> Result:
    return function(resources.db, resources.settings, body)


def _call_with_resources[Result](
    child: Child, function: Callable[..., Result], arguments: tuple[Any, ...], keywords: dict[str, Any], *file: Any
) -> Result:
    models = ModelCache(child.db, child.settings.model_cache_bytes)  # new for each call, so it is never stale
    return function(Resources(child.settings, child.db, models), *file, *arguments, **keywords)
