"""Detects target leakage: columns that contain the label, and so will be unknown at prediction time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammaln

from core.columns import Schema, format_value
from core.problem import Source
from core.utils.arrays import Bools, Floats, Ints

SAMPLE_ROWS = 96  # of the first table, and as many of the sources
TESTED_ROWS = 1000
SIGNIFICANCE = 0.01
MIN_TIE_COUNT = 4
MIN_TIED_FRACTION = 0.1  # with fewer, a column has too many values to be read as the label
SCREEN_ERROR_RATE = 0.15
MAX_COPY_ERROR_RATIO = 0.02  # relative to the errors of the majority class
MAX_LEAK_ERROR_RATIO = 0.05
MIN_ROWS_PER_VALUE = 5
FALSE_POSITIVE_RATE = 1e-3
MIN_NUMERIC_ROWS = 10
SCREEN_CORRELATION = 0.99
LEAK_CORRELATION = 0.999
COPY_CORRELATION = 1 - 1e-6


class Leak(NamedTuple):
    """A leaking column. A copy is the label in other codes or units; any other leak may be a very good predictor."""

    column: int
    is_copy: bool


def find_leaks(tables: Sequence[Source], classes: Sequence[str], schema: Schema) -> list[Leak]:
    """Find the leaking columns. The first table is in the model's columns, and `classes` is empty in regression.

    A column with other values than the label's is not a copy if it alone predicts the label, since it may be the cause.
    """
    y = np.concatenate([table.y for table in tables])
    leaks = _find_candidate_leaks(tables, y, not classes, schema.named)
    copies = [leak.column for leak in leaks if leak.is_copy]
    if not copies or _other_columns_predict(tables, y, not classes, copies):
        return leaks
    return [
        Leak(
            index,
            is_copy
            and _has_label_values(_concatenate_column(tables, index), schema.columns[index].categories, y, classes),
        )
        for index, is_copy in leaks
    ]


def _find_candidate_leaks(tables: Sequence[Source], y: np.ndarray, is_regression: bool, has_names: bool) -> list[Leak]:
    """Screen the columns on a sample, and test the remaining ones on all rows."""
    X, sample_y = _draw_sample(tables, y, is_regression, SAMPLE_ROWS)
    if is_regression:
        candidates = np.flatnonzero(np.abs(_compute_rank_correlations(X, sample_y)) > SCREEN_CORRELATION)
        return [
            leak
            for index in candidates.tolist()
            for leak in _find_numeric_leak(index, _concatenate_column(tables, index), y, has_names)
        ]
    leaks = {}
    column_count, first_table = X.shape[1], tables[0]
    sampled_count = min(SAMPLE_ROWS, len(first_table.y))
    missing = np.isnan(X[:sampled_count])
    partly_missing = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    for index in partly_missing[
        _find_class_consistent_ties(missing[:, partly_missing], sample_y[:sampled_count])
    ].tolist():
        if _compute_error_ratio(np.isnan(first_table.X[:, index]), first_table.y, column_count) <= MAX_LEAK_ERROR_RATIO:
            leaks[index] = False
    for index in np.flatnonzero(_find_class_consistent_ties(X, sample_y)).tolist():
        values = _concatenate_column(tables, index)
        is_present = ~np.isnan(values)
        if (errors := _compute_error_ratio(values[is_present], y[is_present], column_count)) <= MAX_LEAK_ERROR_RATIO:
            leaks[index] = (
                max(errors, _compute_error_ratio(y[is_present], values[is_present], column_count))
                <= MAX_COPY_ERROR_RATIO
            )
    return [Leak(*leak) for leak in sorted(leaks.items())]


def _other_columns_predict(tables: Sequence[Source], y: np.ndarray, is_regression: bool, copies: Sequence[int]) -> bool:
    """Test each other column across the classes, or quartiles: Kruskal-Wallis with Bonferroni's correction."""
    X, y = _draw_sample(tables, y, is_regression, TESTED_ROWS)
    ranks = pd.DataFrame(np.delete(X, copies, axis=1)).rank()
    groups = ranks.groupby(np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y) if is_regression else y)
    statistic = (groups.count() * (groups.mean() - ranks.mean()) ** 2).sum() / ranks.var()
    return bool((chdtrc(groups.ngroups - 1, statistic.to_numpy()) * ranks.shape[1] < SIGNIFICANCE).any())


def _has_label_values(values: Floats, categories: Sequence[str], y: np.ndarray, classes: Sequence[str]) -> bool:
    is_present = ~np.isnan(values)
    if not classes:
        return np.array_equal(values[is_present], y[is_present])
    return set(categories or map(format_value, np.unique(values[is_present]).tolist())) <= set(classes)


