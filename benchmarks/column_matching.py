"""Measure the precision of proposed column pairs on real tables, and the cost of matching wide tables.

    python -m benchmarks.column_matching [TABLE ...] [--repeats 4] [--widths 1000 10000]

TABLE is a CSV file with the columns `domain` and `label`. Two of its domains are the source and the target. Each keeps
80% of the columns, and 70% of the source's columns get a meaningless or an altered name.
"""

import argparse
import re
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import core
from benchmarks.datasets import split_label
from core.matching import SourceMatch, build_match_warnings

LABEL_COUNT, TARGET_ROWS, SOURCE_ROWS = 60, 600, 1500
RENAMINGS: dict[str, Callable[[int, str], str]] = {
    "meaningless names": lambda index, name: f"v{index}",
    "altered names": lambda index, name: (re.sub(r"([A-Za-z]{4})[A-Za-z]+", r"\1", name) + "_value", f"pt_{name}")[
        index % 2
    ],
}


def match_tables(source: pd.DataFrame, target: pd.DataFrame) -> SourceMatch:
    (X, y), sources = split_label(target), [split_label(source)]
    if y.nunique() > 2:
        return core.match_sources(X[:LABEL_COUNT], y[:LABEL_COUNT], sources, X[LABEL_COUNT:], task="regression")[0]
    return core.match_sources(X[:LABEL_COUNT], y[:LABEL_COUNT], sources, X[LABEL_COUNT:], task="classification")[0]


def count_pairs(table: pd.DataFrame, rng: np.random.Generator) -> Counter[tuple[str, str]]:
    domains = rng.choice(table["domain"].value_counts().index[:8], 2, replace=False)
    source, target = (
        table[table["domain"] == domain].drop(columns="domain").sample(frac=1, random_state=rng)[:rows]
        for domain, rows in zip(domains, (SOURCE_ROWS, TARGET_ROWS), strict=True)
    )
    counts = Counter(
        {
            ("unchanged", "tables"): 1,
            ("unchanged", "warned"): bool(build_match_warnings([match_tables(source, target)])),
        }
    )
    for kind, rename in RENAMINGS.items():
        source_columns, target_columns = (
            [name for name in source.columns.drop("label") if rng.random() < 0.8] for _ in range(2)
        )
        true_names = {
            rename(index, name) if rng.random() < 0.7 else name: name for index, name in enumerate(source_columns)
        }
        renamed = source[[*true_names.values(), "label"]].set_axis([*true_names, "label"], axis=1)
        counts[kind, "true pairs"] += sum(
            name != new_name and name in target_columns for new_name, name in true_names.items()
        )
        for pair in match_tables(renamed, target[[*target_columns, "label"]]).pairs:
            if not pair.by_name:
                counts[kind, pair.relation] += 1
                counts[kind, f"{pair.relation}, correct"] += true_names[pair.source_column] == pair.column
    return counts


def measure_cost(width: int) -> str:
    rng, y = np.random.default_rng(0), np.arange(1000) % 5
    loadings = rng.normal(size=(20, width))
    target, source = ((rng.normal(size=(1000, 20)) + y[:, None]) @ loadings for _ in range(2))
    tracemalloc.start()
    start = time.process_time()
    core.match_sources(target, y, [(source[:, rng.permutation(width)], y)])
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{width:,} columns: {seconds:.1f} s of CPU, {peak / 1e6:.0f} MB peak memory"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--widths", nargs="*", type=int, default=[1000, 10_000])
    args = parser.parse_args(arguments)
    rng, counts = np.random.default_rng(0), Counter[tuple[str, str]]()
    for path in args.tables:
        table = pd.read_csv(path, low_memory=False)
        for _ in range(args.repeats):
            counts.update(count_pairs(table, rng))
    for (kind, counter_name), count in sorted(counts.items()):
        print(f"{kind}, {counter_name}: {count:,}")
    for width in args.widths:
        print(measure_cost(width))


if __name__ == "__main__":
    main()
