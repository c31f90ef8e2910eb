"""Prediction in each library. Each function returns the time and the output for each batch of rows."""

import hashlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measurement import Timed, time_fastest
from benchmarks.speed.data import to_frame

MAX_COMPILED_NODES = 30_000


@dataclass(frozen=True)
class Case:
    """A model and batches to predict. `file` is Graftwood's model file.

    `fitted` is the equivalent scikit-learn forest or, for default models, the training data as (X, y, class count).
    """

    fitted: Any
    file: Path
    batches: list[np.ndarray]
    threads: int
    budget: float

    def measure(
        self, make_predictor: Callable[[int], Callable[[Any], Any]], convert_rows: Callable[[np.ndarray], Any]
    ) -> list[Timed]:
        """Time each batch on one thread and on all, and keep the faster. `make_predictor` takes the thread count."""
        runs = []
        for threads in {1, self.threads}:
            predict = make_predictor(threads)
            predict(convert_rows(self.batches[0]))
            runs.append([time_fastest(partial(predict, convert_rows(X)), self.budget) for X in self.batches])
        return [min(batch, key=lambda timed: timed.seconds) for batch in zip(*runs, strict=True)]


def time_kernel(case: Case) -> list[Timed]:
    from core import load

    model = load(case.file).model
    return case.measure(lambda threads: partial(model.predict_response, threads=threads), np.asarray)


def time_estimator(case: Case) -> list[Timed]:
    from core import TLFClassifier, load

    loaded, classifier = load(case.file), TLFClassifier()
    classifier.model_, classifier.classes_ = loaded.model, loaded.classes_
    classifier.n_features_in_ = loaded.model.n_features
    # The copy is column-major, like a frame from `pandas.read_csv`.
    return case.measure(
        lambda threads: classifier.set_params(n_jobs=threads).predict_proba, lambda X: to_frame(X).copy()
    )


def time_scikit_learn(case: Case) -> list[Timed]:
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return case.measure(lambda threads: case.fitted.set_params(n_jobs=threads).predict_proba, np.float32)


def create_onnx_session(graph: bytes, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])


def time_onnx_runtime(case: Case) -> list[Timed]:
    from sklearn import linear_model

    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):  # removed, but skl2onnx imports them
        setattr(linear_model, name, type(name, (), {}))
    from skl2onnx import to_onnx

    graph = to_onnx(case.fitted, case.batches[0].astype(np.float32), options={"zipmap": False}).SerializeToString()

    def make_predictor(threads: int) -> Callable[[Any], Any]:
        session = create_onnx_session(graph, threads)
        return lambda X: session.run(["probabilities"], {"X": X})[0]

    return case.measure(make_predictor, np.float32)


def time_tl2cgen(case: Case) -> list[Timed] | str:
    import tl2cgen
    import treelite

    if sum(tree.tree_.node_count for tree in case.fitted.estimators_) > MAX_COMPILED_NODES:
        return f"not compiled: over {MAX_COMPILED_NODES:,} nodes"
    model = treelite.sklearn.import_model(case.fitted)
    library = Path(sys.prefix, f"forest-{hashlib.sha256(model.serialize_bytes()).hexdigest()[:16]}.so")
    if not library.exists():
        branches = library.with_suffix(".json")
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(case.batches[-1][:5_000], dtype="float64"), branches)
        settings = {"parallel_comp": 8, "quantize": 1, "annotate_in": str(branches)}
        tl2cgen.export_lib(model, "gcc", library, params=settings)

    def make_predictor(threads: int) -> Callable[[Any], Any]:
        compiled = tl2cgen.Predictor(library, nthread=threads)
        return lambda X: compiled.predict(tl2cgen.DMatrix(X))

    # TL2cgen compares in float64, while scikit-learn first rounds the rows to float32.
    return case.measure(make_predictor, lambda X: X.astype(np.float32).astype(np.float64))


def time_onnx_export(case: Case) -> list[Timed]:
    graph, output = case.file.with_suffix(".onnx").read_bytes(), "probabilities" if case.fitted[2] else "prediction"

    def make_predictor(threads: int) -> Callable[[Any], Any]:
        session = create_onnx_session(graph, threads)
        return lambda X: session.run([output], {"numeric": X})[0]

    return case.measure(make_predictor, np.asarray)


def time_lightgbm(case: Case) -> list[Timed]:
    booster = _fit_booster(case)
    return case.measure(lambda threads: partial(booster.predict, num_threads=threads), np.asarray)


def time_compiled_lightgbm(case: Case) -> list[Timed]:
    import tl2cgen
    import treelite

    with tempfile.TemporaryDirectory() as directory:
        library, model = Path(directory, "model.so"), treelite.frontend.from_lightgbm(_fit_booster(case))
        tl2cgen.export_lib(model, "gcc", library, params={"parallel_comp": 8, "quantize": 1})

        def make_predictor(threads: int) -> Callable[[Any], Any]:
            compiled = tl2cgen.Predictor(library, nthread=threads)
            return lambda X: compiled.predict(tl2cgen.DMatrix(X))

        return case.measure(make_predictor, np.asarray)


def _fit_booster(case: Case) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    X, y, classes = case.fitted
    return (LGBMClassifier if classes else LGBMRegressor)(verbose=-1).fit(X, y).booster_
