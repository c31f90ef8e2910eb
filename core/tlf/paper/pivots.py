"""Steps 1 to 3 of TLF: group leaves by label distribution, compute centroids, and pair similar groups as pivots."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt, log

import numpy as np
from scipy.spatial.distance import cdist

from core.problem import LabeledData
from core.utils.arrays import Floats, Ints
from core.utils.jit import kernel

MAX_PIVOTS = 400
MAX_PAIRS = 2_000_000
MAX_COMPARED_FRACTIONS = 100_000_000  # pairs times classes


@dataclass(frozen=True)
class LeafGroups:
    """The leaves of a forest, grouped by identical label distribution."""

    row_leaves: Ints  # (trees, rows): the leaf of each row, numbered across all trees
    leaf_groups: Ints  # (leaves,): the group of each leaf
    distributions: Floats  # (groups, classes)
    sizes: Ints  # (groups,): the row count, summed over trees


def group_leaves(leaf_nodes: Ints, y: Ints, n_classes: int) -> LeafGroups:
    """Group leaves by label distribution (step 1). `leaf_nodes` is the (rows, trees) output of `Forest.apply`."""
    has_rows = np.bincount(leaf_nodes.ravel()) > 0
    row_leaves = (np.cumsum(has_rows, dtype=np.int32) - 1)[leaf_nodes.T.copy()]
    leaf_class_indices = row_leaves.astype(np.int64) * n_classes + y
    counts = np.bincount(leaf_class_indices.ravel(), minlength=has_rows.sum() * n_classes).reshape(-1, n_classes)
    sizes = counts.sum(axis=1)
    distributions, leaf_groups = np.unique(counts / sizes[:, None], axis=0, return_inverse=True)
    return LeafGroups(row_leaves, leaf_groups, distributions, np.bincount(leaf_groups, sizes).astype(np.int64))


def compute_centroids(rows: LabeledData, groups: LeafGroups, group_indices: Ints, add_log_std: bool = True) -> Floats:
    """Return one centroid for each of `group_indices` (step 2): the mean of its leaves' centroids.

    A leaf's centroid is the mean of its rows plus, if `add_log_std`, the log of their standard deviation (Eq. 2).
    Categorical columns use the mode at both levels. Missing values are skipped; a group with only those gets NaN.
    """
    group_outputs = np.full(len(groups.distributions), -1)
    group_outputs[group_indices] = np.arange(len(group_indices))
    leaf_outputs = group_outputs[groups.leaf_groups]
    totals, counts = np.zeros((2, len(group_indices), rows.X.shape[1]))
    X = np.require(rows.X, np.float64, ["C", "W"])
    for row_leaves in groups.row_leaves:
        order = np.argsort(row_leaves, kind="stable")
        _accumulate_centroids(X, order, row_leaves, leaf_outputs, add_log_std, totals, counts)
    centroids = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)

    if rows.categorical.any():
        tree, row = np.nonzero(leaf_outputs[groups.row_leaves] >= 0)
        for column in np.flatnonzero(rows.categorical):
            leaf_modes = _compute_modes(groups.row_leaves[tree, row], rows.X[row, column], len(leaf_outputs))
            centroids[:, column] = _compute_modes(leaf_outputs, leaf_modes, len(group_indices))
    return centroids


def _compute_modes(group_ids: Ints, codes: Floats, group_count: int) -> Floats:
    """Return the most frequent code in each group, the lowest on a tie, or NaN for a group with no code."""
    is_present = codes >= 0
    code_count = int(codes.max(where=is_present, initial=0)) + 1
    pairs, counts = np.unique(
        group_ids[is_present].astype(np.int64) * code_count + codes[is_present].astype(int), return_counts=True
    )
    pairs = pairs[np.argsort(-counts, kind="stable")]
    present_groups, first_indices = np.unique(pairs // code_count, return_index=True)
    modes = np.full(group_count, np.nan)
    modes[present_groups] = pairs[first_indices] % code_count
    return modes


@kernel
def _accumulate_centroids(
    X: Floats, order: Ints, row_leaves: Ints, leaf_outputs: Ints, add_log_std: bool, totals: Floats, counts: Floats
) -> None:
    """Add the centroids of one tree's leaves to `totals` and `counts`, at the rows that `leaf_outputs` gives.

    Values are offsets from the first value of their leaf, so equal values have a variance of exactly 0.
    """
    width = X.shape[1]
    origin, value_counts, sums, squares = np.full(width, np.nan), np.zeros(width), np.zeros(width), np.zeros(width)
    for index, row in enumerate(order):
        output_index = leaf_outputs[row_leaves[row]]
        if output_index < 0:
            continue
        for column in range(width):
            x = X[row, column]
            origin[column] = origin[column] if value_counts[column] else x
            offset = x - origin[column] if x == x else 0.0
            value_counts[column] += x == x
            sums[column] += offset
            squares[column] += offset * offset
        if index + 1 < len(order) and row_leaves[order[index + 1]] == row_leaves[row]:
            continue
        for column in range(width):
            if value_counts[column]:
                mean_offset = sums[column] / value_counts[column]
                variance = squares[column] / value_counts[column] - mean_offset * mean_offset
                log_std = np.log(variance) / 2 if add_log_std and variance > 0 else 0.0
                totals[output_index, column] += origin[column] + mean_offset + log_std
                counts[output_index, column] += 1
            value_counts[column] = sums[column] = squares[column] = 0.0


@dataclass(frozen=True)
class Pivots:
    """Pairs of similar leaf groups, closest first. Pivot i is the labeled centroid i of `source` and of `target`."""

    source: LabeledData
    target: LabeledData
    source_row_pivots: Ints  # (source rows,): the closest pivot that contains the row in any tree, or -1

    def __len__(self) -> int:
        return len(self.source.y)


def compute_divergences(source: Floats, target: Floats) -> Floats:
    """Return the pairwise Jensen-Shannon divergences in bits, from 0 to 1."""
    # SciPy returns the square root of the divergence in nats, which is NaN if rounding makes the divergence negative.
    return np.nan_to_num(cdist(source, target, "jensenshannon")) ** 2 / log(2)


def pair_closest(divergence: Floats, threshold: float) -> tuple[Ints, Ints]:
    """Return the row and column indices of one-to-one pairs below `threshold`, chosen greedily, closest first."""
    rows, columns = np.nonzero(divergence < threshold)
    order = np.argsort(divergence[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    paired_columns = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in paired_columns:
            pairs[row] = column
            paired_columns.add(column)
    return np.array(list(pairs), np.intp), np.array(list(pairs.values()), np.intp)


def pair_all(divergence: Floats, threshold: float) -> tuple[Ints, Ints]:
    """Return the row and column indices of all pairs below `threshold`, closest first, up to `MAX_PIVOTS`."""
    rows, columns = np.nonzero(divergence < threshold)
    closest = np.argsort(divergence[rows, columns], kind="stable")[:MAX_PIVOTS]
    return rows[closest], columns[closest]


def find_pivots(
    source: LabeledData,
    source_leaf_nodes: Ints,
    target: LabeledData,
    target_leaf_nodes: Ints,
    *,
    n_classes: int,
    threshold: float = 0.1,
    add_log_std: bool = True,
    pair_groups: Callable[[Floats, float], tuple[Ints, Ints]] = pair_closest,
) -> Pivots:
    """Run steps 1 to 3 on the leaves that each domain's rows reach in that domain's forest (`Forest.apply`)."""
    source_groups = group_leaves(source_leaf_nodes, source.y, n_classes)
    target_groups = group_leaves(target_leaf_nodes, target.y, n_classes)
    source_candidates, target_candidates = _select_largest_groups(source_groups.sizes, target_groups.sizes, n_classes)
    source_indices, target_indices = pair_groups(
        compute_divergences(
            source_groups.distributions[source_candidates], target_groups.distributions[target_candidates]
        ),
        threshold,
    )

    def build_centroid_rows(rows: LabeledData, groups: LeafGroups, group_indices: Ints) -> LabeledData:
        labels = groups.distributions[group_indices].argmax(axis=1)
        distinct_groups, inverse = np.unique(group_indices, return_inverse=True)
        return LabeledData(
            compute_centroids(rows, groups, distinct_groups, add_log_std)[inverse], labels, rows.categorical
        )

    pivot_count = len(source_indices)
    group_pivots = np.full(len(source_groups.sizes), pivot_count, np.int32)
    np.minimum.at(group_pivots, source_candidates[source_indices], np.arange(pivot_count))
    row_pivots = group_pivots[source_groups.leaf_groups][source_groups.row_leaves].min(axis=0)
    return Pivots(
        build_centroid_rows(source, source_groups, source_candidates[source_indices]),
        build_centroid_rows(target, target_groups, target_candidates[target_indices]),
        np.where(row_pivots < pivot_count, row_pivots, -1),
    )


def _select_largest_groups(source_sizes: Ints, target_sizes: Ints, n_classes: int) -> tuple[Ints, Ints]:
    """Return the largest groups of each domain, few enough that comparing all pairs takes bounded time."""
    max_pairs = min(MAX_PAIRS, MAX_COMPARED_FRACTIONS // n_classes)
    smaller_count = min(len(source_sizes), len(target_sizes), MAX_PIVOTS, isqrt(max_pairs))
    limits = (
        (max_pairs // smaller_count, smaller_count)
        if len(source_sizes) > len(target_sizes)
        else (smaller_count, max_pairs // smaller_count)
    )
    return np.argsort(-source_sizes, kind="stable")[: limits[0]], np.argsort(-target_sizes, kind="stable")[: limits[1]]
