"""The training data in the layout that the forest kernels read.

An entry is one uint64 with a class label in its high half and a row index in its low half. The rows of a node are a
slice of entries. The slice stays sorted by label, ascending or descending, so each class is one contiguous run.
"""

from typing import NamedTuple

import numpy as np

from core.utils.arrays import Bools, Floats, Ints
from core.utils.jit import inlined, kernel

LABEL_SHIFT = np.uint64(32)
MAX_SPARSE_DENSITY = 0.15  # a table with a lower fraction of nonzero cells gets a `SparseIndex`


class SparseIndex(NamedTuple):
    """The nonzero cells of a sparse table, by column (CSC) and by row (CSR). All arrays are empty for a dense table."""

    column_starts: Ints  # offsets into `entries` and `values`
    entries: Ints
    values: Floats
    row_starts: Ints  # offsets into `columns`
    columns: Ints


class TrainingTable(NamedTuple):
    """The features, row weights and column properties that all trees of a forest share."""

    X: Floats
    weights: Floats
    categorical: Bools
    has_missing: Bools
    columns: Ints  # the columns that may be split on, with repeats
    sparse_index: SparseIndex


def pack_entries(row_indices: Ints, y: Ints) -> Ints:
    """Pack each of `row_indices` with its label into an entry."""
    return y[row_indices].astype(np.uint64) << LABEL_SHIFT | row_indices.astype(np.uint64)


@inlined
def get_row(entry: np.uint64) -> np.uint32:
    return np.uint32(entry)


@inlined
def get_label(entry: np.uint64) -> np.uint64:
    return entry >> LABEL_SHIFT


@inlined
def find_class_runs(entries: Ints, run_bounds: Ints) -> int:
    """Fill `run_bounds` and return the number of runs. Run r is `entries[run_bounds[r] : run_bounds[r + 1]]`."""
    run_count, index, last_label = 1, np.uint64(0), get_label(entries[np.uint64(len(entries) - 1)])
    while get_label(entries[index]) != last_label:
        label, remaining = get_label(entries[index]), np.uint64(len(entries)) - index
        while remaining > 1:  # binary search for the last entry of the run
            half = remaining >> np.uint64(1)
            index += half * np.uint64(get_label(entries[index + half]) == label)
            remaining -= half
        index += np.uint64(1)
        run_bounds[np.uint64(run_count)] = index
        run_count += 1
    run_bounds[0], run_bounds[np.uint64(run_count)] = 0, len(entries)
    return run_count


def build_training_table(X: Floats, entries: Ints, weights: Floats, categorical: Bools, columns: Ints) -> TrainingTable:
    """Scan the rows in `entries` for missing values, and index their nonzero cells if the table is sparse."""
    has_missing, nonzero_counts = _scan_columns(X, entries)
    repeats = np.bincount(columns, minlength=X.shape[1])
    is_sparse = bool(nonzero_counts @ repeats < MAX_SPARSE_DENSITY * len(entries) * len(columns))
    index = SparseIndex(*_index_nonzeros(X, entries, nonzero_counts, repeats, is_sparse))
    return TrainingTable(X, weights.astype(np.float32), categorical, has_missing, columns.astype(np.uint32), index)


@kernel
def _scan_columns(X: Floats, entries: Ints) -> tuple[Bools, Ints]:
    """Return, for each column, whether it has a missing value and its number of nonzero values."""
    has_missing, nonzero_counts = np.zeros(X.shape[1], np.int32), np.zeros(X.shape[1], np.int32)
    for entry in entries:
        row = X[get_row(entry)]
        for column in range(len(row)):
            has_missing[column] |= row[column] != row[column]
            nonzero_counts[column] += row[column] != 0
    return has_missing != 0, nonzero_counts


@kernel
def _index_nonzeros(
    X: Floats, entries: Ints, nonzero_counts: Ints, repeats: Ints, is_sparse: bool
) -> tuple[Ints, Ints, Floats, Ints, Ints]:
    """Build the arrays of a `SparseIndex`.

    A row lists a column `repeats[column]` times, and a column lists its rows in the order of `entries`.
    """
    column_start_count, row_start_count = (X.shape[1] + 1, len(X) + 1) if is_sparse else (0, 0)
    column_starts, row_starts = np.zeros(column_start_count, np.uint64), np.zeros(row_start_count, np.int64)
    csc_size = csr_size = 0
    for column in range(column_start_count - 1):
        csc_size += nonzero_counts[column] * (repeats[column] > 0)
        csr_size += nonzero_counts[column] * repeats[column]
        column_starts[column + 1] = csc_size
    csc_entries, csc_values = np.empty(csc_size, np.uint64), np.empty(csc_size, np.float32)
    csr_columns = np.empty(csr_size, np.uint32)
    if is_sparse:
        column_ends = column_starts.copy()
        for entry in entries:
            row = X[get_row(entry)]
            for column in range(len(row)):
                if row[column] != 0 and repeats[column]:
                    csc_entries[column_ends[column]], csc_values[column_ends[column]] = entry, row[column]
                    column_ends[column] += np.uint64(1)
                    row_starts[get_row(entry) + 1] += repeats[column]
        row_starts = np.cumsum(row_starts)
        row_ends = row_starts.copy()
        for column in range(column_start_count - 1):
            for entry in csc_entries[column_starts[column] : column_starts[column + 1]]:
                for _ in range(repeats[column]):
                    csr_columns[row_ends[get_row(entry)]] = column
                    row_ends[get_row(entry)] += 1
    return column_starts, csc_entries, csc_values, row_starts, csr_columns
