"""Tests of the regression head's bounds and row-dependent prediction intervals."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError, ModelFormatError
from core.model import dumps, loads
from core.model.contributions import compute_contributions
from tests.core.models import make_scale_model, number_model, with_random_head


def with_head(model, **fields):
    return replace(model, head=replace(model.head, **fields))


def test_interval_width_follows_missing_values_and_score():
    model = with_head(number_model(), residual_scale=make_scale_model([[0, 8], [0, 0], [np.log(2), 0]]))
    X = np.array([[0, 0], [10, 0], [np.nan, 0]])  # scores 0, 1 and 4
    half_widths = 0.9 * np.array([1, 2, np.sqrt(16**2 + 8)])
    expected = np.array([[0], [1], [4]]) + np.outer(half_widths, [-1, 1])
    np.testing.assert_allclose(model.predict_interval(X), expected)


def test_predictions_and_intervals_are_clipped_to_floor_and_ceiling():
    model, X = with_head(number_model(), floor=0.5, ceiling=4.5), np.array([[0.0, 0], [40, 0], [90, 1]])
    assert model.predict(X).tolist() == [0.5, 4, 4.5]
    np.testing.assert_allclose(model.predict_interval(X), [[0.5, 0.9], [3.1, 4.5], [4.5, 4.5]])


@pytest.mark.parametrize("seed", range(20))
def test_random_head_keeps_bounds_additivity_and_file_round_trip(seed):
    rng = np.random.default_rng(seed)
    model = with_random_head(number_model(), rng)
    X = np.column_stack([rng.choice([-1e300, 0, 20, 55, 99, 1e300, np.nan], 50), rng.choice([-1, 0, 1, np.nan], 50)])
    predictions, intervals = model.predict(X), model.predict_interval(X)
    assert np.isfinite(intervals).all()
    assert ((intervals[:, 0] <= predictions) & (predictions <= intervals[:, 1])).all()
    assert model.head.floor is None or intervals.min() >= model.head.floor
    assert model.head.ceiling is None or intervals.max() <= model.head.ceiling

    attribution = compute_contributions(model, X, model.predict_scores(X), np.zeros(len(X), int))
    np.testing.assert_allclose(attribution.base + attribution.contributions.sum(axis=1), predictions, atol=1e-6)

    loaded = loads(dumps(model))
    assert np.array_equal(loaded.predict(X), predictions)
    assert np.array_equal(loaded.predict_interval(X), intervals)


def test_extreme_scale_gives_finite_interval():
    model = with_head(number_model(), residual_scale=make_scale_model(np.full((3, 2), 1e80)))
    assert np.isfinite(model.predict_interval(np.array([[90.0, 1]]))).all()


SCALE = make_scale_model(np.zeros((3, 2)))


@pytest.mark.parametrize(
    ("fields", "defect"),
    [
        ({"floor": 2, "ceiling": 1}, "floor or ceiling"),
        ({"floor": np.nan}, "floor or ceiling"),
        ({"residual_scale": replace(SCALE, n_features=2)}, "residual scale"),
        ({"residual_scale": replace(SCALE, coef=np.zeros((3, 1)), intercept=[0])}, "residual scale"),
        ({"residual_scale": replace(SCALE, column=[0, 1, 3])}, "no column"),
        ({"residual_scale": replace(SCALE, column=[0, 2, 2])}, "no category"),
    ],
)
def test_invalid_head_is_rejected(fields, defect):
    with pytest.raises(ModelFormatError) as raised:
        dumps(with_head(number_model(), **fields))
    assert defect in raised.value.details["defect"]


def test_invalid_coverage_is_rejected():
    with pytest.raises(InputError, match="90") as raised:
        number_model().predict_interval(np.zeros((1, 2)), 90)
    assert (raised.value.code, raised.value.options) == ("invalid_coverage", ["coverage"])
