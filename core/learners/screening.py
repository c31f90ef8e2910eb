"""Univariate feature screening. Where few columns are informative, random splits would seldom fall on them."""

import numpy as np
from scipy.special import chdtrc

from core import hyperparameters as hp
from core.utils.arrays import Bools, Floats, Ints
from core.utils.jit import kernel

EDGE_SAMPLE_ROWS, MAX_BINS = 128, 8


def screen_columns(Z: Floats, y: Ints) -> Bools:
    """Flag the informative columns, by Pearson's chi-square test on their bins with Benjamini-Hochberg control."""
    rows = np.random.default_rng(0).permutation(len(y))[: hp.MAX_SCORED_ROWS]
    edges = _find_bin_edges(Z[rows[:EDGE_SAMPLE_ROWS]], int(np.clip(len(rows) ** 0.5 / 3, 2, MAX_BINS)))
    class_sizes = np.bincount(y[rows])
    class_sizes = class_sizes[class_sizes > 0]
    totals, squares = _count_bins(np.require(Z, np.float32, ["C", "W"]), rows[np.argsort(y[rows])], class_sizes, edges)
    statistic = len(rows) * ((squares / totals.clip(1)).sum(axis=0) - 1)
    freedom = (np.count_nonzero(totals, axis=0) - 1) * (len(class_sizes) - 1)
    p_values = np.where(freedom > 0, chdtrc(freedom, statistic.clip(0)), 1)
    ranked = np.sort(p_values)
    passed = ranked <= hp.SCREENING_FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / len(ranked)
    informative = p_values <= ranked[passed].max(initial=-1)
    return informative | (np.count_nonzero(~informative) * len(rows) < hp.SCREENING_MIN_CELLS)


def count_repeats(informative: Bools) -> int:
    """Return how often to list each informative column. It is 1 unless they are a minority."""
    return max(1, hp.INFORMATIVE_SPLIT_ODDS * int((~informative).sum()) // max(int(informative.sum()), 1))


def repeat_informative_columns(columns: Ints, informative: Bools) -> Ints:
    """Repeat the informative ones among `columns`, so that trees try them more often."""
    return np.repeat(columns, np.where(informative[columns], count_repeats(informative[columns]), 1))


def _find_bin_edges(Z: Floats, bin_count: int) -> Floats:
    """Return (bin_count - 1, columns) quantiles. One at a column's maximum moves below it, so that it still splits."""
    ordered, present_counts = np.sort(Z, axis=0), np.count_nonzero(~np.isnan(Z), axis=0)
    edges = np.take_along_axis(ordered, np.arange(1, bin_count)[:, None] * present_counts // bin_count, axis=0)
    return np.where(edges == np.fmax.reduce(Z), np.nextafter(edges, -np.inf), edges).astype(np.float32, order="C")


@kernel
def _count_bins(Z: Floats, rows_by_class: Ints, class_sizes: Ints, edges: Floats) -> tuple[Floats, Floats]:
    """Count each bin's rows, and sum over classes their squared count over the class's size.

    Both results are (bins, columns). The first bin holds the missing values.
    """
    bin_count, column_count, start = len(edges) + 2, Z.shape[1], 0
    totals, squares = np.zeros((bin_count, column_count)), np.zeros((bin_count, column_count))
    for size in class_sizes:
        tail_counts = np.zeros((bin_count + 1, column_count), np.int32)
        tail_counts[0] = size
        for row in rows_by_class[start : start + size]:
            for column in range(column_count):
                tail_counts[1, column] += Z[row, column] == Z[row, column]
            for edge in range(len(edges)):
                for column in range(column_count):
                    tail_counts[edge + 2, column] += Z[row, column] > edges[edge, column]
        for bin_index in range(bin_count):
            for column in range(column_count):
                count = tail_counts[bin_index, column] - tail_counts[bin_index + 1, column]
                totals[bin_index, column] += count
                squares[bin_index, column] += count * count / size
        start += size
    return totals, squares
