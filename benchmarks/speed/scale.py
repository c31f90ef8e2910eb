"""Fits from Python on sources of 100,000 and 1,000,000 rows, with 50 columns and 5 classes.

TLF has 200 labeled target rows; a meta-forest gets the source as 4 domains. Each domain and the target has a different
mean shift, and accuracy is measured on 5,000 further target rows. Each table row uses a new process, which warms up on
2,000 rows and then times one fit. Memory is the peak of the process up to the end of that fit, including libraries and
the float64 frame (400 MB at the larger size). A fit has a timeout of two minutes. The ratio in the one-core row is the
speedup from the other cores.
"""

import os
from contextlib import closing
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measurement import Timed, read_peak_memory, time_fastest
from benchmarks.speed.data import make_clusters, to_frame
from benchmarks.speed.markdown import (
    compute_speedup,
    format_duration,
    format_megabytes,
    format_ratio,
    print_heading,
    print_row,
)
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import PeerProcess
from core import MetaForestClassifier, TLFClassifier
from core.model.file_format import dumps

COLUMNS, CLASSES, DOMAINS = 50, 5, 4
TARGET_ROWS, TEST_ROWS = 200, 5_000
TIMEOUT_SECONDS = 125  # includes time to generate the rows


def make_shifted_rows(rows: int, domains: range, seed: int) -> tuple[Any, np.ndarray]:
    X, y = make_clusters(rows, COLUMNS, CLASSES, seed)
    for index, domain in enumerate(domains):
        X[index :: len(domains)] += np.random.default_rng(domain).normal(0, 0.3, COLUMNS)
    return to_frame(X), y


def time_fit(algorithm: str, variant: Any, rows: int, threads: int) -> Timed:
    """Time one fit. The result is the table cells for memory, model size and accuracy."""
    source, target_domain = make_shifted_rows(rows, range(DOMAINS), 0), range(DOMAINS, DOMAINS + 1)
    target, test = make_shifted_rows(TARGET_ROWS, target_domain, 1), make_shifted_rows(TEST_ROWS, target_domain, 2)
    settings = {"variant": variant, "random_state": 0, "n_jobs": threads}
    with threadpool_limits(threads):
        if algorithm == "TLF":
            timed = time_fastest(lambda: TLFClassifier(**settings).fit(*target, sources=[source]))
        else:
            timed = time_fastest(
                lambda: MetaForestClassifier(**settings).fit(*source, domains=np.arange(rows) % DOMAINS)
            )
    peak = read_peak_memory(os.getpid())
    size, accuracy = len(dumps(timed.result.model_)), timed.result.score(*test)
    return Timed(timed.seconds, (format_megabytes(peak), format_megabytes(size), f"{accuracy:.1%}"))


def run(options: Options) -> None:
    small, large = options.select((100_000, 1_000_000), (200, 400))
    print_heading("Scale", "Fit", "Rows", "Cores", "Time", "Over the first time", "Peak memory", "Model", "Accuracy")
    for variant, algorithm in product(("auto", "paper"), ("TLF", "meta-forest")):
        outcomes = []
        for rows, threads in ((small, len(CORES)), (small, 1), (large, len(CORES))):
            with closing(PeerProcess(None)) as worker:
                worker.call(time_fit, algorithm, variant, options.select(2_000, 100), len(CORES))
                outcome = worker.call(time_fit, algorithm, variant, rows, threads, timeout=TIMEOUT_SECONDS)
            outcomes.append(outcome)
            case = f"{algorithm}, {variant}", f"{rows:,}", threads
            if isinstance(outcome, str):
                print_row(*case, outcome, "", "", "", "")
                break
            print_row(
                *case,
                format_duration(outcome.seconds),
                format_ratio(compute_speedup(outcomes[0], [outcome])),
                *outcome.result,
            )
