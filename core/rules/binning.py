"""Discretizes each column into a few bins at the model's split points, so that a condition is a set of bins."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from core.model.model import Model
from core.rules.clauses import Clause, find_roundest_date, find_roundest_number
from core.utils.arrays import Floats, Ints

BINS = 32
MISSING_BIN = BINS - 1
MAX_THRESHOLDS = BINS - 2


@dataclass(frozen=True, eq=False)
class Axis:
    """A binned column. A numeric bin ends at its threshold. Each listed category has a bin, and others share one."""

    column: int
    categorical: bool
    thresholds: Floats

    def assign_bins(self, values: Floats) -> Ints:
        bins = np.searchsorted(self.thresholds, values)
        if self.categorical:
            bins[np.append(self.thresholds, np.nan)[bins] != values] = len(self.thresholds)
        bins[np.isnan(values)] = MISSING_BIN
        return bins

    def make_clause(self, mask: int) -> Clause:
        """Return the clause that is true in the bins whose bits are set in `mask`."""
        or_missing, last = bool(mask >> MISSING_BIN), len(self.thresholds)
        inside = [index for index in range(last + 1) if mask >> index & 1]
        if not inside:
            return Clause(self.column, "is missing")
        if len(inside) > last:
            return Clause(self.column, "is present")
        if self.categorical:
            negated = last in inside
            codes = tuple(int(self.thresholds[index]) for index in range(last) if (index in inside) != negated)
            return Clause(self.column, "not in" if negated else "in", codes=codes, or_missing=or_missing)
        if inside[0] == 0:
            return Clause(self.column, "<=", float(self.thresholds[inside[-1]]), or_missing=or_missing)
        return Clause(self.column, ">", float(self.thresholds[inside[0] - 1]), or_missing=or_missing)


def make_axes(model: Model, columns: Ints, X: Floats, observed: Floats) -> list[Axis]:
    """Bin `columns`, with thresholds spaced evenly over the rows `X` and rounded between `observed` values."""
    axes = []
    for column, splits in zip(columns.tolist(), get_splits_by_column(model, columns), strict=True):
        kind, values = model.schema.columns[column].kind, _sort_present(X[:, column])
        if kind == "categorical":
            codes, counts = np.unique(values[values >= 0], return_counts=True)
            thresholds = np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_THRESHOLDS]])
        else:
            thresholds = _round_thresholds(
                splits, values, np.unique(_sort_present(observed[:, column])), kind == "date"
            )
        axes.append(Axis(column, kind == "categorical", thresholds))
    return axes


def get_splits_by_column(model: Model, columns: Ints) -> list[Floats]:
    """Return, for each of `columns`, the values at which the model's scores change."""
    split_columns, values = map(
        np.concatenate, zip(*(component.get_split_points() for component in model.components), strict=True)
    )
    selected = np.flatnonzero(np.isin(split_columns, columns) & np.isfinite(values))
    selected = selected[np.argsort(split_columns[selected].astype(np.min_scalar_type(model.n_features)), kind="stable")]
    starts, ends = (np.searchsorted(split_columns[selected], columns, side) for side in ("left", "right"))
    return [values[selected[start:end]] for start, end in zip(starts, ends, strict=True)]


def _round_thresholds(splits: Floats, values: Floats, observed: Floats, is_date: bool) -> Floats:
    """Select the roundest of `splits` in each quantile bin of `values`."""
    above = np.unique(np.searchsorted(observed, np.sort(splits), "right"))
    above = above[(above > 0) & (above < len(observed))]
    quantiles = np.arange(len(above))
    if len(above) > MAX_THRESHOLDS:
        quantiles = np.searchsorted(values, observed[above]) * MAX_THRESHOLDS // (len(values) + 1)
    thresholds = []
    find_roundest = find_roundest_date if is_date else find_roundest_number
    lows, highs = observed[above - 1].tolist(), observed[above].tolist()
    for start, end in pairwise([*np.unique(quantiles, return_index=True)[1].tolist(), len(above)]):
        threshold = find_roundest(lows[start], highs[end - 1])
        nearest = bisect_right(highs, threshold, start, end)
        thresholds.append(threshold if lows[nearest] <= threshold else find_roundest(lows[nearest], highs[nearest]))
    return np.array(thresholds, float)


def _sort_present(values: Floats) -> Floats:
    return np.sort(values[~np.isnan(values)])
