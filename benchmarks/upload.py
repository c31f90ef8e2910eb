"""Time uploads against pandas.read_csv: python -m benchmarks.upload [--megabytes 100] [MORE.csv ...]"""

import argparse
import gzip
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd

from benchmarks.measurement import time_call
from benchmarks.server import monitor_server, run_server, train_tlf, upload_file

MB = 1 << 20
REPEATS = 5
BLOCK_ROWS = 2_000


def make_measurements(rows: int, first_id: int, rng: np.random.Generator) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(0, 10, (rows, 50)).round(4)).add_prefix("x")
    return frame.assign(label=rng.choice(["ill", "well"], rows))


def make_records(rows: int, first_id: int, rng: np.random.Generator) -> pd.DataFrame:
    """Generate an id, a timestamp, categories, free text, and numbers with missing values."""
    columns: dict[str, Any] = {
        "id": [f"P{number:08}" for number in range(first_id, first_id + rows)],
        "seen": np.datetime64("2020-01-01T00:00:00") + rng.integers(0, 10**8, rows),
        "city": rng.choice(["Köln", "Paris", "New York, NY"], rows),
        "note": [f"seen on ward {number} at night" for number in rng.integers(0, 10**7, rows)],
    }
    for column in range(10):
        columns[f"x{column}"] = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(50, 10, rows).round(2))
    return pd.DataFrame(columns).assign(label=rng.choice(["ill", "well"], rows))


def make_word_counts(rows: int, first_id: int, rng: np.random.Generator) -> pd.DataFrame:
    counts = rng.poisson(0.02, (1_200, 5_000))
    return pd.DataFrame(counts).add_prefix("word").assign(label=rng.choice(["ill", "well"], len(counts)))


def write_csv(path: Path, make_block: Callable[..., pd.DataFrame], size: float, **dialect: str) -> None:
    rng, rows = np.random.default_rng(0), 0
    with path.open("w", encoding="utf-8", newline="") as file:
        while file.tell() < size:
            block = make_block(BLOCK_ROWS, rows, rng)
            block.to_csv(file, index=False, header=not rows, **dialect)
            rows += len(block)


def time_after_pause(function: Callable[[], object]) -> float:
    """Wait, then time `function`. The server checkpoints its database after responding, which would slow pandas."""
    time.sleep(1)
    return time_call(function)


def prepare_one_row_prediction(api: httpx.Client, directory: Path) -> Callable[[], object]:
    dataset_ids = []
    for seed in (0, 1):
        frame = make_measurements(200, 0, np.random.default_rng(seed))
        frame.to_csv(directory / "small.csv", index=False)
        dataset_ids.append(upload_file(api, directory / "small.csv"))
    model = train_tlf(api, *dataset_ids)
    body = {"rows": frame[:1].to_dict("records")}
    return lambda: api.post(f"/v1/models/{model}/predict", json=body).raise_for_status()


def measure_upload(name: str, path: Path, directory: Path, **dialect: str) -> str:
    """Return a table row for one file. Each file gets a new server, so earlier uploads do not affect its memory."""
    size = path.stat().st_size
    with run_server() as (api, server):
        predict = prepare_one_row_prediction(api, directory)
        predict()
        initial_bytes = server.memory_info().rss
        with monitor_server(server, predict) as samples:
            upload_file(api, path)
        functions = (lambda: upload_file(api, path), lambda: pd.read_csv(path, **dialect))
        pairs = [list(map(time_after_pause, functions)) for _ in range(REPEATS)]
    upload_seconds, pandas_seconds = (statistics.median(times) for times in zip(*pairs, strict=True))
    return (
        f"| {name} | {size / MB:.0f} | {upload_seconds:.2f} | {pandas_seconds:.2f} "
        f"| {upload_seconds / pandas_seconds:.1f} "
        f"| {(samples.peak_bytes - initial_bytes) / size:.1f} | {1000 * max(samples.latencies):.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="additional CSV files, optionally gzipped")
    parser.add_argument("--megabytes", type=float, default=100)
    options = parser.parse_args()
    size = options.megabytes * MB
    cases: list[tuple[str, Callable[..., pd.DataFrame], float, dict[str, str]]] = [
        ("measurements, a tenth", make_measurements, size / 10, {}),
        ("measurements", make_measurements, size, {}),
        ("measurements, decimal commas", make_measurements, size, {"sep": ";", "decimal": ","}),
        ("ids, times, text and missing values", make_records, size, {}),
        ("5,000 columns", make_word_counts, 1, {}),
    ]
    print("| File | MB | Upload, s | pandas, s | Ratio | Added memory / size | Slowest concurrent prediction, ms |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        path = directory / "table.csv"
        for title, make_block, case_size, dialect in cases:
            write_csv(path, make_block, case_size, **dialect)
            print(measure_upload(title, path, directory, **dialect), flush=True)
        for file in options.files:
            content = file.read_bytes()
            path.write_bytes(gzip.decompress(content) if file.suffix == ".gz" else content)
            print(measure_upload(file.name, path, directory), flush=True)


if __name__ == "__main__":
    main()
