"""A real server on a temporary database, and the client operations that several benchmarks share."""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from app.cli.temporary_server import run_temporary_server
from benchmarks.measurement import time_call

TIMEOUT_SECONDS = 600


@contextmanager
def run_server(*options: str, **settings: str) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    """Yield a client and the server process. `options` go to `serve`, and `settings` have lowercase names."""
    headers = {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
    with (
        run_temporary_server(*options, **settings) as (url, pid),
        httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False) as api,
    ):
        yield api, psutil.Process(pid)


def run_command(api: httpx.Client, *arguments: object, cwd: Path | None = None) -> None:
    """Run the installed `graftwood` command against the server of `api`."""
    program = Path(sys.executable).with_name("graftwood")
    command = [str(argument) for argument in (program, *arguments, "--url", api.base_url)]
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def upload_file(api: httpx.Client, path: Path) -> str:
    """Upload a table and return its data set id."""
    with path.open("rb") as file:
        return str(api.post("/v1/datasets", files={"file": file}).raise_for_status().json()["id"])


def train_tlf(api: httpx.Client, source_id: str, target_id: str, name: str | None = None) -> str:
    """Run a default TLF job on the column `label`, and return the model id."""
    tables = {"sources": [{"dataset": source_id}], "target": {"dataset": target_id}}
    body = {"algorithm": "tlf", "name": name, "label": "label"} | tables
    job = api.post("/v1/jobs", json=body).raise_for_status().json()
    while job["status"] in ("queued", "running"):
        job = api.get(f"/v1/jobs/{job['id']}", params={"wait": 30}).json()
    if job["status"] != "succeeded":
        raise RuntimeError(f"Job {job['id']} ended with status {job['status']}: {job['error']}")
    return str(job["model_id"])


@dataclass
class ServerSamples:
    """The peak resident memory of a server and the latencies of its predictions, in seconds."""

    peak_bytes: int
    latencies: list[float]


@contextmanager
def monitor_server(server: psutil.Process, predict: Callable[[], object]) -> Iterator[ServerSamples]:
    """Sample the memory of `server` and time `predict` every 20 ms, until the context exits."""
    samples, stop_event = ServerSamples(0, []), threading.Event()

    def sample_until_stopped() -> None:
        while not stop_event.wait(0.02):
            samples.peak_bytes = max(samples.peak_bytes, server.memory_info().rss)
            samples.latencies.append(time_call(predict))

    thread = threading.Thread(target=sample_until_stopped)
    thread.start()
    try:
        yield samples
    finally:
        stop_event.set()
        thread.join()
