"""The MMD matrix (Eqs. 7 to 12), the Laplacian (Eqs. 13 to 15) and the automatic neighbor count."""

from math import exp, sqrt

import numpy as np
import pytest

from core.tlf.paper.regularization import (
    compute_adaptive_factor,
    compute_laplacian,
    compute_mmd_matrix,
    compute_proxy_a_distance,
    compute_similarities,
    find_neighbors,
)

POINTS = np.array([[3.0, 4], [0, 0], [6, 8]])  # Euclidean distances 5, 5, 10; Manhattan distances 7, 7, 14


def test_marginal_mmd_matrix():
    expected = np.array([[1, 1, -1, -1], [1, 1, -1, -1], [-1, -1, 1, 1], [-1, -1, 1, 1]]) / 4
    assert compute_mmd_matrix(np.array([0, 1]), np.array([1, 1]), mu=0) == pytest.approx(expected)


def test_conditional_mmd_matrix_with_class_missing_from_source():
    expected = [[1 / 4, 1 / 4, -1 / 2, 0], [1 / 4, 1 / 4, -1 / 2, 0], [-1 / 2, -1 / 2, 1, 0], [0, 0, 0, 1]]
    assert compute_mmd_matrix(np.array([0, 0]), np.array([0, 1]), mu=1) == pytest.approx(np.array(expected))


def test_mmd_quadratic_form_equals_squared_mean_difference():
    f = np.array([1, 3, 8, 2, 5, 11])
    marginal, first_class, second_class = (4 - 6) ** 2, (2 - 2) ** 2, (8 - 8) ** 2
    M = compute_mmd_matrix(np.array([0, 0, 1]), np.array([0, 1, 1]), mu=0.25)
    assert f @ M @ f == pytest.approx(0.75 * marginal + 0.25 * (first_class + second_class))
    f = np.array([1, 3, 8, 5, 2, 5])
    assert f @ M @ f == pytest.approx(0.75 * (4 - 4) ** 2 + 0.25 * ((2 - 5) ** 2 + (8 - 3.5) ** 2))


def make_linear_kernel(*values):
    return np.outer(values, values)


@pytest.mark.parametrize(
    ("values", "distance"),
    [((1, 2, 3, 4, -1, -2, -3, -4), 2), ((1, 2, 3, 4, 1, 2, 3, 4), 0), ((1, 1, 1, -1, -1, -1, -1, 1), 1)],
)
def test_proxy_a_distance(values, distance):
    assert compute_proxy_a_distance(make_linear_kernel(*values), np.arange(8) < 4) == distance


@pytest.mark.parametrize(
    ("values", "mu"),
    [
        ((1, -1, -1, 1), 1),  # the same points with swapped labels: 1 - 0 / (0 + 2 + 2)
        ((1, 2, -1, -2), 2 / 3),  # all distances are maximal: 1 - 2 / (2 + 2 + 2)
        ((1, -1, 1, -1), 0.5),  # identical domains
    ],
)
def test_adaptive_factor(values, mu):
    assert compute_adaptive_factor(make_linear_kernel(*values), np.array([0, 1]), np.array([0, 1])) == pytest.approx(mu)


@pytest.mark.parametrize(
    ("affinity", "points", "expected"),
    [
        ("cosine", np.array([[3.0, 4], [0, 0], [4, 3], [-6, -8]]), [1, 0, 24 / 25, -1]),
        ("gaussian", POINTS[[1, 0, 2]], [1, exp(-1 / 2), exp(-2)]),
        ("laplacian", POINTS[[1, 0, 2]], [1, exp(-1), exp(-2)]),
        ("gaussian", np.ones((2, 2)), [1, 1]),
    ],
)
def test_similarities(affinity, points, expected):
    assert compute_similarities(points, affinity)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "k", "expected"),
    [
        ([0, 1, 1, 1, 1, 1, 0, 0, 0], None, 4),
        ([0, 1, 0, 1, 1, 0, 0, 1, 0], None, 6),
        ([0] * 9, None, 8),
        ([0] * 9, 2, 2),
        ([0, 1, 1], None, 2),
    ],
)
def test_find_neighbors_extends_past_four_until_label_changes(labels, k, expected):
    positions = np.arange(len(labels))
    neighbor_mask = find_neighbors(-abs(positions[:, None] - positions).astype(float), np.array(labels), k)
    assert np.flatnonzero(neighbor_mask[0]).tolist() == list(range(1, expected + 1))


def test_laplacian_symmetrizes_neighbor_graph():
    # Nearest neighbors: 0 -> 1, 1 -> 0, 2 -> 1, and 3 has only negative cosines. Degrees: 0.8, 1.3, 0.5, 0.
    similarity = np.array([[1, 0.8, 0.1, -0.2], [0.8, 1, 0.5, -0.3], [0.1, 0.5, 1, -0.4], [-0.2, -0.3, -0.4, 1]])
    a, b = -0.8 / sqrt(0.8 * 1.3), -0.5 / sqrt(1.3 * 0.5)
    expected = [[1, a, 0, 0], [a, 1, b, 0], [0, b, 1, 0], [0, 0, 0, 1]]
    assert compute_laplacian(similarity, np.zeros(4, int), k=1) == pytest.approx(np.array(expected))
