"""The projection matrix (Eqs. 18 to 21) and the projected rows."""

import numpy as np
import pytest

from core.params import TLFParams
from core.problem import LabeledData, Source
from core.tlf.paper.pivots import Pivots
from core.tlf.paper.projection import (
    HALF_SHIFT_ROWS,
    ZScore,
    compute_projection_factors,
    project_source,
    stack_centroids,
)

UNSHARED = np.array([-1, -1])


def make_rows(X, categorical=None):
    X = np.array(X, float)
    return LabeledData(X, np.zeros(len(X), int), np.array(categorical or [False] * X.shape[1]))


# One pivot whose centroids have a cosine of 0.96. For any mu, M = L = [[1, -1], [-1, 1]], and K = [[1, .96], [.96, 1]].
# So alpha = ridge * I + t * [[1, -1], [-1, 1]] with t = 0.04 * (mmd + manifold), and P = alpha[0, 1] * outer(w_s, w_t).
# Solving Eq. 17 gives (1 + m) / (ridge + 1 + m) / |w_s|^2 for alpha[0, 1], with m = mmd + manifold.
@pytest.mark.parametrize(
    ("params", "expected_alpha"),
    [
        ({"inverse": False}, -0.2004),
        ({"inverse": False, "ridge": 0}, -0.2004),
        ({"inverse": False, "mmd": 0}, -0.0004),
        ({"inverse": False, "mmd": 0, "manifold": 0}, 0),
        ({}, 6.01 / 6.011 / 25),
        ({"ridge": 1, "manifold": 0}, 6 / 7 / 25),
        ({"ridge": 0, "mmd": 0}, 1 / 25),
    ],
)
def test_projection_matrix(params, expected_alpha):
    pivots = Pivots(make_rows([[3, 4]]), make_rows([[8, 6]]), np.zeros(1))
    left, right = compute_projection_factors(pivots, UNSHARED, TLFParams(**params))
    assert left @ right @ pivots.target.X == pytest.approx(expected_alpha * np.array([[24, 18], [32, 24]]))


def test_stack_centroids_uses_shared_numeric_columns_or_pads():
    pivots = Pivots(
        make_rows([[1, 2, 3, 0]], [False, False, False, True]), make_rows([[7, 1, 8]], [False, True, False]), None
    )
    assert stack_centroids(pivots, np.array([-1, 3, 1])).tolist() == [[2], [8]]
    assert stack_centroids(pivots, np.array([-1, 3, -1])).tolist() == [[1, 2, 3], [7, 8, 0]]


def project_example(source_columns, **params):
    categorical = [False, False, True]
    pivots = Pivots(
        make_rows([[3, 4, 0]], categorical), make_rows([[8, 6, 0, 5]], [*categorical, True]), np.array([0, -1, 0])
    )
    X = np.array([[3, 4, 2], [9, 9, 9], [0, 6.25, 1]])
    source = Source(X, np.array([0, 1, 2]), np.array(categorical), np.array(source_columns), "source")
    scales = ZScore(np.zeros(3), np.ones(3)), ZScore(np.zeros(4), np.ones(4))
    return project_source(source, pivots, TLFParams(ridge=0, **params), scales, np.array([HALF_SHIFT_ROWS]))


def test_project_source_transforms_only_numeric_columns():
    projected = project_example([-1, -1, 2, -1])
    assert projected.y.tolist() == [0, 2]
    assert pytest.approx(np.array([[8, 6, 2, 5], [8, 6, 1, 5]])) == projected.X


def test_project_source_shrinks_shared_column_shift_and_preserves_zeros():
    assert project_example([0, 1, 2, -1]).X[:, :2] == pytest.approx(np.array([[5.5, 5], [0, 7.25]]))
    assert project_example([0, 1, 2, -1], project_shared=True).X[:, :2] == pytest.approx(np.array([[8, 6], [8, 6]]))
