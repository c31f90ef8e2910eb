"""Steps 1 to 3 of TLF, on examples computed from the paper's equations."""

from math import log, log2

import numpy as np
import pytest

from core.problem import LabeledData
from core.tlf.paper.pivots import (
    MAX_PIVOTS,
    compute_centroids,
    compute_divergences,
    find_pivots,
    group_leaves,
    pair_all,
    pair_closest,
)

NAN = np.nan


def compute_groups_and_centroids(columns, y, leaf_nodes, categorical, **options):
    rows = LabeledData(np.array(columns, float).T, np.array(y), np.array(categorical))
    groups = group_leaves(np.array(leaf_nodes).T, rows.y, 2)
    return groups, compute_centroids(rows, groups, np.arange(len(groups.sizes)), **options)


def test_centroid_is_mean_plus_log_std():
    values = [2, 4, 4, 4, 5, 5, 7, 9]  # mean 5, standard deviation 2
    columns = [values, [1.7e12 + value for value in values], [0.1] * 8, [3, 1, 3, 0, 3, 1, 2, 2]]
    groups, centroids = compute_groups_and_centroids(
        columns, [0, 0, 0, 0, 0, 0, 1, 1], [[7] * 8], [False, False, False, True]
    )
    assert groups.distributions.tolist() == [[0.75, 0.25]]
    assert centroids[0] == pytest.approx([5 + log(2), 1.7e12 + 5 + log(2), 0.1, 3], rel=1e-15)
    assert compute_groups_and_centroids([values], [0] * 8, [[7] * 8], [False], add_log_std=False)[1].tolist() == [[5]]


def test_group_centroid_is_mean_or_mode_of_leaf_centroids():
    # The first tree's leaves are {0, 1} and {2, 3, 4, 5}; the second's {0, 2, 4}, {1} and {3, 5}.
    columns = [[0, 2, 6, 10, 6, 10], [1, 1, 0, 2, 0, 2]]
    groups, centroids = compute_groups_and_centroids(
        columns, [0, 1, 0, 1, 0, 1], [[1, 1, 2, 2, 2, 2], [4, 6, 4, 7, 4, 7]], [False, True]
    )
    assert groups.distributions.tolist() == [[0, 1], [0.5, 0.5], [1, 0]]
    assert groups.sizes.tolist() == [3, 6, 3]
    assert centroids[:, 0] == pytest.approx([(2 + 10) / 2, (1 + log(1) + 8 + log(2)) / 2, 4 + log(8**0.5)])
    assert centroids[:, 1].tolist() == [1, 0, 0]  # ties go to the lower code


def test_centroids_skip_missing_values():
    columns = [[NAN, 1, 7, NAN], [NAN] * 4, [NAN, NAN, NAN, 2], [NAN] * 4]
    _, centroids = compute_groups_and_centroids(columns, [0, 0, 0, 0], [[0] * 4], [False, False, True, True])
    assert centroids[0] == pytest.approx([4 + log(3), NAN, 2, NAN], nan_ok=True)


def test_compute_divergences_returns_bits():
    # (1, 0) and (1/2, 1/2) have the mean (3/4, 1/4).
    expected = (log2(4 / 3) + 0.5 * log2(2 / 3) + 0.5 * log2(2)) / 2
    actual = compute_divergences(np.array([[1.0, 0, 0]]), np.array([[1.0, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]))
    assert actual[0] == pytest.approx([0, expected, 1])


def test_compute_divergences_ignores_rounding_error():
    fractions = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    assert compute_divergences(fractions, np.nextafter(fractions, 1)).diagonal().max() < 1e-12


def test_pair_closest_returns_one_to_one_pairs_below_threshold():
    divergence = np.array([[0.02, 0.05, 0.9], [0.01, 0.03, 0.9], [0.04, 0.06, 0.1]])
    assert [indices.tolist() for indices in pair_closest(divergence, 0.1)] == [[1, 0], [0, 1]]


def test_pair_all_returns_every_pair_below_threshold():
    divergence = np.array([[0.02, 0.05], [0.01, 0.1]])
    assert [indices.tolist() for indices in pair_all(divergence, 0.1)] == [[1, 0, 0], [0, 0, 1]]


def test_find_pivots_assigns_only_rows_of_paired_leaves():
    source = LabeledData(np.array([[1.0], [1], [5], [5], [9], [9]]), np.array([0, 0, 1, 1, 2, 0]), np.array([False]))
    target = LabeledData(np.array([[20.0, 0], [30, 1], [30, 1]]), np.array([1, 0, 0]), np.array([False, True]))
    pivots = find_pivots(source, np.array([[1, 1, 2, 2, 3, 3]]).T, target, np.array([[1, 2, 2]]).T, n_classes=3)
    order = np.argsort(pivots.source.y)
    assert pivots.source.X[order].tolist() == [[1], [5]]
    assert pivots.target.X[order].tolist() == [[30, 1], [20, 0]]
    assert pivots.target.y[order].tolist() == [0, 1]
    assert pivots.source_row_pivots.tolist() == [order[0], order[0], order[1], order[1], -1, -1]


def test_find_pivots_caps_pivot_count():
    rng = np.random.default_rng(0)
    rows = LabeledData(rng.normal(size=(120_000, 1)), rng.integers(0, 6, 120_000), np.array([False]))
    leaf_nodes = rng.integers(0, 4000, (120_000, 1))
    assert len(find_pivots(rows, leaf_nodes, rows, leaf_nodes, n_classes=6)) == MAX_PIVOTS
