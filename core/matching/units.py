"""Detects numeric columns that a site records in another unit.

A unit ratio shifts the logarithm of a column's magnitudes. The null hypothesis is an ordinary difference between
sites, whose variance comes from the other sites in this column and from the other columns of this site (a moderated
t-test). The p-value is corrected for all columns and sites.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from core.columns import UnitConversion
from core.matching.schemas import Uncertainty
from core.utils.arrays import Bools, Floats, Ints
from core.utils.statistics import compute_moments

SIGNIFICANCE = 0.01
MIN_VALUE_COUNT = 10  # on each side; a standard deviation of fewer values is unreliable
# The prior for an ordinary shift between sites, in within-site standard deviations. It is estimated from the other
# columns. The upper bound keeps a table detectable in which most columns are in other units.
MIN_SITE_SHIFT, MAX_SITE_SHIFT = 0.25, 1.0
PRIOR_DEGREES_OF_FREEDOM = 4
MAX_SAME_UNIT_RATIO = 1.5  # between 1 and the smallest known ratio, in the logarithm
MAX_STD_RATIO = 2.0  # after a correct conversion
MAX_RATIO_ERROR = 2.5  # standard errors between an observed ratio and a known one
MIN_RATIO_ODDS = 20  # of the nearest known ratio against the second nearest
MIN_FITTED_RATIO = 10.0  # sites do differ by smaller ratios, so a smaller one must be identified as a known one
MIN_SEPARATION = 3.0  # standard deviations between values that do not overlap
KNOWN_RATIOS: dict[float, str] = {
    2.20462: "kilograms and pounds",
    2.54: "inches and centimeters",
    3.28084: "meters and feet",
    7.50062: "kPa and mmHg",
    12: "years and months",
    18.016: "mmol/L and mg/dL of glucose",
    38.67: "mmol/L and mg/dL of cholesterol",
    60: "minutes and seconds",
    88.42: "mg/dL and \N{MICRO SIGN}mol/L of creatinine",
    365.25: "years and days",
    3600: "hours and seconds",
    **{10**power: "metric units" for power in (1, 2, 3, 6, 9)},
}
MAX_CELSIUS = 50
TO_FAHRENHEIT, TO_CELSIUS = UnitConversion(1.8, 32), UnitConversion(1 / 1.8, -32 / 1.8)


class UnitMatch(NamedTuple):
    """A conversion to the reference's unit. `unit_names` is None if it was fitted and is not a known one."""

    conversion: UnitConversion
    unit_names: str | None
    uncertain: Uncertainty


class ScaleStatistics(NamedTuple):
    """Statistics of each column's nonzero values. A ratio leaves zeros unchanged, and they often mean missing."""

    value_count: Floats
    mean: Floats
    std: Floats
    log_mean: Floats
    log_std: Floats

    @classmethod
    def from_values(cls, X: Floats) -> Self:
        X = np.where(X == 0, np.nan, X)
        return cls((~np.isnan(X)).sum(axis=0, dtype=float), *compute_moments(X), *compute_moments(np.log(np.abs(X))))

    def take_columns(self, column_indices: Ints) -> ScaleStatistics:
        """Select columns. The index -1 gives NaN."""
        return ScaleStatistics(*(np.append(statistic, np.nan)[column_indices] for statistic in self))


