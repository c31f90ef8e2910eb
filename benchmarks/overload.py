"""Measure the memory and latency of a server with default limits during many concurrent uploads.

    python -m benchmarks.overload [--uploads 60] [--megabytes 80]

It requires curl, and enough space in the temporary directory for all uploads.
"""

import argparse
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tests.memory import MB, MemoryCap
from tests.service import Server, assert_status, make_clinic_job, train_model

ROW = {"rows": [{"age": 70, "pain": "sharp", "pressure": 120}]}
MEMORY_LIMIT = 8192 * MB


def write_table(path: Path, megabytes: int) -> None:
    """Write two narrow columns, the layout that needs the most memory per byte."""
    rng, rows = np.random.default_rng(0), MB // 9
    with path.open("w") as file:
        file.write("x,y\n")
        for _ in range(megabytes):
            block = pd.DataFrame({"x": rng.integers(10**5, 10**6, rows), "y": rng.choice([*"ab"], rows)})
            file.write(block.to_csv(index=False, header=False))


def upload_with_curl(url: str, table: Path) -> str:
    """Upload `table` with curl and return the HTTP status."""
    command = ["curl", "--silent", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-F", f"file=@{table}"]
    return subprocess.run([*command, f"{url}/v1/datasets"], capture_output=True, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uploads", type=int, default=60)
    parser.add_argument("--megabytes", type=int, default=80)
    options = parser.parse_args()
    with TemporaryDirectory() as directory, Server(f"sqlite:///{directory}/graftwood.db") as server:
        write_table(table := Path(directory, "table.csv"), options.megabytes)
        api, predict = server.api, f"/v1/models/{train_model(server.api, make_clinic_job(server.api))}/predict"
        calls = {
            "liveness": lambda: api.get("/v2/health/live"),
            "readiness": lambda: api.get("/v2/health/ready"),
            "one row": lambda: api.post(predict, json=ROW),
        }
        assert_status(calls["one row"]())
        latencies: dict[str, list[float]] = {name: [] for name in calls}
        with (
            MemoryCap(server, MEMORY_LIMIT) as total_memory,
            MemoryCap(server, MEMORY_LIMIT, children=False) as api_memory,
            ThreadPoolExecutor(options.uploads) as threads,
        ):
            uploads = [threads.submit(upload_with_curl, server.url, table) for _ in range(options.uploads)]
            while not all(future.done() for future in uploads):
                for name, call in calls.items():
                    start = time.perf_counter()
                    assert_status(call())
                    latencies[name].append(1000 * (time.perf_counter() - start))
                time.sleep(0.02)
    print(f"Statuses: {dict(Counter(future.result() for future in uploads))}")
    print(f"Peak memory: API process {api_memory.peak // MB} MB, with its children {total_memory.peak // MB} MB")
    for name, milliseconds in latencies.items():
        median, p99, maximum = np.quantile(milliseconds, [0.5, 0.99, 1])
        print(f"{name}: median {median:.1f} ms, p99 {p99:.1f} ms, max {maximum:.0f} ms")


if __name__ == "__main__":
    main()
