"""The scale on which learners see a numeric outcome: in common units, in logs if skewed, clipped and standardized."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from core import hyperparameters as hp
from core.utils.arrays import Floats


@dataclass(frozen=True)
class OutcomeScale:
    """A standardized outcome is (link(y) - `center`) / `std`. The link is log(y + `log_offset`), or the identity."""

    log_offset: float | None
    center: float
    std: float

    @classmethod
    def fit(cls, domains: Sequence[Floats]) -> Self:
        """Fit to each domain's outcomes. Logs are used if they halve a strong skew within domains."""
        clipped, log_offset = [clip_outliers(y) for y in domains], None
        if min(y.min() for y in domains) >= 0 and (skew := _compute_skew(clipped)) > hp.LOG_SKEW_THRESHOLD:
            offset = hp.LOG_OFFSET_FRACTION * float(np.concatenate(clipped).mean())
            log_offset = offset if abs(_compute_skew([np.log(y + offset) for y in clipped])) < skew / 2 else None
        linked = np.concatenate([clip_outliers(cls(log_offset, 0, 1).apply_link(y)) for y in domains])
        return cls(log_offset, float(linked.mean()), float(linked.std()) or abs(float(linked.mean())) or 1.0)

    def apply_link(self, y: Floats) -> Floats:
        return y if self.log_offset is None else np.log(y + self.log_offset)

    def standardize(self, y: Floats) -> Floats:
        """Standardize one domain's outcomes, with its gross outliers clipped."""
        return (clip_outliers(self.apply_link(y)) - self.center) / self.std

    def unstandardize(self, scores: Floats) -> Floats:
        """Return scores on the link's scale."""
        return self.center + self.std * scores.astype(np.float64)


def convert_units(sources: Sequence[Floats], target: Floats) -> list[Floats]:
    """Rescale each source whose outcomes differ from the target's by a large factor in both size and deviation.

    The median source is the reference if the target has too few outcomes to tell.
    """
    sizes = np.array([_compute_log_sizes(y) for y in (*sources, target)])
    if np.isnan(sizes).all():
        return list(sources)
    reference = np.nanquantile(sizes, 0.5, axis=0, method="lower") if np.isnan(sizes[-1, 0]) else sizes[-1]
    converted = []
    for y, (size_ratio, std_ratio) in zip(sources, reference - sizes, strict=False):
        is_other_unit = size_ratio * std_ratio > 0 and min(abs(size_ratio), abs(std_ratio)) > np.log(hp.UNIT_RATIO)
        converted.append(y * np.exp(min(size_ratio, std_ratio, key=abs)) if is_other_unit else y)
    return converted


def clip_outliers(y: Floats) -> Floats:
    """Winsorize gross outliers. The limits enclose most distinct values and most rows, however many are equal."""
    values = np.unique(y)
    if len(values) < hp.MIN_STATISTIC_ROWS:
        return y
    tail_count = max(1, int(hp.OUTLIER_TAIL * len(values)))
    low = min(values[tail_count], np.quantile(y, hp.OUTLIER_TAIL, method="higher"))
    high = max(values[-1 - tail_count], np.quantile(y, 1 - hp.OUTLIER_TAIL, method="lower"))
    return y.clip(2 * low - high, 2 * high - low)


def _compute_log_sizes(y: Floats) -> Floats:
    """Return the logs of the root mean square and of the standard deviation, or NaN for too few distinct values."""
    y = clip_outliers(y)
    if len(np.unique(y)) < hp.MIN_STATISTIC_ROWS:
        return np.full(2, np.nan)
    return np.log([np.sqrt(np.square(y).mean()), y.std()])


def _compute_skew(domains: Sequence[Floats]) -> float:
    standardized = [(y - y.mean()) / y.std() for y in domains if y.std() > 0]
    return float(np.mean(np.concatenate(standardized) ** 3)) if standardized else 0.0
