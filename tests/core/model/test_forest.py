from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from core.learners.forest.grower import TreeParams, grow_forest
from core.model import ClassificationHead, Ensemble
from tests.core.learners.test_forest import make_mixed_rows

BOUNDARY_VALUES = [-np.inf, -1e300, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1e300, np.inf]


def find_leaf(forest, root, row):
    node = root
    while forest.left[node] != node:
        x = row[forest.feature[node]]
        if np.isnan(x):
            right = forest.missing_right[node]
        elif forest.category_bits[node]:
            right = int(x) in forest.get_right_codes(node)
        else:
            right = x > forest.threshold[node]
        node = forest.left[node] + int(right)
    return node


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), row_count=st.sampled_from([1, 3, 129, 300]))
def test_kernel_matches_reference_traversal(seed, row_count):
    X, y, categorical = make_mixed_rows(seed)
    forest = grow_forest(
        X,
        y,
        n_classes=3,
        n_trees=1 + seed % 19,
        seed=seed,
        categorical=categorical,
        tree_params=TreeParams(min_split_rows=5),
    )
    new_rows = make_mixed_rows(seed + 1, row_count)[0]
    new_rows[0, 3] = -1
    leaves = np.array([[find_leaf(forest, root, row) for root in forest.roots] for row in new_rows])
    assert np.array_equal(forest.apply(new_rows), leaves)
    assert np.allclose(forest.predict_scores(new_rows), forest.value[leaves].mean(axis=1))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_splits_are_exact_at_float64_boundaries(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = make_mixed_rows(seed)
    forest = grow_forest(X, y, n_classes=3, n_trees=9, seed=seed, tree_params=TreeParams(max_depth=4))
    forest = replace(forest, threshold=np.where(forest.is_leaf, np.inf, rng.choice(BOUNDARY_VALUES, len(forest.left))))
    new_rows = rng.choice([*BOUNDARY_VALUES, np.nan, -np.nan], (50, 4))
    assert forest.apply(new_rows).tolist() == [
        [find_leaf(forest, root, row) for root in forest.roots] for row in new_rows
    ]


def test_wide_row_predictions_are_independent_of_block():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 600)), rng.integers(3, size=300)
    forest = grow_forest(X, y, n_classes=3, n_trees=20, seed=0, tree_params=TreeParams(min_split_rows=3))
    model = Ensemble([forest], [1], ClassificationHead(("a", "b", "c"), 700.0))
    row_by_row = np.concatenate([model.predict_proba(row[None]) for row in X])
    assert np.array_equal(model.predict_proba(X), row_by_row)
    assert np.allclose(row_by_row, softmax(700 * forest.value[forest.apply(X)].mean(axis=1, dtype=float), axis=1))
