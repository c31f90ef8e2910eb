"""The virtual environments of peer libraries, and subprocesses that run calls in them."""

import os
import pickle
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from select import select
from typing import Any

ROOT = Path(__file__).parents[2]
SKLEARN = f"scikit-learn=={version('scikit-learn')}"  # the same version as here, so that peers can unpickle the forest
PINS = {
    "forests": [
        SKLEARN,
        "scikit-learn-intelex==2026.2.0",
        "ydf==0.17.0",
        "onnxruntime==1.32.0",
        "skl2onnx==1.20.0",
        "tl2cgen==1.0.0",
        "treelite==4.8.1",
    ],
    "boosted": [SKLEARN, "lightgbm==4.7.0", "onnxruntime==1.32.0", "tl2cgen==1.0.0", "treelite==4.8.1"],
    "adapt": ["scikit-learn==1.9.1", "adapt==0.4.5", "tensorflow==2.22.1", "scikeras==0.13.0", "numpy==2.4.6"],
    "mlserver": [
        SKLEARN,
        "mlserver==1.7.0",
        "mlserver-sklearn==1.7.1",
        "opentelemetry-instrumentation-fastapi==0.66b1",  # pip does not resolve a compatible pair without pins
        "opentelemetry-instrumentation-grpc==0.66b1",
    ],
}
PYTHONS = {"mlserver": "python3.12"}  # the latest version that MLServer supports
ENVIRONMENT = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true", "TF_CPP_MIN_LOG_LEVEL": "2"}
Contenders = dict[str, tuple[str | None, Callable[..., Any]]]  # name -> (environment, function)


class PeerUnavailableError(Exception):
    """A peer that cannot run. The message replaces its timing in the table."""


def get_python(name: str | None) -> Path:
    """Return the interpreter of a peer environment, installing it if needed. None selects the current one."""
    if name is None:
        return Path(sys.executable)
    directory = ROOT / f".venv-{name}"
    if not _ensure_installed(directory, " ".join(PINS[name]), PYTHONS.get(name, sys.executable)):
        raise PeerUnavailableError("could not be installed")
    return directory / "bin" / "python"


@cache
def _ensure_installed(directory: Path, pins: str, python: str) -> bool:
    stamp = directory / "pins.txt"
    if stamp.exists() and stamp.read_text() == pins:
        return True
    print(f"Installing {pins}", file=sys.stderr)
    if not shutil.which(python):
        return False
    create = [python, "-m", "venv", "--clear", str(directory)]
    install = [str(directory / "bin" / "python"), "-m", "pip", "install", "--quiet", *pins.split()]
    if any(subprocess.run(command, stdout=sys.stderr).returncode for command in (create, install)):
        return False
    stamp.write_text(pins)
    return True


class PeerProcess:
    """A subprocess that runs pickled calls in one environment. Both ends of the pipe are this benchmark."""

    def __init__(self, environment: str | None) -> None:
        self._environment = environment
        self._process: Any = None

    def call[Result](self, function: Callable[..., Result], *arguments: object, timeout: float = 600) -> Result | str:
        """Return the result of `function`, or the reason for its failure. Kill the process after `timeout` seconds."""
        try:
            self._process = self._process or self._start()
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            if select([self._process.stdout], [], [], timeout)[0]:
                return pickle.load(self._process.stdout)
            reason = f"stopped after {timeout:.0f} s"
        except PeerUnavailableError as error:
            reason = str(error)
        except EOFError, BrokenPipeError:
            reason = "crashed"
        self.close()
        return reason

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [str(get_python(self._environment)), "-m", __name__]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT, env=ENVIRONMENT)


@contextmanager
def start_contenders(contenders: Contenders) -> Iterator[Callable[..., dict[str, Any]]]:
    """Yield a function that calls each contender with the same arguments, each in a separate process."""
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(closing(PeerProcess(environment)))
            for name, (environment, _) in contenders.items()
        }
        yield lambda *arguments: {
            name: processes[name].call(function, *arguments) for name, (_, function) in contenders.items()
        }


def serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep library output out of the result pipe
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except Exception as error:
            traceback.print_exc()
            result = f"failed: {error!r:.100}"
        pickle.dump(result, results)
        results.flush()


if __name__ == "__main__":
    serve()
