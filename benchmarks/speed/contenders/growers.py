"""Forest growth in each library. Each function returns the time and the test accuracy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measurement import Timed, time_fastest

WARM_UP_ROWS = 100


@dataclass(frozen=True)
class Case:
    """One data set and its settings. The first `rows` rows are for training, and the rest for testing."""

    X: np.ndarray
    y: np.ndarray
    rows: int
    kind: str
    trees: int
    threads: int
    budget: float

    def measure(self, X: Any, fit: Callable[[Any, np.ndarray], Any], predict: Callable[[Any, Any], Any]) -> Timed:
        fit(X[:WARM_UP_ROWS], self.y[:WARM_UP_ROWS])
        timed = time_fastest(partial(fit, X[: self.rows], self.y[: self.rows]), self.budget)
        return Timed(timed.seconds, np.mean(predict(timed.result, X[self.rows :]) == self.y[self.rows :]).item())


def time_graftwood(case: Case) -> Timed:
    from core.learners.forest.grower import grow_forest

    categorical = np.full(case.X.shape[1], case.kind == "categorical")
    classes = int(case.y.max()) + 1
    fit = partial(
        grow_forest, n_classes=classes, n_trees=case.trees, seed=0, categorical=categorical, threads=case.threads
    )
    return case.measure(case.X, fit, lambda forest, X: forest.predict_scores(X, case.threads).argmax(axis=1))


def time_scikit_learn(case: Case) -> Timed:
    from scipy.sparse import csc_array
    from sklearn.ensemble import ExtraTreesClassifier

    X = _encode_one_hot(case)
    matrices = [X, csc_array(X)] if case.kind == "sparse" else [X]
    return min(
        (_time_extra_trees(case, ExtraTreesClassifier, matrix) for matrix in matrices), key=lambda timed: timed.seconds
    )


def time_intelex(case: Case) -> Timed:
    from sklearnex.ensemble import ExtraTreesClassifier

    return _time_extra_trees(case, ExtraTreesClassifier, _encode_one_hot(case))


def time_ydf(case: Case) -> Timed:
    import ydf

    ydf.verbose(0)

    def to_columns(X: np.ndarray) -> dict[str, np.ndarray]:
        return {f"x{index}": column for index, column in enumerate(X.T)}

    learner = ydf.RandomForestLearner(
        label="y",
        num_trees=case.trees,
        num_threads=case.threads,
        compute_oob_performances=False,
        winner_take_all=False,
        discretize_numerical_columns=case.rows >= 10_000,
    )
    return case.measure(
        np.asfortranarray((case.X + ord("a")).astype(np.uint8).view("S1") if case.kind == "categorical" else case.X),
        lambda X, y: learner.train(to_columns(X) | {"y": y}),
        lambda model, X: model.predict_class(to_columns(X)).astype(int),
    )


def _encode_one_hot(case: Case) -> np.ndarray:
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(sparse_output=False, dtype=np.float32)
    return encoder.fit_transform(case.X) if case.kind == "categorical" else case.X


def _time_extra_trees(case: Case, estimator: Any, X: Any) -> Timed:
    def fit(X: Any, y: np.ndarray) -> Any:
        return estimator(case.trees, n_jobs=case.threads, random_state=0).fit(X, y)

    return case.measure(X, fit, estimator.predict)
