"""Prediction intervals follow the row, and keep to the outcome's range."""

import numpy as np
import pandas as pd
import pytest

from core import MetaForestRegressor, TLFRegressor

MIN_COVERAGE = 0.82  # of 90% intervals, in any subgroup
TRAIN_COUNT, TARGET_COUNT = 900, 40


@pytest.fixture(params=["tlf", "meta_forest"])
def fit_and_predict(request):
    def predict(X, y):
        """Train on the first rows. Return the other rows, with their outcomes, predictions and bounds."""
        train, test = X[:TRAIN_COUNT], X[TRAIN_COUNT:]
        if request.param == "tlf":
            source = train[TARGET_COUNT:], y[TARGET_COUNT:TRAIN_COUNT]
            model = TLFRegressor().fit(train[:TARGET_COUNT], y[:TARGET_COUNT], sources=[source])
        else:
            model = MetaForestRegressor().fit(train, y[:TRAIN_COUNT], domains=np.arange(TRAIN_COUNT) % 4)
        (low, high), y = model.predict_interval(test).T, y[TRAIN_COUNT:]
        is_covered = (low <= y) & (y <= high)
        return test.assign(y=y, prediction=model.predict(test), low=low, high=high, is_covered=is_covered)

    return predict


def make_features(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=4000), "b": rng.normal(size=4000), "c": rng.choice([*"pqr"], 4000)})
    return X, rng.normal(size=4000)


def assert_wider_in_subgroup(results, in_subgroup):
    widths = results.high - results.low
    assert widths[in_subgroup].mean() > 2 * widths[~in_subgroup].mean()
    assert results.is_covered.groupby(in_subgroup).mean().min() >= MIN_COVERAGE


@pytest.mark.parametrize("seed", range(2))
def test_intervals_are_wider_where_an_important_value_is_missing(fit_and_predict, seed):
    X, noise = make_features(seed)
    results = fit_and_predict(X.assign(a=X.a.mask(X.index % 7 == 0)), (4 * X.a + X.b + noise).to_numpy())
    assert_wider_in_subgroup(results, results.a.isna())


@pytest.mark.parametrize("seed", range(2))
def test_intervals_are_wider_in_a_noisy_category(fit_and_predict, seed):
    X, noise = make_features(seed)
    results = fit_and_predict(X, (3 * X.a + X.b + noise * np.where(X.c == "r", 4, 1)).to_numpy())
    assert_wider_in_subgroup(results, results.c == "r")


@pytest.mark.parametrize("seed", range(2))
def test_intervals_cover_each_quintile_if_noise_grows_with_the_mean(fit_and_predict, seed):
    X, noise = make_features(seed)
    mean = (150 + 45 * X.a + 15 * X.b).clip(lower=30).to_numpy()
    results = fit_and_predict(X, mean * (1 + 0.15 * noise))
    assert results.is_covered.groupby(pd.qcut(results.prediction, 5)).mean().min() >= MIN_COVERAGE
    assert results.is_covered.mean() < 0.95


@pytest.mark.parametrize(("floor", "ceiling"), [(0, np.inf), (-np.inf, 100), (0, 100)])
def test_predictions_and_bounds_keep_to_a_floor_or_ceiling(fit_and_predict, floor, ceiling):
    X, noise = make_features(0)
    results = fit_and_predict(X, (50 + 60 * X.a + 10 * noise).clip(floor, ceiling).to_numpy())
    values = results[["prediction", "low", "high"]].to_numpy()
    assert floor <= values.min() < values.max() <= ceiling
    assert results.is_covered.mean() >= MIN_COVERAGE