class UnitDetector:
    """Tests sites for other units. `reference_sites[j]` is the site whose unit is correct for column j."""

    def __init__(self, sites: Sequence[ScaleStatistics], reference_sites: Ints, is_numeric: Bools) -> None:
        self.sites, self._is_numeric = sites, is_numeric
        self._table = ScaleStatistics(*np.stack(sites, axis=1))  # each statistic is (sites, columns)
        columns = np.arange(len(is_numeric))
        self._reference = ScaleStatistics(*(statistic[reference_sites, columns] for statistic in self._table))
        self._test_count = max(1, len(sites) - 1) * max(1, int(is_numeric.sum()))

    @np.errstate(all="ignore")  # a column that a site lacks, or that is constant, gives NaN and fails every comparison
    def detect_units(self, site_index: int, site: ScaleStatistics | None = None) -> dict[int, UnitMatch]:
        """Return the site's conversions, by column. `site` overrides its statistics, to test other column pairs."""
        site, table, reference = site or self.sites[site_index], self._table, self._reference
        # Every other site has the unit of the reference or of this site, whichever is nearer.
        distance, site_distance = np.abs(table.log_mean - reference.log_mean), np.abs(table.log_mean - site.log_mean)
        is_other = (np.arange(len(self.sites)) != site_index)[:, None] & (table.value_count > 0)
        is_peer = is_other & (distance <= site_distance)
        weights = is_peer * np.nan_to_num(table.value_count / (table.value_count + MIN_VALUE_COUNT))
        peers = ScaleStatistics(*(np.nansum(weights * statistic, axis=0) / weights.sum(axis=0) for statistic in table))
        peer_value_count = np.nansum(is_peer * table.value_count, axis=0)
        log_ratio = peers.log_mean - site.log_mean
        is_testable = self._is_numeric & (np.minimum(peer_value_count, site.value_count) >= MIN_VALUE_COUNT)
        is_testable &= np.minimum(peers.log_std / site.log_std, site.std / np.abs(site.mean)) > 1e-9

        within_variance = (peers.log_std**2 + site.log_std**2) / 2
        prior_shift = _estimate_site_shift(log_ratio, np.abs(log_ratio) / np.sqrt(within_variance), is_testable)
        residuals = np.where(is_peer, table.log_mean - peers.log_mean, site_distance / np.sqrt(2))
        degrees = PRIOR_DEGREES_OF_FREEDOM + is_other.sum(axis=0) - 1
        squares = PRIOR_DEGREES_OF_FREEDOM * prior_shift**2 * within_variance + np.nansum(is_other * residuals**2, 0)
        error = np.sqrt(squares / degrees + within_variance * (1 / peer_value_count + 1 / site.value_count))
        p_values = 2 * stdtr(degrees, -np.abs(log_ratio) / error)

        # The reference itself must be among its peers, and not between the two units.
        is_shifted = (p_values < SIGNIFICANCE) & (np.abs(reference.log_mean - peers.log_mean) < np.abs(log_ratio) / 3)
        is_shifted &= np.abs(log_ratio) > log(MAX_SAME_UNIT_RATIO)
        matches = {}
        for column in np.flatnonzero(is_testable & is_shifted).tolist():
            left, right = (ScaleStatistics(*(statistic[column] for statistic in side)) for side in (peers, site))
            if match := _identify_conversion(left, right, error=float(error[column])):
                is_large = abs(log_ratio[column]) > log(MIN_FITTED_RATIO)
                is_significant = p_values[column] * self._test_count < SIGNIFICANCE
                if is_significant and (is_large or not match.uncertain):
                    matches[column] = match
                elif is_significant or is_large or not match.uncertain:
                    matches[column] = match._replace(uncertain="mismatch")
        for column in np.flatnonzero(is_testable & self._has_affine_mismatch(site, is_other)).tolist():
            if column not in matches or matches[column].uncertain == "mismatch":
                scale = float(reference.std[column] / site.std[column])
                conversion = UnitConversion(scale, float(reference.mean[column] - scale * site.mean[column]))
                matches[column] = UnitMatch(conversion, None, "mapping")
        return matches

    def _has_affine_mismatch(self, site: ScaleStatistics, is_other: Bools) -> Bools:
        """Flag the columns whose values are disjoint from the reference's and on another scale, at any offset."""
        reference = self._reference
        log_ratio = np.abs(np.log(reference.std / site.std))
        distances = np.abs(np.log(self._table.std / reference.std))
        distances = np.minimum(distances, np.abs(np.log(self._table.std / site.std)))
        site_distance = np.where(is_other & np.isfinite(distances), distances, 0).max(axis=0)
        mean_ratio = reference.mean / site.mean
        return (
            (reference.value_count >= MIN_VALUE_COUNT)
            & np.isfinite(log_ratio)
            & (log_ratio > np.maximum(log(MIN_FITTED_RATIO), MIN_SEPARATION * site_distance))
            & (np.abs(reference.mean - site.mean) > MIN_SEPARATION * (reference.std + site.std))
            # Coordinates and years differ between sites in their standard deviation, but hardly in their mean.
            & ~((mean_ratio > 1 / MAX_STD_RATIO) & (mean_ratio < MAX_STD_RATIO))
        )


