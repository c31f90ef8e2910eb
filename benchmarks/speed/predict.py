"""The time to predict 1, 100 and 100,000 rows of 64 columns, with random forests fitted by scikit-learn.

Each time is the minimum over the calls that start within half a second, on one thread or on all cores, whichever is
faster. Each library gets its preferred array type, and its probabilities are checked against scikit-learn's. ONNX
Runtime runs skl2onnx's graph without a ZipMap. TL2cgen uses quantized thresholds and branch annotations; it compiles
only the smaller forest, and caches the library. The last columns time `TLFClassifier.predict_proba` on a data frame,
with the same forest.
"""

import tempfile
from pathlib import Path

from benchmarks.speed.contenders import predictors
from benchmarks.speed.markdown import Outcome, compute_speedup, format_duration, format_ratio, print_heading, print_row
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import Contenders, start_contenders
from benchmarks.speed.reference_forest import fit_reference_forest, format_mismatch, make_test_rows
from core.model.file_format import dumps

CONTENDERS: Contenders = {
    "Graftwood": (None, predictors.time_kernel),
    "ONNX Runtime": ("forests", predictors.time_onnx_runtime),
    "scikit-learn": (None, predictors.time_scikit_learn),
    "TL2cgen": ("forests", predictors.time_tl2cgen),
    "Estimator, from a frame": (None, predictors.time_estimator),
}
FORESTS = [(100, 1_000, 3), (200, 2_000, 10)]  # trees, training rows, classes


def run(options: Options) -> None:
    *names, from_frame = CONTENDERS
    print_heading("Predicting", "Forest", "Rows", *names, "Lead over the fastest", from_frame, "Estimator / kernel")
    with start_contenders(CONTENDERS) as run_contenders, tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "model")
        for trees, training_rows, classes in options.select(FORESTS, [(5, 100, 3)]):
            fitted, model = fit_reference_forest(trees, training_rows, classes)
            file.write_bytes(dumps(model))
            batches = [make_test_rows(rows, classes) for rows in (1, 100, options.select(100_000, 1_000))]
            results = run_contenders(predictors.Case(fitted, file, batches, len(CORES), options.select(0.5, 0)))
            for index, X in enumerate(batches):
                expected = fitted.predict_proba(X)
                outcomes: list[Outcome] = [
                    result if isinstance(result, str) else result[index] for result in results.values()
                ]
                cells = [
                    outcome
                    if isinstance(outcome, str)
                    else format_duration(outcome.seconds) + format_mismatch(outcome.result, expected)
                    for outcome in outcomes
                ]
                graftwood, *peers, estimator = outcomes
                nodes = sum(tree.tree_.node_count for tree in fitted.estimators_)
                forest = f"{trees} trees, {nodes:,} nodes, {classes} classes"
                overhead = format_ratio(compute_speedup(graftwood, [estimator]))
                print_row(
                    forest,
                    f"{len(X):,}",
                    *cells[:-1],
                    format_ratio(compute_speedup(graftwood, peers)),
                    cells[-1],
                    overhead,
                )
