"""scikit-learn's forests predict identically after conversion, at any scale of the values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from core.learners.config import FitConfig
from core.learners.sklearn_forest import MAX_INDICATORS, OneHotEncoding, SklearnForestData, convert_sklearn_forest
from core.problem import LabeledData

FOREST_CLASSES = st.sampled_from([RandomForestClassifier, ExtraTreesClassifier])


def make_table(rng, rows=120, scale=1.0, missing=0.0):
    X = rng.normal(size=(rows, 4)) * scale
    y = (X[:, 0] > 0).astype(int) + (X[:, 1] + rng.normal(size=rows) * scale > 0)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def make_threshold_probes(rng, X, fitted, forest):
    """Return rows with one value at, or one float64 or float32 step from, a threshold of either forest."""
    splits = [(tree.tree_.feature[0], tree.tree_.threshold[0]) for tree in fitted.estimators_]
    splits += zip(forest.feature, forest.threshold, strict=True)
    probes = []
    for column, threshold in splits:
        if np.isfinite(threshold):
            for value in (np.float64(threshold), np.float32(threshold)):
                for probe_value in (value, np.nextafter(value, -np.inf), np.nextafter(value, np.inf)):
                    probes.append(X[rng.integers(len(X))].copy())
                    probes[-1][column] = probe_value
    return np.array(probes)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(FOREST_CLASSES, st.integers(0, 1000), st.sampled_from([1e-3, 1.0, 1e9, 1e30]), st.sampled_from([0.0, 0.2]))
def test_same_probabilities_on_thresholds_and_missing_values(forest_class, seed, scale, missing):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, scale=scale, missing=missing)
    fitted = forest_class(5, min_samples_leaf=3, max_leaf_nodes=12 if seed % 2 else None, random_state=seed).fit(X, y)
    forest = convert_sklearn_forest(fitted)
    probes = np.vstack([X, make_table(rng, scale=scale, missing=0.3)[0], make_threshold_probes(rng, X, fitted, forest)])
    np.testing.assert_allclose(forest.predict_scores(probes), fitted.predict_proba(probes), atol=1e-7, rtol=0)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(FOREST_CLASSES, st.integers(0, 1000))
def test_indicators_become_splits_on_categories(forest_class, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, 3, 400), rng.normal(size=400), rng.integers(0, 90, 400)]).astype(float)
    y = (X[:, 0] == 1) ^ (X[:, 2] % 3 == 0)
    X[y & (rng.random(400) < 0.3), 0] = np.nan
    one_hot = OneHotEncoding.fit(X, np.array([True, False, True]))
    fitted = forest_class(5, random_state=seed).fit(one_hot.transform(X), y)
    forest = convert_sklearn_forest(fitted, one_hot=one_hot)

    probes = np.vstack([X, np.where(rng.random(X.shape) < 0.3, np.nan, X), np.where([1, 0, 1], -1, X)])
    assert len(one_hot.column) == 3 + 1 + MAX_INDICATORS
    assert forest.n_features == 3
    assert max(max(forest.get_right_codes(node)) for node in np.flatnonzero(forest.category_bits)) > 32
    np.testing.assert_allclose(
        forest.predict_scores(probes), fitted.predict_proba(one_hot.transform(probes)), atol=1e-7
    )


def test_majority_vote_counts_trees():
    X, y = make_table(np.random.default_rng(0))
    fitted = RandomForestClassifier(10, min_samples_leaf=15, random_state=0).fit(X, y)
    votes = np.mean([np.eye(3)[tree.predict(X).astype(int)] for tree in fitted.estimators_], axis=0)
    assert convert_sklearn_forest(fitted, majority_vote=True).predict_scores(X) == pytest.approx(votes)


def test_absent_classes_get_zero_probability():
    X, y = make_table(np.random.default_rng(0))
    fitted = RandomForestClassifier(3, random_state=0).fit(X, y * 2)
    probabilities = convert_sklearn_forest(fitted, n_classes=6).predict_scores(X)
    assert probabilities[:, ::2] == pytest.approx(fitted.predict_proba(X))
    assert not probabilities[:, 1::2].any()


def grow_test_forest(X, y, config=None, **options):
    rows = LabeledData(X, y, np.zeros(X.shape[1], bool))
    return SklearnForestData(rows, 2, config or FitConfig(0)).grow(n_trees=15, seed=0, **options)


def test_grow_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X, y, X_test = rng.normal(size=(80, 3)).round(2), rng.integers(0, 2, 80), rng.normal(size=(200, 3))
    expected = RandomForestClassifier(15, random_state=0).fit(X, y).predict_proba(X_test)
    assert grow_test_forest(X, y).predict_scores(X_test) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("start", "step"), [(1.7e9, 0.5), (1.7e18, 256), (0, 1e-12), (-1e300, 1e298), (1, np.finfo(float).eps)]
)
def test_grow_separates_values_below_float32_resolution(start, step):
    X = np.tile(start + step * np.arange(20.0), 10)[:, None]
    y = np.tile(np.arange(20) // 2 % 2, 10)
    X[:5], y[:5] = np.nan, 1
    assert (grow_test_forest(X, y).predict_scores(X).argmax(axis=1) == y).all()


def test_grow_splits_only_on_given_columns():
    rng = np.random.default_rng(0)
    forest = grow_test_forest(
        rng.normal(size=(60, 4)), rng.integers(0, 2, 60), columns=np.array([False, True, False, True])
    )
    assert set(forest.feature[~forest.is_leaf]) == {1, 3}


@pytest.mark.parametrize(
    ("config", "fraction"),
    [(FitConfig(0), 0.1), (FitConfig(0, balanced=True), 0.5), (FitConfig(0, class_weight=np.array([1, 27.0])), 0.75)],
)
def test_class_weights_determine_leaf_fractions(config, fraction):
    forest = grow_test_forest(np.zeros((1000, 1)), (np.arange(1000) < 100).astype(int), config)
    assert forest.predict_scores(np.zeros((1, 1)))[0, 1] == pytest.approx(fraction, abs=0.02)
