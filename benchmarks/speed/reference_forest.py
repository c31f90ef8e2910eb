"""The scikit-learn forest that every contender predicts with."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.speed.data import make_clusters, to_frame
from core.columns import Column, Schema
from core.learners.sklearn_forest import convert_sklearn_forest
from core.model import Ensemble, Model

COLUMNS = 64
TOLERANCE = 1e-5  # some contenders sum in float32


def fit_reference_forest(trees: int, rows: int, classes: int) -> tuple[RandomForestClassifier, Model]:
    X, y = make_clusters(rows, COLUMNS, classes)
    fitted = RandomForestClassifier(trees, n_jobs=-1, random_state=0).fit(X, y).set_params(n_jobs=None)
    schema = Schema(columns=tuple(Column(name=name, kind="numeric") for name in to_frame(X)))
    return fitted, Ensemble.from_forest(convert_sklearn_forest(fitted), tuple(map(str, fitted.classes_))).with_schema(
        schema
    )


def make_test_rows(rows: int, classes: int) -> np.ndarray:
    """Return rows rounded to four decimals, as in a typical file."""
    return make_clusters(rows, COLUMNS, classes, seed=1)[0].round(4)


def format_mismatch(probabilities: object, expected: np.ndarray) -> str:
    """Return a note on the rows whose probabilities differ from `expected`, or an empty string."""
    is_mismatch = ~np.isclose(np.reshape(np.asarray(probabilities), expected.shape), expected, rtol=0, atol=TOLERANCE)
    return f" **({is_mismatch.any(axis=1).sum():,} rows differ)**" if is_mismatch.any() else ""
