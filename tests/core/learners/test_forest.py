"""Growth of randomized forests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.learners.forest.grower import TreeParams, compute_inclusion_probabilities, grow_forest
from core.model.forest import NODE_ARRAYS, average_forests


def make_mixed_rows(seed, rows=200):
    """Return two dense numeric columns, a sparse one and one of 70 categories. All but the first are 10% missing."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [rng.normal(size=(rows, 2)), rng.poisson(0.2, rows), rng.integers(70, size=rows)],
    ).astype(np.float32)
    X[:, 1:][rng.random((rows, 3)) < 0.1] = np.nan
    return X.astype(float), rng.integers(3, size=rows), np.array([False, False, False, True])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_unpruned_tree_fits_training_rows(seed):
    X, y, categorical = make_mixed_rows(seed)
    forest = grow_forest(X, y, n_classes=3, n_trees=1, seed=seed, categorical=categorical)
    assert np.array_equal(forest.predict_scores(X), np.eye(3)[y])


def test_forest_and_predictions_are_independent_of_thread_count():
    X, y, categorical = make_mixed_rows(0, 3000)
    single_threaded, multi_threaded = (
        grow_forest(X, y, n_classes=3, n_trees=41, seed=5, categorical=categorical, threads=n) for n in (1, 3)
    )
    for name in ("roots", *NODE_ARRAYS):
        assert np.array_equal(getattr(single_threaded, name), getattr(multi_threaded, name))
    assert np.array_equal(single_threaded.predict_scores(X), single_threaded.predict_scores(X, threads=3))
    assert np.array_equal(single_threaded.predict_scores(X)[7], single_threaded.predict_scores(X[7:8])[0])


def test_leaf_values_are_weighted_class_fractions():
    forest = grow_forest(
        np.zeros((3, 1)), np.arange(3), n_classes=3, n_trees=1, seed=0, weights=np.array([3.0, 1.0, 0.0])
    )
    assert np.allclose(forest.value, [[0.75, 0.25, 0]])


@pytest.mark.parametrize("missing_class", [0, 1])
def test_split_learns_direction_of_missing_values(missing_class):
    X = np.r_[np.zeros(30), np.ones(30), np.full(10, np.nan)][:, None]
    y = np.r_[np.zeros(30, int), np.ones(30, int), np.full(10, missing_class)]
    forest = grow_forest(
        X, y, n_classes=2, n_trees=20, seed=0, tree_params=TreeParams(max_depth=1, candidate_factor=20)
    )
    assert forest.predict_scores(np.array([[np.nan]]))[0, missing_class] == pytest.approx(1)


def test_unseen_missing_value_goes_to_larger_child():
    X, y = np.r_[np.zeros(5), np.ones(20)][:, None], np.r_[np.zeros(5, int), np.ones(20, int)]
    assert grow_forest(X, y, n_classes=2, n_trees=5, seed=0).predict_scores(np.array([[np.nan]]))[
        0, 1
    ] == pytest.approx(1)


def test_growth_respects_tree_limits_and_columns():
    X, y, _ = make_mixed_rows(0)
    assert grow_forest(X, y, n_classes=3, n_trees=1, seed=0, tree_params=TreeParams(max_leaves=9)).is_leaf.sum() <= 9
    assert len(grow_forest(X, y, n_classes=3, n_trees=1, seed=0, tree_params=TreeParams(max_depth=2)).left) == 7
    masked = grow_forest(X, y, n_classes=3, n_trees=5, seed=0, columns=np.array([1, 2]))
    assert set(masked.feature[~masked.is_leaf]) == {1, 2}


def test_inclusion_probabilities_are_capped_at_one():
    assert np.allclose(compute_inclusion_probabilities(np.array([100.0, 1, 1, 1, 1]), 3), [1, 0.5, 0.5, 0.5, 0.5])


def test_average_forests_returns_weighted_mean():
    X, y, _ = make_mixed_rows(0)
    first, second = (
        grow_forest(X, y, n_classes=3, n_trees=n, seed=n, tree_params=TreeParams(max_depth=3)) for n in (2, 5)
    )
    expected = 0.25 * first.predict_scores(X) + 0.75 * second.predict_scores(X)
    assert np.allclose(average_forests([first, second], [1, 3]).predict_scores(X), expected)


def test_predict_rejects_wrong_column_count():
    X, y, _ = make_mixed_rows(0)
    with pytest.raises(ValueError, match=r"\b4\b"):
        grow_forest(X, y, n_classes=3, n_trees=1, seed=0).predict_scores(X[:, :2])


def compute_gini_gain(y, weights, right):
    sides = [np.bincount(y[side], weights[side]) for side in (right, ~right)]
    return sum(np.square(side).sum() / side.sum() for side in sides)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), sparse=st.booleans(), kind=st.sampled_from(["numeric", "missing", "categorical"]))
def test_root_selects_best_split_given_enough_candidates(seed, sparse, kind):
    """Each column has two distinct values, so it has exactly one possible split."""
    rng = np.random.default_rng(seed)
    is_marked = np.eye(12, dtype=bool)[rng.integers(12, size=300)] if sparse else rng.random((300, 12)) < 0.5
    y, weights = rng.integers(4, size=300), rng.uniform(0.1, 3, 300)
    X = np.where(is_marked, {"numeric": rng.choice([-2.0, 3.0], 12), "missing": np.nan, "categorical": 40.0}[kind], 0)
    tree_params, categorical = TreeParams(max_depth=1, candidate_factor=300), np.full(12, kind == "categorical")
    forest = grow_forest(
        X, y, n_classes=4, n_trees=1, seed=seed, weights=weights, categorical=categorical, tree_params=tree_params
    )
    right = forest.apply(X)[:, 0] == 2
    best = max(compute_gini_gain(y, weights, column) for column in is_marked.T)
    assert compute_gini_gain(y, weights, right) == pytest.approx(best, rel=1e-5)
    for node, rows in enumerate([np.ones(300, bool), ~right, right]):
        assert np.allclose(forest.value[node], np.bincount(y[rows], weights[rows], 4) / weights[rows].sum(), atol=1e-6)


def test_sparse_forest_respects_columns_and_fits_training_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 200)) * (rng.random((400, 200)) < 0.1), rng.integers(3, size=400)
    columns = np.r_[100:200, 100:110]
    forest = grow_forest(X, y, n_classes=3, n_trees=3, seed=0, columns=columns, weights=np.arange(400) % 5.0)
    assert set(forest.feature[~forest.is_leaf]) <= set(columns)
    assert np.allclose(forest.predict_scores(X)[np.arange(400) % 5 > 0], np.eye(3)[y[np.arange(400) % 5 > 0]])
