"""A default TLF fit on a large source, against default LightGBM with 5-fold cross-validation and a final refit.

The tables are synthetic: 24 correlated columns, some skewed or coded, and a noisy outcome with steps, curves and
interactions. There are 100 target rows and 20,000 test rows, from the source distribution. Each fit is timed once.
"""

import numpy as np

from benchmarks.measurement import Timed
from benchmarks.speed.contenders import trainers
from benchmarks.speed.markdown import Outcome, format_duration, print_heading, print_row
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import Contenders, start_contenders

CASES = [
    (30_000, 2),
    (30_000, 4),
    (30_000, 0),
    (200_000, 2),
    (200_000, 0),
    (1_000_000, 2),
]  # rows, classes (0 for regression)
CONTENDERS: Contenders = {
    "Graftwood": (None, trainers.time_validated_graftwood),
    "LightGBM": ("boosted", trainers.time_validated_lightgbm),
}
COLUMNS, TARGET_ROWS, TEST_ROWS = 24, 100, 20_000


def make_table(rows: int, classes: int) -> trainers.Rows:
    rng = np.random.default_rng(classes)
    X = 0.85 * rng.standard_normal((rows, COLUMNS)) + 0.5 * rng.standard_normal((rows, 1))
    scores = np.column_stack(
        [
            X[:, index : index + 8] @ rng.normal(0, 0.3, 8)
            + np.tanh(2 * X[:, index + 8])
            + 0.8 * (X[:, index + 9] > 1)
            + 0.6 * X[:, index + 10] * (X[:, index + 11] > 0)
            - 0.3 * X[:, index + 12] ** 2
            for index in range(0, 3 * max(classes, 1), 3)
        ]
    )
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1) if classes else rng.normal(scores[:, 0])
    X[:, ::4], X[:, 1::4] = np.exp(X[:, ::4]).round(1), X[:, 1::4].round()
    return X, y


def run(options: Options) -> None:
    print_heading("A validated fit on a large source: time and test error", "Case", *CONTENDERS, "Time over LightGBM's")
    with start_contenders(CONTENDERS) as run_contenders:
        for rows, classes in options.select(CASES, [(3000, 2), (3000, 0)]):
            parts = (
                np.split(array, [rows, rows + TARGET_ROWS])
                for array in make_table(rows + TARGET_ROWS + TEST_ROWS, classes)
            )
            source, target, test = zip(*parts, strict=True)
            graftwood, lightgbm = run_contenders(trainers.ValidatedCase(source, target, test, len(CORES))).values()
            ratio = (
                f"{graftwood.seconds / lightgbm.seconds:.2f}"
                if isinstance(graftwood, Timed) and isinstance(lightgbm, Timed)
                else ""
            )
            task = f"{classes} classes" if classes else "regression"
            print_row(f"{rows:,} rows, {task}", _format_cell(graftwood), _format_cell(lightgbm), ratio)


def _format_cell(outcome: Outcome) -> str:
    return f"{format_duration(outcome.seconds)}, {outcome.result:.3f}" if isinstance(outcome, Timed) else outcome
