"""A server process on a temporary database, for the demo and the benchmarks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.display import create_progress_bar
from app.cli.errors import CommandError

SHUTDOWN_TIMEOUT_SECONDS = 15


@contextmanager
def run_temporary_server(*options: str, **settings: str) -> Iterator[tuple[str, int]]:
    """Run `graftwood serve` with `options`, and yield its URL and process id.

    The server gets `settings`, by their lower-case names, and none of the user's GRAFTWOOD_ variables.
    """
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("GRAFTWOOD_")}
    with TemporaryDirectory(prefix="graftwood-") as directory:
        log_path = Path(directory, "log")
        settings = {"database_url": f"sqlite:///{Path(directory, 'demo.db')}", **settings}
        environment |= {f"GRAFTWOOD_{name.upper()}": value for name, value in settings.items()}
        command = [sys.executable, "-m", "app.cli", "serve", "--port", "0", *options]
        with log_path.open("w") as log_file:
            server = subprocess.Popen(command, cwd=directory, env=environment, stdout=log_file, stderr=log_file)
        try:
            yield _wait_for_url(server, log_path), server.pid
        finally:
            server.terminate()
            try:
                server.wait(SHUTDOWN_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _wait_for_url(server: subprocess.Popen[bytes], log_path: Path) -> str:
    """Return the URL that `server` logs when it starts listening."""
    with create_progress_bar() as progress_bar:
        progress_bar.add_task("starting the server", total=None)
        while server.poll() is None:
            for line in log_path.read_text(errors="replace").split("\n")[:-1]:
                if line.startswith("{") and (url := json.loads(line).get("url")):
                    return url
            time.sleep(0.05)
    raise CommandError(f"The server did not start:\n{log_path.read_text(errors='replace')}")
