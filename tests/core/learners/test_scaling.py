import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core import MetaForestClassifier, TLFClassifier
from core.learners.forest.grower import grow_forest
from core.learners.scaling import MonotoneScaler

NUMERIC = np.zeros(1, bool)
STEPS = np.arange(100.0)
EXTREME_COLUMNS = {
    "timestamps": 1.7e9 + STEPS,
    "tiny": 1e-300 * STEPS,
    "huge": 1e36 * STEPS,
    "timestamps beside zeros": np.where(STEPS < 30, 0, 1.7e12 + STEPS),
    "sentinels at both ends": np.r_[-1e30, STEPS[1:-1], 1e30],
    "a long tail": np.exp(STEPS / 2),
    "a long tail below": -np.exp(-STEPS / 2),
}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), power=st.integers(-30, 30), offset=st.sampled_from([0, 1, -1e4]))
def test_restored_forest_assigns_the_same_leaves(seed, power, offset):
    rng = np.random.default_rng(seed)
    X = (np.column_stack([rng.normal(size=80), rng.poisson(0.4, 80), -rng.exponential(size=80)]) + offset) * 10.0**power
    X[rng.random(X.shape) < 0.1] = np.nan
    scaler = MonotoneScaler.fit(X, np.zeros(3, bool))
    Z = scaler.transform(X)
    forest = grow_forest(Z, rng.integers(2, size=80), n_classes=2, n_trees=5, seed=seed)
    assert np.array_equal(scaler.restore_forest(forest).apply(X), forest.apply(Z))


@pytest.mark.parametrize("values", EXTREME_COLUMNS.values(), ids=EXTREME_COLUMNS)
def test_values_keep_their_order_in_float32(values):
    assert np.array_equal(
        np.sign(np.diff(MonotoneScaler.fit(values[:, None], NUMERIC).transform(values[:, None])[:, 0])),
        np.sign(np.diff(values)),
    )


@pytest.mark.parametrize("estimator", [TLFClassifier, MetaForestClassifier])
@pytest.mark.parametrize("values", EXTREME_COLUMNS.values(), ids=EXTREME_COLUMNS)
def test_estimators_learn_from_values_beyond_float32_precision(estimator, values):
    X, y = values[:, None], STEPS >= 65
    assert estimator().fit(X, y).score(X, y) >= 0.97
