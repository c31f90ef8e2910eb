import numpy as np
import pytest

from core.training.outcome import OutcomeScale, clip_outliers, convert_units

NORMAL = np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize(
    ("domains", "uses_logs"),
    [
        ([50 + NORMAL], False),
        ([np.exp(NORMAL)], True),
        ([np.exp(NORMAL) - 1], False),
        ([10 + NORMAL, 10 + NORMAL, 500 + NORMAL[:50]], False),
    ],
    ids=["symmetric", "skewed", "skewed with negative values", "skewed only between domains"],
)
def test_logs_are_used_only_for_nonnegative_outcomes_that_are_skewed_within_domains(domains, uses_logs):
    assert (OutcomeScale.fit(domains).log_offset is not None) == uses_logs


@pytest.mark.parametrize("y", [1e12 + NORMAL, 1e-9 * NORMAL, np.exp(NORMAL)], ids=["large", "small", "skewed"])
def test_standardization_is_invertible(y):
    scale = OutcomeScale.fit([y])
    standardized = scale.standardize(y)
    assert (standardized.mean(), standardized.std()) == pytest.approx((0, 1), abs=1e-3)
    np.testing.assert_allclose(scale.unstandardize(standardized), scale.apply_link(y), rtol=1e-9)


@pytest.mark.parametrize("value", [0.0, 7.0])
def test_constant_outcome_is_standardized_to_zero(value):
    y = np.full(20, value)
    assert OutcomeScale.fit([y]).standardize(y).tolist() == [0] * 20


def test_only_gross_outliers_are_clipped():
    clipped = clip_outliers(np.r_[NORMAL, -999])
    np.testing.assert_array_equal(clipped[:-1], NORMAL)
    assert -10 < clipped[-1] < NORMAL.min()


def test_many_zeros_do_not_cause_clipping():
    y = np.r_[np.zeros(5000), 10 + NORMAL[:30]]
    np.testing.assert_array_equal(clip_outliers(y), y)


def test_only_a_source_in_another_unit_is_converted():
    y = 5 + NORMAL
    scaled, shifted, unchanged = convert_units([1000 * y, 1000 + y, 1.2 * y], y)
    np.testing.assert_allclose(scaled, y)
    np.testing.assert_array_equal([shifted, unchanged], [1000 + y, 1.2 * y])


def test_median_source_is_the_reference_for_a_target_with_one_label():
    y = 5 + NORMAL
    np.testing.assert_allclose(convert_units([y, 1000 * y, y], np.array([0.001])), [y, y, y])
