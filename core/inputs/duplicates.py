"""Finds rows that occur in two tables, and distinguishes them from independent rows that are equal by chance."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from core.problem import Source, TransferProblem
from core.report_warning import ReportWarning
from core.utils.arrays import Bools, Floats, Ints

FALSE_POSITIVE_RATE = 1e-3
SHIFT_ALLOWANCE = 2  # another site's rows may concentrate where the known ones are dense
MAX_COPIES = 4
RAREST_CELL_COUNT = 3
MAX_CHANCE_DUPLICATE_FRACTION = 0.02
BLOCK_COLUMNS = 8
BLOCK_CELLS = 2**15


def find_duplicate_rows(X: Floats, y: np.ndarray, known: Ints, search_count: int = 1) -> Bools:
    """Flag the rows that are among the `known` fingerprints, where chance cannot explain it.

    Either far more rows match than chance allows, or a row is too rare to match by chance. `known` has a fingerprint
    for each row, including duplicates. `search_count` is the number of calls that share `FALSE_POSITIVE_RATE`.
    """
    fingerprints, rate = compute_row_fingerprints(X, y), FALSE_POSITIVE_RATE / search_count
    counts = pd.Series(known).value_counts(sort=False)
    matches = counts.reindex(fingerprints, fill_value=0).to_numpy()
    if not matches.any():
        return matches > 0
    # Good-Turing: a new row equals a singleton about as often as rows occur twice.
    match_probability = min(1.0, SHIFT_ALLOWANCE * 2 * ((counts == 2).sum() + 1) / len(known))
    singleton_count = len(np.unique(fingerprints[matches == 1]))
    is_copied = singleton_count > 0 and bdtrc(singleton_count - 1, len(fingerprints), match_probability) < rate
    is_duplicate = is_copied & (matches > 0) & (matches <= MAX_COPIES)
    if is_duplicate.sum() < np.count_nonzero(matches):
        has_duplicates = counts[counts > 1].sum() > MAX_CHANCE_DUPLICATE_FRACTION * len(known)
        is_duplicate |= (matches > 0) & _find_rare_rows(X, y, np.log(len(known) * len(y) / rate), has_duplicates)
    return is_duplicate


def _find_rare_rows(X: Floats, y: np.ndarray, min_information: float, has_duplicates: bool) -> Bools:
    """Flag the rows whose information, in nats, reaches `min_information`.

    As in Fellegi-Sunter record linkage, the cells' information adds up as if the columns were independent. Where
    duplicates suggest that they are not, only a row's rarest cells count.
    """
    cells = _compute_information(y)[:, None]
    for start in range(0, X.shape[1], BLOCK_COLUMNS):
        cells = np.column_stack([cells, *map(_compute_information, X[:, start : start + BLOCK_COLUMNS].T)])
        cells = np.sort(cells)[:, -RAREST_CELL_COUNT:] if has_duplicates else cells.sum(axis=1, keepdims=True)
        if cells.sum(axis=1).min() >= min_information:
            break
    return cells.sum(axis=1) >= min_information


def _compute_information(values: np.ndarray) -> Floats:
    """Compute the negative log probability that a new row has each row's value, by Good-Turing for singletons."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    singleton_frequency = min(1.0, (2 * (counts == 2).sum() + 1) / max(1, (counts == 1).sum()))
    return np.log(len(values) / np.where(counts == 1, singleton_frequency, counts))[codes]


def remove_target_duplicates(problem: TransferProblem) -> tuple[tuple[Source, ...], list[ReportWarning]]:
    """Remove the sources' copies of labeled target rows, which would leak held-out labels into the folds."""
    target, sources, warnings = problem.target, [], []
    for source in problem.sources:
        shared = source.column_indices >= 0
        copies = np.zeros(len(source.y), bool)
        if shared.any():
            X, known = target.X[:, shared], compute_row_fingerprints(source.X, source.y, source.column_indices[shared])
            is_duplicate = find_duplicate_rows(X, target.y, known, len(problem.sources))
            copies = np.isin(known, compute_row_fingerprints(X[is_duplicate], target.y[is_duplicate]))
        if copies.any():
            message = (
                f"{source.name} repeats labeled target rows: {copies.sum():,} of its {len(copies):,} rows. "
                "They were removed from it, so that validation is unbiased."
            )
            warnings.append(ReportWarning(code="repeated_rows", message=message, sources=[source.name]))
        if not copies.all():
            sources.append(source.take(~copies) if copies.any() else source)
    return tuple(sources), warnings


def compute_row_fingerprints(X: Floats, y: np.ndarray, columns: Ints | slice = slice(None)) -> Ints:
    """Hash each labeled row to 64 bits. Models store the result, so it must never change. It is not cryptographic."""
    column_count = X[:0, columns].shape[1]
    salts = _mix_bits(np.arange(1, column_count + 1, dtype=np.uint64))
    sums = np.empty(len(X), np.uint64)
    step = 1 + BLOCK_CELLS // column_count
    for start in range(0, len(X), step):
        cells = X[start : start + step, columns] + 0.0  # turns -0.0 into 0.0
        cells[np.isnan(cells)] = np.inf  # NaN has many bit patterns, and no input is infinite
        sums[start : start + step] = _mix_bits(cells.view(np.uint64) ^ salts).sum(axis=1)
    return _mix_bits(sums + ((y + 0.0).view(np.uint64) if y.dtype == np.float64 else y.astype(np.uint64)))


def _mix_bits(words: np.ndarray) -> np.ndarray:
    """Apply the finalizer of SplitMix64."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)
