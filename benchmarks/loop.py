"""Time suggestions, comparisons and drift checks through each interface: python -m benchmarks.loop

Command times include start-up and the upload of a CSV file. Memory is the highest peak of any server process.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil

import core
from benchmarks.measurement import read_peak_memory, time_fastest
from benchmarks.server import run_command, run_server, upload_file
from core.model import dumps

SHAPES = ((1_000, 20), (100_000, 20), (10_000, 500))
SUGGESTIONS, BUDGET_SECONDS = 50, 2


def make_table(rows: int, width: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, width)).round(3)).add_prefix("x")
    return X, (X["x0"] + X["x1"] * X["x2"] > 0).map({True: "yes", False: "no"})


def post(api: httpx.Client, path: str, **request: Any) -> Any:
    return api.post(path, **request).raise_for_status().json()


def read_peak_megabytes(server: psutil.Process) -> float:
    return max(read_peak_memory(process.pid) for process in (server, *server.children(recursive=True))) / 2**20


def time_operations(api: httpx.Client, file: Path, rows: int, width: int) -> dict[str, float]:
    model = core.TLFClassifier().fit(*make_table(50, width, 0), sources=[make_table(1000, width, 1)])
    X, y = make_table(rows, width, 2)
    X.assign(label=y).to_csv(file, index=False)
    dataset = upload_file(api, file)
    model_id = post(api, "/v1/models", files={"file": dumps(model.model_)}, data={"label": "label"})["id"]
    call = partial(post, api)
    operations = {
        "suggest, Python": lambda: core.suggest(X, SUGGESTIONS, model=model),
        "suggest, HTTP": lambda: call(
            "/v1/suggestions", json={"dataset": dataset, "count": SUGGESTIONS, "model": model_id}
        ),
        "suggest, command": lambda: run_command(api, "suggest", file, "--count", SUGGESTIONS, "--model", model_id),
        "compare, Python": lambda: core.compare(model, model, X, y),
        "compare, HTTP": lambda: call(f"/v1/models/{model_id}/compare", json={"dataset": dataset, "other": model_id}),
        "compare, command": lambda: run_command(api, "compare", model_id, model_id, file),
        "drift, Python": lambda: core.detect_drift(model, X, y),
        "drift, HTTP": lambda: call(f"/v1/models/{model_id}/drift", json={"dataset": dataset}),
        "drift, command": lambda: run_command(api, "drift", model_id, file),
    }
    return {name: time_fastest(operation, BUDGET_SECONDS).seconds for name, operation in operations.items()}


def main() -> None:
    results = {}
    for rows, width in SHAPES:
        with run_server() as (api, server), tempfile.TemporaryDirectory() as directory:
            seconds = time_operations(api, Path(directory, "rows.csv"), rows, width)
            results[f"{rows:,} x {width}"] = seconds | {"peak memory, MB": read_peak_megabytes(server)}
    print(pd.DataFrame(results).round(3).to_string())


if __name__ == "__main__":
    main()
