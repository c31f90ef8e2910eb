"""The latency of user operations on a running server, with SQLite and the embedded worker. There is no peer.

Each time is the median of 5 calls; the first call, which fills caches, is reported separately. `heart` is uploaded,
trained on and used to predict one row. The larger model has a source of 20,000 rows and 50 columns. During a training
job and during file predictions, one client predicts a row every 20 ms and samples the server's resident memory. The
10,000 models are inserted directly into the database. A restart is timed from the command to a 200 from the readiness
route, with a resolution of 0.1 s.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import httpx
import numpy as np
import psutil

from app.storage.database import Database
from app.storage.model_schemas import Provenance
from app.storage.registry import pack_model, store_model
from benchmarks.measurement import time_call
from benchmarks.server import monitor_server, run_command, run_server, train_tlf, upload_file
from benchmarks.speed.data import make_clusters, to_frame
from benchmarks.speed.markdown import format_duration, format_megabytes, print_heading, print_row
from benchmarks.speed.options import Options
from benchmarks.speed.reference_forest import fit_reference_forest

MODEL = "/v1/models/large"
Operation = Callable[[], object]


def write_tables(directory: Path, options: Options) -> None:
    heart = options.load_first_task("heart")
    tables = {"heart-source": heart.source, "heart-target": heart.target, "heart-one": heart.test[:1]}
    for name, rows in {"source": options.select(20_000, 200), "target": 100, "many": 1_000, "one": 1}.items():
        X, y = make_clusters(rows, 50, 5)
        tables[name] = to_frame(X.round(4)).assign(label=y)
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    header, body = (directory / "source.csv").read_text().split("\n", 1)
    for name, copies in {"large": 2, "larger": 20}.items():
        (directory / f"{name}.csv").write_text(f"{header}\n{body * copies}")


def prepare_get(api: httpx.Client, path: str) -> Operation:
    return lambda: api.get(path).raise_for_status()


def prepare_csv_post(api: httpx.Client, path: str, file: Path) -> Operation:
    body = file.read_bytes()
    return lambda: api.post(path, content=body, headers={"Content-Type": "text/csv"}).raise_for_status()


def prepare_one_row_prediction(api: httpx.Client) -> Operation:
    body = {"rows": to_frame(make_clusters(1, 50, 5)[0]).to_dict("records")}
    return lambda: api.post(f"{MODEL}/predict", json=body).raise_for_status()


def time_operations(operations: dict[str, Operation], options: Options) -> None:
    for title, operation in operations.items():
        first, *later = (time_call(operation) for _ in range(1 + options.select(5, 1)))
        print_row(title, format_duration(median(later)), format_duration(first))


def prepare_requests(api: httpx.Client, directory: Path, source: str) -> dict[str, Operation]:
    def run_heart_workflow() -> None:
        source_id, target_id = (upload_file(api, directory / f"heart-{role}.csv") for role in ("source", "target"))
        model = train_tlf(api, source_id, target_id, "heart")
        prepare_csv_post(api, f"/v1/models/{model}/predict", directory / "heart-one.csv")()

    return {
        "heart, from upload to first prediction": run_heart_workflow,
        "Predict, 1 row": prepare_one_row_prediction(api),
        "Rules": prepare_get(api, f"{MODEL}/rules"),
        "Explain, 1 row": prepare_csv_post(api, f"{MODEL}/explain", directory / "one.csv"),
        "Explain, 1,000 rows": prepare_csv_post(api, f"{MODEL}/explain", directory / "many.csv"),
        "Evaluate on the source": lambda: api.post(f"{MODEL}/evaluate", json={"dataset": source}).raise_for_status(),
        "Export": prepare_get(api, f"{MODEL}/file"),
        "Export as ONNX": prepare_get(api, f"{MODEL}/onnx"),
    }


def prepare_commands(api: httpx.Client, directory: Path) -> dict[str, Operation]:
    lines = [
        "--help",
        "train heart-source.csv --target heart-target.csv --label label",
        "predict large one.csv",
        "predict large source.csv",
        "rules large",
    ]
    return {f"`graftwood {line}`": partial(run_command, api, *line.split(), cwd=directory) for line in lines}


def time_concurrent_predictions(api: httpx.Client, server: psutil.Process, directory: Path, job: Operation) -> None:
    def predict_file(path: Path) -> None:
        with path.open("rb") as file, api.stream("POST", f"{MODEL}/predict/file", files={"file": file}) as result:
            for _ in result.raise_for_status().iter_raw():
                pass

    files = directory / "large.csv", directory / "larger.csv"
    operations = {
        f"Scoring a file of {format_megabytes(path.stat().st_size)}": partial(predict_file, path) for path in files
    }
    columns = "While", "Its time", "One-row p99", "Slowest", "Requests", "Memory added to the server"
    print_heading("Prediction latency under concurrent work", *columns)
    for title, operation in (operations | {"A job trains": job}).items():
        initial_bytes = server.memory_info().rss
        with monitor_server(server, prepare_one_row_prediction(api)) as samples:
            seconds = time_call(operation)
        tail = (
            map(format_duration, np.quantile(samples.latencies, [0.99, 1], method="higher"))
            if samples.latencies
            else ("none",) * 2
        )
        print_row(
            title,
            format_duration(seconds),
            *tail,
            len(samples.latencies),
            format_megabytes(max(0, samples.peak_bytes - initial_bytes)),
        )


def add_models(url: str, count: int) -> None:
    packed = pack_model(fit_reference_forest(1, 50, 2)[1], Provenance())
    with closing(Database(url)) as db, db.write() as session:
        for number in range(count):
            store_model(session, packed, f"filler-{number % 100}")


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory, models = Path(name), options.select(10_000, 100)
        url = f"sqlite:///{directory / 'graftwood.db'}"
        write_tables(directory, options)
        with run_server(database_url=url) as (api, server):
            source, target = (upload_file(api, directory / f"{role}.csv") for role in ("source", "target"))
            job = partial(train_tlf, api, source, target, "large")
            job()
            print_heading("A warm server", "Work", "Median", "First call")
            time_operations(prepare_requests(api, directory, source) | prepare_commands(api, directory), options)
            time_concurrent_predictions(api, server, directory, job)
        add_models(url, models)
        print_heading(f"After a restart, with {models:,} more models", "Work", "Median", "First call")
        with ExitStack() as stack:
            start = perf_counter()
            api, _ = stack.enter_context(run_server(database_url=url))
            prepare_get(api, "/v2/health/ready")()
            print_row("Restart to ready", "", format_duration(perf_counter() - start))
            operations = {
                "Predict, 1 row": prepare_one_row_prediction(api),
                "Rules": prepare_get(api, f"{MODEL}/rules"),
                "Explain, 1 row": prepare_csv_post(api, f"{MODEL}/explain", directory / "one.csv"),
                "List the first 100 models": prepare_get(api, "/v1/models?limit=100"),
                "List the last 100": prepare_get(api, f"/v1/models?limit=100&offset={models - 100}"),
                "List one name's versions": prepare_get(api, "/v1/models?limit=100&name=filler-7"),
            }
            time_operations(operations, options)