def _draw_sample(tables: Sequence[Source], y: np.ndarray, is_regression: bool, size: int) -> tuple[Floats, np.ndarray]:
    """Draw rows, the first table's first. Rare classes are drawn as often as common ones (Efraimidis-Spirakis)."""
    keys = np.random.default_rng(0).exponential(size=len(y)) * (1 if is_regression else np.bincount(y)[y])
    edges = np.cumsum([0, *(len(table.y) for table in tables)])
    parts = np.split(np.arange(len(y)), edges[1:2])
    rows = np.sort(np.concatenate([part[np.argsort(keys[part])[:size]] for part in parts]))
    by_table = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    blocks = [
        np.where(table.column_indices >= 0, table.X[table_rows - start][:, table.column_indices], np.nan)
        for table, table_rows, start in zip(tables, by_table, edges, strict=False)
    ]
    return np.vstack(blocks), y[rows]


def _concatenate_column(tables: Sequence[Source], index: int) -> Floats:
    return np.concatenate(
        [
            table.X[:, table.column_indices[index]]
            if table.column_indices[index] >= 0
            else np.full(len(table.y), np.nan)
            for table in tables
        ]
    )


def _find_class_consistent_ties(X: np.ndarray, y: Ints) -> Bools:
    order = np.argsort(X, axis=0)
    values, labels = np.take_along_axis(X, order, axis=0), y[order]
    ties = values[1:] == values[:-1]
    counts = ties.sum(axis=0)
    disagreements = (ties & (labels[1:] != labels[:-1])).sum(axis=0)
    return (counts >= max(MIN_TIE_COUNT, MIN_TIED_FRACTION * len(y))) & (disagreements <= SCREEN_ERROR_RATE * counts)


def _compute_error_ratio(values: np.ndarray, y: np.ndarray, column_count: int) -> float:
    """Compute the errors of the best rule from value to class (OneR), divided by those of the majority class.

    The result is 1 if the rows are so few that one of `column_count` columns could fit them by chance.
    """
    codes, classes = pd.factorize(values)[0], pd.factorize(y)[0]
    sizes, distinct_count = np.bincount(classes), codes.max() + 1
    log_arrangements = gammaln(len(y) + 1) - gammaln(sizes + 1).sum()
    log_rules = (distinct_count - 1) * np.log(len(sizes))
    if distinct_count * MIN_ROWS_PER_VALUE > max(len(y), MIN_ROWS_PER_VALUE * len(sizes)):
        return 1.0
    if log_arrangements - log_rules < np.log(column_count / FALSE_POSITIVE_RATE):
        return 1.0
    pairs, counts = np.unique(codes * len(sizes) + classes, return_counts=True)
    correct_counts = np.zeros(distinct_count, int)
    np.maximum.at(correct_counts, pairs // len(sizes), counts)
    return float((len(y) - correct_counts.sum()) / (len(y) - sizes.max()))


def _compute_rank_correlations(X: Floats, y: Floats) -> Floats:
    """Compute each column's Spearman correlation with `y`, over its nonmissing rows."""
    outcomes = np.where(np.isnan(X), np.nan, y[:, None])
    return _compute_correlations(pd.DataFrame(X).rank().to_numpy(), pd.DataFrame(outcomes).rank().to_numpy())


def _compute_correlations(X: Floats, Y: Floats) -> Floats:
    """Compute the Pearson correlation of corresponding columns, which are missing in the same cells."""
    rows = np.maximum((~np.isnan(X)).sum(axis=0), 1)
    X, Y = (np.nan_to_num(values - np.nansum(values, axis=0) / rows) for values in (X, Y))
    scale = np.linalg.norm(X, axis=0) * np.linalg.norm(Y, axis=0)
    return np.divide((X * Y).sum(axis=0), scale, out=np.zeros(len(scale)), where=scale > 0)


def _find_numeric_leak(index: int, values: Floats, y: Floats, has_names: bool) -> Iterator[Leak]:
    is_present = ~np.isnan(values)
    column, y = values[is_present, None], y[is_present]
    if len(y) >= MIN_NUMERIC_ROWS and abs(_compute_rank_correlations(column, y)[0]) > LEAK_CORRELATION:
        # An array without noise is more likely a simulation than an export that contains its label twice.
        is_rescaled = has_names and abs(_compute_correlations(column, y[:, None])[0]) > COPY_CORRELATION
        yield Leak(index, bool(is_rescaled or np.array_equal(column[:, 0], y)))
