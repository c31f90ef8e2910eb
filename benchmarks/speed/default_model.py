"""The time to predict 1, 100 and 100,000 rows of 64 columns with a default model, including all its components.

Graftwood trains TLF on a source and 200 target rows. ONNX Runtime runs the export of that model. LightGBM trains its
default model on the same rows, and TL2cgen compiles LightGBM's model with quantized thresholds. Because the models
differ, each cell also has the log loss or RMSE on the 100,000 rows. The timing method is that of `predict`.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.speed.contenders import predictors
from benchmarks.speed.data import make_clusters, to_frame
from benchmarks.speed.markdown import Outcome, compute_speedup, format_duration, format_ratio, print_heading, print_row
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import Contenders, start_contenders
from benchmarks.speed.reference_forest import COLUMNS
from core import TLFClassifier, TLFRegressor
from core.onnx_export import to_onnx

CONTENDERS: Contenders = {
    "Graftwood": (None, predictors.time_kernel),
    "ONNX Runtime": ("boosted", predictors.time_onnx_export),
    "LightGBM": ("boosted", predictors.time_lightgbm),
    "TL2cgen": ("boosted", predictors.time_compiled_lightgbm),
}
TARGET_ROWS = 200
TASKS = {"2 classes": 2, "10 classes": 10, "a number": 0}


def make_labeled_rows(rows: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y. If `classes` is 0, y is numeric, with a linear part, a step and noise."""
    X, y = make_clusters(rows, COLUMNS, classes or 2, seed)
    return X.round(4), y if classes else X[:, :8].sum(axis=1) + 3 * y


def run(options: Options) -> None:
    print_heading("Predicting with a default model", "Outcome", "Rows", *CONTENDERS, "Lead over the fastest")
    with start_contenders(CONTENDERS) as run_contenders, tempfile.TemporaryDirectory() as directory:
        for title, classes in TASKS.items():
            X, y = make_labeled_rows(options.select(20_000, 600), classes, seed=0)
            target, source = ((to_frame(X[rows]), y[rows]) for rows in np.split(np.arange(len(y)), [TARGET_ROWS]))
            fitted = (TLFClassifier if classes else TLFRegressor)().fit(*target, sources=[source])
            file, graph = Path(directory, "model"), Path(directory, "model.onnx")
            fitted.save(file)
            graph.write_bytes(to_onnx(fitted.model_))
            X_test, y_test = make_labeled_rows(options.select(100_000, 1_000), classes, seed=1)
            batches = [X_test[:1], X_test[:100], X_test]
            case = predictors.Case((X, y, classes), file, batches, len(CORES), options.select(0.5, 0))
            results = run_contenders(case)
            for index, batch in enumerate(batches):
                outcomes: list[Outcome] = [
                    outcome if isinstance(outcome, str) else outcome[index] for outcome in results.values()
                ]
                cells = [
                    outcome
                    if isinstance(outcome, str)
                    else format_duration(outcome.seconds) + _format_loss(outcome.result, y_test, classes)
                    for outcome in outcomes
                ]
                print_row(title, f"{len(batch):,}", *cells, format_ratio(compute_speedup(outcomes[0], outcomes[1:])))


def _format_loss(output: np.ndarray, y_test: np.ndarray, classes: int) -> str:
    if len(output) < len(y_test):
        return ""
    output = np.reshape(output, (len(y_test), -1)).astype(float)
    if not classes:
        return f" ({root_mean_squared_error(y_test, output):.3f})"
    output = output / output.sum(axis=1, keepdims=True) if output.shape[1] > 1 else output
    return f" ({log_loss(y_test, output):.3f})"
