"""Child processes for heavy work, which have a memory limit and can be killed at any time.

`ChildProcess` is the parent's side of one such process, and `Child` is the side that runs in it.
"""

import atexit
import gc
import logging
import multiprocessing
import os
import pkgutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import IO, Any

import psutil

from app import logs
from app.errors import ServiceError
from app.settings import MB, Settings
from app.storage.database import Database
from core.errors import GraftwoodError

POLL_INTERVAL = 0.1
NICENESS = 5  # gives priority to predictions on the same machine
MAX_IDLE_BYTES = 512 * MB  # a process that is larger between calls is replaced, the only way to free all its memory
SPAWN = multiprocessing.get_context("spawn")

log = logging.getLogger(__name__)


class ProcessDiedError(Exception):
    """The child process ended during a call. The message completes the sentence "The process ..."."""

    def __init__(self, exit_code: int | None) -> None:
        code = exit_code or 0
        super().__init__(f"was killed by signal {-code}" if code < 0 else f"exited with code {code}")


class MemoryLimitError(Exception):
    """The child process exceeded its memory limit during a call."""


@dataclass(frozen=True)
class Call:
    """A call for the child. With `has_file`, the file's chunks and then an empty message follow it in the pipe."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    has_file: bool
    request_id: str | None
    job_id: str | None


def preload_modules(*module_names: str) -> None:
    """Import `module_names` once, in Python's fork server, so that each child process starts without imports.

    It has no effect where the default start method is spawn, as on macOS, whose Accelerate does not survive a fork.
    """
    if multiprocessing.get_start_method() == "forkserver":
        multiprocessing.set_forkserver_preload([__name__, *module_names])


class ChildProcess:
    """A reusable process that runs one call at a time.

    `warm_up` is the `module:name` of a generator function, whose steps the process runs until its first call.
    """

    def __init__(self, settings: Settings, warm_up: str, memory_limit: int) -> None:
        self._settings = settings
        self._warm_up = warm_up
        self._memory_limit = memory_limit
        self._process: BaseProcess | None = None
        self._handle: Any = None  # psutil's, which stays valid if the fork server dies
        self._killed_handle: Any = None
        self._is_closed = False
        self._start_lock = threading.Lock()
        atexit.register(self.close)  # otherwise a parent that exits with an error would wait for the child

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start_in_background(self) -> None:
        """Start the process on a thread, since the first start waits for the fork server's imports."""

        def start() -> None:
            with suppress(OSError, psutil.Error):  # the next call tries again
                self._ensure_running()

        threading.Thread(target=start, daemon=True).start()

    def call[Result](
        self,
        function: Callable[..., Result],
        *arguments: Any,
        check_canceled: Callable[[], None],
        on_progress: Callable[[Any], None] = lambda _: None,
        file: IO[bytes] | None = None,
    ) -> Result:
        """Return `function(child, *arguments[, file])`, computed in the process.

        `check_canceled` is called every `POLL_INTERVAL` seconds. If it raises, the process is killed and replaced.
        """
        call = Call(function, arguments, file is not None, logs.request_id.get(), logs.job_id.get())
        is_reusable = False
        try:
            self._ensure_running()
            self._send_call(call, file)
            message_type, value = self._wait_for_reply(check_canceled, on_progress)
            is_reusable = self._handle.memory_info().rss <= MAX_IDLE_BYTES
        except EOFError, ConnectionError, psutil.Error:
            if self._process:
                self._process.join(1)
            raise ProcessDiedError(self._process.exitcode if self._process else None) from None
        finally:
            if not is_reusable:
                self._kill()
                self.start_in_background()
        if message_type == "error":
            raise value
        return value

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _ensure_running(self) -> None:
        with self._start_lock:
            if self._is_closed:
                raise ConnectionError("The child process is closed.")
            if self._is_running():
                return
            os.environ["PYTHONSAFEPATH"] = "1"  # otherwise modules in the working directory are imported
            try:
                self._start_process(multiprocessing)
            except OSError, EOFError:
                # The fork server's socket is in the temporary directory, which may be emptied or read-only.
                self._start_process(SPAWN)
            if self._is_closed:  # `close` does not wait for a start
                self._kill()

    def _start_process(self, context: Any) -> None:
        self._pipe, child_pipe = SPAWN.Pipe()
        with child_pipe:
            process = context.Process(target=_run_child, args=(self._settings, child_pipe, self._warm_up))
            process.start()
        self._process = process
        self._handle = psutil.Process(process.pid)

    def _send_call(self, call: Call, file: IO[bytes] | None) -> None:
        self._pipe.send(call)
        if file is not None:
            file.seek(0)
            while chunk := file.read(MB):
                self._pipe.send_bytes(chunk)
            self._pipe.send_bytes(b"")

    def _wait_for_reply(
        self, check_canceled: Callable[[], None], on_progress: Callable[[Any], None]
    ) -> tuple[str, Any]:
        while True:
            if self._pipe.poll(POLL_INTERVAL):
                message_type, value = self._pipe.recv()
                if message_type != "progress":
                    return message_type, value
                on_progress(value)
            check_canceled()
            if self._handle.memory_info().rss > self._memory_limit:
                raise MemoryLimitError

    def _is_running(self) -> bool:
        """Return whether the process can take a call. A killed one is a zombie at once, before its threads end."""
        if self._handle is self._killed_handle:
            return False
        try:
            return self._handle.is_running() and self._handle.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def _kill(self) -> None:
        process, handle = self._process, self._handle
        if process and handle:
            with suppress(psutil.NoSuchProcess):
                handle.kill()
            self._killed_handle = handle
            process.join()


