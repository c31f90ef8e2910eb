"""The throughput gain from a second API process, with the forest and JSON rows of `http`.

The servers may use every core, and share one with wrk. The median of 3 runs of 3 seconds is reported.
"""

import statistics
import time

from benchmarks.server import run_server
from benchmarks.speed.http import CLASSES, build_graftwood_requests, run_load
from benchmarks.speed.markdown import format_ratio, print_heading, print_row
from benchmarks.speed.options import Options
from benchmarks.speed.reference_forest import fit_reference_forest, make_test_rows
from core.model.file_format import dumps

START_SECONDS = 8  # additional processes start after the first one listens


def run(options: Options) -> None:
    model = fit_reference_forest(*options.select((200, 2_000), (5, 200)), CLASSES)[1]
    rates: dict[int, list[float]] = {1: [], options.select(1_000, 20): []}
    for processes in (1, 2):
        with run_server("--processes", str(processes)) as (api, _):
            api.post("/v1/models", files={"file": dumps(model)}, data={"name": "forest"}).raise_for_status()
            time.sleep(START_SECONDS)
            for rows, row_rates in rates.items():
                request = dict(build_graftwood_requests(api, make_test_rows(rows, CLASSES)))["rows"]
                row_rates.append(
                    statistics.median(run_load(request, options.select(3, 1)).per_second for _ in range(3))
                )
    print_heading("Requests a second with one and two API processes", "Rows", "One", "Two", "Gain")
    for rows, (one_process, two_processes) in rates.items():
        print_row(
            f"{rows:,}", f"{one_process:,.0f}", f"{two_processes:,.0f}", format_ratio(two_processes / one_process)
        )
