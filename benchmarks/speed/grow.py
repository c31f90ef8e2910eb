"""The time to grow 100 trees on all cores, with the accuracy on 3,000 held-out rows.

Each time is the minimum over the fits that start within one second, after a warm-up on 100 rows. Conversion to a
library's preferred input is not timed: one-hot columns for the two ExtraTrees, and text for YDF's categorical splits.
On sparse counts, scikit-learn gets the faster of an array and a CSC matrix; the others get arrays. YDF has no extra
trees, so it grows its random forest, without out-of-bag scoring, with soft voting, and with binned columns from 10,000
rows up. All other settings are each library's defaults.
"""

from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.speed.contenders import growers
from benchmarks.speed.data import convert_features, make_clusters
from benchmarks.speed.markdown import Outcome, print_accuracy_table
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import Contenders, start_contenders

CONTENDERS: Contenders = {
    "Graftwood": (None, growers.time_graftwood),
    "scikit-learn": (None, growers.time_scikit_learn),
    "scikit-learn-intelex": ("forests", growers.time_intelex),
    "YDF": ("forests", growers.time_ydf),
}
SHAPES = [  # rows, columns, classes, kind
    (300, 10, 2, "dense"),
    (2_000, 256, 10, "dense"),
    (500, 5_000, 4, "dense"),
    (20_000, 50, 5, "dense"),
    (200_000, 10, 2, "dense"),
    (1_200, 5_000, 2, "sparse"),
    (10_000, 300, 4, "sparse"),
    (300, 12, 2, "categorical"),
    (30_000, 14, 2, "categorical"),
]
SMOKE_SHAPES = [(200, 10, 3, kind) for kind in ("dense", "sparse", "categorical")]
TEST_ROWS = 3_000


def run(options: Options) -> None:
    trees = options.select(100, 5)

    def run_cases(run_contenders: Callable[..., Any]) -> Iterator[tuple[str, dict[str, Outcome]]]:
        for rows, columns, classes, kind in options.select(SHAPES, SMOKE_SHAPES):
            X, y = make_clusters(rows + TEST_ROWS, columns, classes)
            case = growers.Case(convert_features(X, kind), y, rows, kind, trees, len(CORES), options.select(1, 0))
            yield f"{rows:,} x {columns:,}, {kind}, {classes} classes", run_contenders(case)

    with start_contenders(CONTENDERS) as run_contenders:
        print_accuracy_table(f"Growing {trees} trees: time and accuracy", CONTENDERS, run_cases(run_contenders))