class Child:
    """The state of a child process, and the first argument of every call.

    It sends its parent messages of the form `("progress" | "result" | "error", value)`.
    """

    def __init__(self, settings: Settings, pipe: Connection) -> None:
        self.settings = settings
        self.db = Database(settings.database_url.get_secret_value())
        self._pipe = pipe
        self._send_lock = threading.Lock()

    def report_progress(self, progress: object) -> None:
        self._send_message("progress", progress)

    def warm_up(self, generator_name: str) -> None:
        """Run the generator's steps until a call arrives, which therefore waits for at most one step."""
        try:
            for _ in pkgutil.resolve_name(generator_name)():
                if self._pipe.poll():
                    break
        except Exception:  # a call that raises the same error reports it to its caller
            log.exception("The warm-up failed, so the first call will be slow.")
        gc.freeze()

    def run_next_call(self) -> None:
        call: Call = self._pipe.recv()
        logs.request_id.set(call.request_id)
        logs.job_id.set(call.job_id)
        try:
            with ExitStack() as stack:
                files = [self._receive_file(stack)] if call.has_file else []
                self._send_message("result", call.function(self, *call.arguments, *files))
        except (GraftwoodError, OSError, MemoryError) as error:
            self._send_message("error", error)
        except Exception as error:
            log.exception("Unexpected error in a child process.")
            internal_error = ServiceError(
                f"Internal server error ({type(error).__name__}).",
                code="internal",
                advice="The server's log has the stack trace under this response's X-Request-Id.",
            )
            self._send_message("error", internal_error)

    def _receive_file(self, stack: ExitStack) -> IO[bytes]:
        chunks: Iterator[bytes] = iter(self._pipe.recv_bytes, b"")
        try:
            file = stack.enter_context(tempfile.SpooledTemporaryFile(MB))  # noqa: SIM115
            for chunk in chunks:
                file.write(chunk)
            file.seek(0)
            return file
        finally:
            for _ in chunks:  # drains the pipe: after a write error, the parent is still sending
                pass

    def _send_message(self, message_type: str, value: object) -> None:
        with self._send_lock:
            self._pipe.send((message_type, value))


def _run_child(settings: Settings, pipe: Connection, warm_up: str) -> None:
    exit_with_parent()
    logs.configure_logs(settings)
    with suppress(AttributeError, OSError):
        os.nice(NICENESS)
        Path("/proc/self/oom_score_adj").write_text("1000")  # the OOM killer then chooses this process, not the server
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # the parent handles those sent to the process group
        signal.signal(signal_number, signal.SIG_IGN)
    child = Child(settings, pipe)
    child.warm_up(warm_up)
    with suppress(EOFError, ConnectionError):
        while True:
            child.run_next_call()


def exit_with_parent() -> None:
    """Start a thread that ends this process when its parent exits or is killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