def have_similar_magnitudes(target_values: Floats, source_values: Floats) -> bool:
    """Return whether the geometric means of the nonzero magnitudes are closer than any unit ratio would make them."""
    left, right = (np.log(np.abs(values[values != 0])).mean() for values in (target_values, source_values))
    return bool(abs(left - right) < log(MAX_SAME_UNIT_RATIO))


def match_moments(target_values: Floats, source_values: Floats) -> UnitConversion:
    """Return the conversion that gives the source's values the target's mean and standard deviation."""
    scale = float(target_values.std() / std) if (std := source_values.std()) and target_values.std() else 1.0
    return UnitConversion(scale, float(target_values.mean() - scale * source_values.mean()))


def _estimate_site_shift(log_ratios: Floats, shifts: Floats, is_testable: Bools) -> Floats:
    """Estimate, for each column, the standardized shift that this site may have without a change of unit."""
    # The largest shift is the suspected one, so it is replaced by 0. 0.675 is the median of |N(0, 1)|.
    median = np.quantile(np.r_[0, np.sort(shifts[is_testable])[:-1]], 0.5, method="lower") / 0.675
    typical = np.clip(median, MIN_SITE_SHIFT, MAX_SITE_SHIFT)
    # Columns that shift by less than any unit ratio show how much the site really differs, as a period does in its
    # economic indicators. Such a difference can also explain a small ratio.
    real_shifts = shifts[is_testable & (np.abs(log_ratios) < log(MAX_SAME_UNIT_RATIO))]
    real = np.sqrt(np.square(real_shifts).mean()) if len(real_shifts) else 0
    return np.where(np.abs(log_ratios) < log(MIN_FITTED_RATIO), max(typical, real), typical)


def _identify_conversion(reference: ScaleStatistics, site: ScaleStatistics, error: float) -> UnitMatch | None:
    """Find the conversion for one column's statistics. `error` is the standard error of the observed log ratio."""
    for conversion, celsius in ((TO_FAHRENHEIT, site), (TO_CELSIUS, reference)):
        residual = abs(site.mean * conversion.scale + conversion.offset - reference.mean)
        if (
            abs(celsius.mean) <= MAX_CELSIUS
            and residual <= min(MAX_RATIO_ERROR * error * abs(reference.mean), 2 * reference.std)
            and abs(np.log(site.std * conversion.scale / reference.std)) < log(MAX_SAME_UNIT_RATIO)
        ):
            return UnitMatch(conversion, "degrees Celsius and Fahrenheit", None)
    is_sign_opposite = reference.mean * site.mean < 0 and abs(site.mean) > site.std
    if is_sign_opposite or abs(np.log(reference.log_std / site.log_std)) > log(MAX_STD_RATIO):
        return None
    log_ratio = float(reference.log_mean - site.log_mean)
    (nearest_error, ratio), (second_error, _), *_ = sorted(
        (abs(abs(log_ratio) - log(ratio)) / error, ratio) for ratio in KNOWN_RATIOS
    )
    if nearest_error <= MAX_RATIO_ERROR:
        is_identified = (second_error**2 - nearest_error**2) / 2 > log(MIN_RATIO_ODDS)
        conversion = UnitConversion(ratio if log_ratio > 0 else 1 / ratio)
        return UnitMatch(conversion, KNOWN_RATIOS[ratio], None if is_identified else "mapping")
    is_large = abs(log_ratio) > log(MIN_FITTED_RATIO)
    return UnitMatch(UnitConversion(float(np.exp(log_ratio))), None, "mapping") if is_large else None
