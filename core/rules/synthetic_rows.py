"""Generates synthetic rows that resemble the known ones. With the model's predictions they select rules.

They are never counted as evidence.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from core.columns import MAX_MAGNITUDE
from core.model.model import Model
from core.rules.binning import get_splits_by_column
from core.rules.clauses import DATE_LIMITS
from core.rules.known_rows import STRATA, RowSamples, assign_strata, has_same_scale
from core.utils.arrays import Bools, Floats, Ints
from core.utils.statistics import compute_moments

BLOCK_CELLS = 2**16
SAMPLE_ROWS = 256
BALANCED_TARGET_ROWS = 300  # with this many target rows, half of the synthetic rows start from source rows
FULL_NOISE_ROWS = 30  # with more target rows, the noise is scaled down
MAX_SWAP_FRACTION = 0.4  # of a row's values, replaced by those of each of two donor rows
SAME_CLASS_PROBABILITY = 0.6  # that a donor has the row's class
DRIFT, JITTER = 0.6, 0.35  # in differences between rows, and in standard deviations
REDRAWN_FRACTION = 0.6


@dataclass(frozen=True)
class DonorRows:
    """Real rows, sorted by class."""

    X: Floats
    labels: Ints
    sizes: Ints

    @classmethod
    def from_rows(cls, X: Floats, labels: Ints, classes: int) -> Self:
        order = np.argsort(labels, kind="stable")
        return cls(X[order], labels[order], np.bincount(labels, minlength=classes))

    def draw(self, classes: Ints, same_class: float, rng: np.random.Generator) -> Ints:
        """Draw a row for each of `classes`: of that class with probability `same_class`, and otherwise any row."""
        in_class = (self.sizes[classes] > 0) & (rng.random(len(classes)) < same_class)
        ends = np.cumsum(self.sizes)[classes]
        return rng.integers(np.where(in_class, ends - self.sizes[classes], 0), np.where(in_class, ends, len(self.X)))


@dataclass(frozen=True)
class ColumnStatistics:
    """Column statistics. `mode` is a value that over a third of the rows share, such as a count's 0, or NaN."""

    low: Floats
    high: Floats
    std: Floats
    mode: Floats
    is_integer: Bools

    @classmethod
    def from_rows(cls, X: Floats, categorical: Bools) -> Self:
        low, high, median = np.fmin.reduce(X), np.fmax.reduce(X), np.sort(X, axis=0)[len(X) // 2]
        mode = np.where(3 * (low == X).sum(axis=0) > len(X), low, median)
        mode[3 * (mode == X).sum(axis=0) <= len(X)] = np.nan
        std = np.nan_to_num(compute_moments(X)[1]) * ~categorical
        return cls(low, high, std, mode, np.fmax.reduce(np.abs(np.rint(X) - X)) == 0)


def generate_perturbed_rows(model: Model, rows: RowSamples, count: int, rng: np.random.Generator) -> Floats:
    """Generate `count` rows. Each copies a real row, takes some values from donor rows, and gets noise."""
    numeric, n_strata = ~model.schema.categorical, len(model.classes) or STRATA
    if len(rows.target):
        donor_rows = DonorRows.from_rows(rows.target, assign_strata(model.predict(rows.target)), n_strata)
    else:
        donor_rows = DonorRows.from_rows(rows.source, rows.source_labels, n_strata)
    starts, classes, probabilities = donor_rows.X, donor_rows.labels, np.full(len(donor_rows.X), 1 / len(donor_rows.X))
    if len(rows.target) and len(rows.source):
        source_rows, source_probabilities = _convert_source_rows(rows, donor_rows, numeric, rng)
        fraction = BALANCED_TARGET_ROWS / (BALANCED_TARGET_ROWS + len(donor_rows.X)) * (1 - rows.absent.mean())
        starts, classes = np.vstack([starts, source_rows]), np.concatenate([classes, rows.source_labels])
        probabilities = np.concatenate([(1 - fraction) * probabilities, fraction * source_probabilities])
    drawn = rng.choice(len(starts), count, p=probabilities)
    statistics = ColumnStatistics.from_rows(starts[drawn[: 2 * SAMPLE_ROWS]], ~numeric)
    noise_scale = min(1.0, (FULL_NOISE_ROWS / len(donor_rows.X)) ** 0.25) if len(rows.target) else 1.0
    X, step = starts[drawn], max(1, BLOCK_CELLS // len(numeric))
    for start in range(0, count, step):
        _perturb_rows(
            X[start : start + step], classes[drawn[start : start + step]], donor_rows, statistics, noise_scale, rng
        )
    if not len(rows.target):
        _redraw_missing(X, donor_rows.X, rng)
    return X


def _perturb_rows(
    X: Floats,
    classes: Ints,
    donor_rows: DonorRows,
    statistics: ColumnStatistics,
    noise_scale: float,
    rng: np.random.Generator,
) -> None:
    def draw_bytes() -> Ints:
        return np.frombuffer(rng.bytes(X.size), np.int8).reshape(X.shape)

    swapped = (256 * MAX_SWAP_FRACTION * noise_scale * rng.random((len(X), 1)) - 128).astype(np.int8)
    for _ in range(2):
        X[:] = np.where(draw_bytes() < swapped, donor_rows.X[donor_rows.draw(classes, SAME_CLASS_PROBABILITY, rng)], X)

    # The difference of two rows of one class moves correlated columns together.
    donor_indices = rng.integers(len(donor_rows.X), size=len(X))
    shift = donor_rows.X[donor_indices] - donor_rows.X[donor_rows.draw(donor_rows.labels[donor_indices], 0.9, rng)]
    shift *= rng.normal(0, DRIFT * noise_scale, (len(X), 1))
    shift[np.isnan(shift)] = 0
    shift += draw_bytes() * (JITTER * noise_scale / 74 * statistics.std)  # 74 is a byte's standard deviation
    shifted = np.minimum(np.maximum(X + shift, statistics.low), statistics.high)
    shifted = np.where(statistics.is_integer, np.rint(shifted), shifted)
    X[:] = np.where((statistics.std > 0) & (statistics.mode != X), shifted, X)


def _redraw_missing(X: Floats, real: Floats, rng: np.random.Generator) -> None:
    """Redraw the missing values of some rows, since an unseen domain may record other columns than the sources."""
    rows = np.flatnonzero(rng.random(len(X)) < REDRAWN_FRACTION)
    missing_probability = np.maximum(rng.uniform(-0.3, 0.6, len(rows)), 0)
    missing = np.isnan(real)
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        values = X[rows, column]
        values = np.where(np.isnan(values), rng.choice(real[~missing[:, column], column], len(rows)), values)
        X[rows, column] = np.where(rng.random(len(rows)) < missing_probability, np.nan, values)


def _convert_source_rows(
    rows: RowSamples, donor_rows: DonorRows, numeric: Bools, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Give source rows the target's scale and missing values.

    The returned sampling probabilities give the average of the source's and the target's class priors.
    """
    labels, source_rows = rows.source_labels, rows.source
    sizes = np.bincount(labels, minlength=len(donor_rows.sizes))
    probabilities = ((donor_rows.sizes + 1) / (donor_rows.sizes + 1).sum() + sizes / len(labels))[labels] / sizes[
        labels
    ]
    if not has_same_scale(source_rows, donor_rows.X):
        mean, std = np.nan_to_num(
            compute_moments(
                source_rows[rng.choice(len(source_rows), SAMPLE_ROWS, p=probabilities / probabilities.sum())]
            )
        )
        target_mean, target_std = np.nan_to_num(
            compute_moments(donor_rows.X[rng.permutation(len(donor_rows.X))[:SAMPLE_ROWS]])
        )
        scale = np.divide(target_std, std, out=np.ones(len(std)), where=std > 0)
        source_rows = np.where(numeric, (source_rows - mean) * scale + target_mean, source_rows)
    donors = donor_rows.X[donor_rows.draw(labels, SAME_CLASS_PROBABILITY, rng)]
    return np.where(np.isnan(source_rows) | np.isnan(donors), donors, source_rows), probabilities / probabilities.sum()


def generate_rows_from_splits(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Generate `count` rows from the model's split points, which are distributed roughly like its training rows."""
    X = np.zeros((count, model.n_features))
    for index, splits in enumerate(get_splits_by_column(model, np.arange(X.shape[1]))):
        if categories := model.schema.columns[index].categories:
            probabilities = 1 / np.arange(1, len(categories) + 1)  # categories are sorted by frequency
            X[:, index] = rng.choice(len(categories), count, p=probabilities / probabilities.sum())
        elif len(splits):
            limits = DATE_LIMITS if model.schema.columns[index].kind == "date" else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
            X[:, index] = _draw_midpoints(np.sort(splits).clip(*limits), count, rng).clip(*limits)
    return X


def _draw_midpoints(splits: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw `count` midpoints of the intervals between the sorted `splits`."""
    margin = (splits[-1] - splits[0] or abs(splits[0]) or 1) / len(splits)
    ends = np.concatenate([[splits[0] - margin], splits, [splits[-1] + margin]])
    return rng.choice((ends[:-1] + ends[1:]) / 2, count)
