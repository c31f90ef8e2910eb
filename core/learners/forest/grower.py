"""Growth of a forest of randomized trees on weighted rows.

Each node draws candidate splits, selects the best one and partitions its rows.
"""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from core.learners.forest.data import (
    TrainingTable,
    build_training_table,
    find_class_runs,
    get_label,
    get_row,
    pack_entries,
)
from core.learners.forest.rng import draw_words, to_uniform
from core.learners.forest.simd import LANE_COUNT
from core.learners.forest.splitting import SplitCandidates, SplitStatistics, draw_candidates, select_best_candidate
from core.model.forest import Forest, average_forests
from core.model.forest_kernels import goes_right
from core.utils.arrays import Bools, Floats, Ints
from core.utils.jit import inlined, inner_kernel, kernel
from core.utils.threads import map_threads

MAX_BATCH_VALUES = 2**24  # bounds the node arrays that one kernel call allocates
MAX_SPLITS_PER_ROW = 2  # most nodes are small, and small nodes gain nothing from many candidates


@dataclass(frozen=True, kw_only=True)
class TreeParams:
    """The hyperparameters of a randomized tree."""

    candidate_factor: float = 1.0  # multiplies the default number of splits that a node tries, sqrt(columns)
    max_depth: int = 128
    min_split_rows: int = 2
    max_leaves: int | None = None
    rows_per_tree: int | None = None  # the expected sample size; None uses all rows


class TreeLimits(NamedTuple):
    """`TreeParams` resolved for one table, in a type that kernels accept."""

    splits_per_node: int
    max_depth: int
    min_split_rows: int
    max_leaves: int


class Nodes(NamedTuple):
    """The node arrays of a `Forest` under construction."""

    feature: Ints
    threshold: Floats
    left: Ints
    missing_right: Bools
    category_bits: Ints
    value: Floats


class Workspace(NamedTuple):
    """Buffers that all trees of one kernel call reuse."""

    entries: Ints  # (2, rows): a double buffer, indexed by the parity of the depth
    run_bounds: Ints
    stack: Ints  # pending right children: node offset, end of its entries, depth, leaf budget
    split_nodes: Ints  # the node offset of each split, in creation order
    node_weights: Floats
    rng_state: Ints


def grow_forest(
    X: Floats,
    y: Ints,
    *,
    n_classes: int,
    n_trees: int,
    seed: int,
    weights: Floats | None = None,
    categorical: Bools | None = None,
    columns: Ints | None = None,
    tree_params: TreeParams = TreeParams(),
    threads: int = 1,
) -> Forest:
    """Grow a classification forest. The result depends on `seed` and not on `threads`.

    `X` is read as float32. Only `columns` are split on, and a column that is listed twice is tried twice as often.
    """
    X = np.require(X, np.float32, ["C", "W"])
    weights = np.ones(len(y)) if weights is None else weights
    row_indices = np.flatnonzero(weights > 0)
    row_count, class_order = len(row_indices), row_indices[np.argsort(y[row_indices], kind="stable")]
    entries = pack_entries(class_order, y)
    inclusion = compute_inclusion_probabilities(weights, tree_params.rows_per_tree)
    columns = np.arange(X.shape[1]) if columns is None else columns
    max_leaves = min(row_count, tree_params.max_leaves or row_count)
    categorical = np.zeros(X.shape[1], bool) if categorical is None else np.array(categorical)
    sampled_weights = weights / np.maximum(inclusion, 1e-30) / weights[row_indices].mean()
    table = build_training_table(X, entries, sampled_weights, categorical, columns)
    splits_per_node = ceil(tree_params.candidate_factor * _compute_default_split_count(table, row_count))
    limits = TreeLimits(splits_per_node, tree_params.max_depth, tree_params.min_split_rows, max_leaves)
    arguments = table, entries, inclusion[class_order].astype(np.float32), n_classes, limits

    def grow_batch(seeds: Ints) -> Forest:
        roots, nodes = _grow_trees(*arguments, seeds)
        return Forest(X.shape[1], roots, np.ones(len(seeds)), *nodes)

    seeds = np.random.SeedSequence(seed).generate_state(n_trees, np.uint64)
    batch_count = min(n_trees, max(threads, ceil(n_trees * 2 * max_leaves * (n_classes + 6) / MAX_BATCH_VALUES)))
    return average_forests(map_threads(grow_batch, np.array_split(seeds, batch_count), threads), np.ones(batch_count))


def compute_inclusion_probabilities(weights: Floats, sample_size: int | None) -> Floats:
    """Return each row's probability of being in a sample of `sample_size`: proportional to its weight, capped at 1."""
    if sample_size is None or sample_size >= np.count_nonzero(weights):
        return np.ones(len(weights))
    scale = sample_size / weights.sum()
    for _ in range(4):  # redistribute the excess of the capped rows to the other rows
        is_capped = weights * scale >= 1
        scale = (sample_size - is_capped.sum()) / weights[~is_capped].sum()
    return np.minimum(weights * scale, 1)


def _compute_default_split_count(table: TrainingTable, row_count: int) -> float:
    """Return the square root of the number of columns in which two rows can differ.

    In a sparse table, those are the columns in which either row is nonzero. In a dense table, repeated columns add
    to the count, so that the other columns are not tried less often.
    """
    if nonzero_count := len(table.sparse_index.values):
        return sqrt(max(1, 2 * nonzero_count / row_count))
    distinct_count = np.count_nonzero(np.bincount(table.columns))
    return sqrt(distinct_count) * (len(table.columns) / distinct_count)


@inlined
def _partition_entries(
    table: TrainingTable, entries: Ints, column: int, threshold: float, missing_right: bool, bits: int, out: Ints
) -> tuple[int, int]:
    """Write the left entries from the start of `out` and the right entries from its end.

    Return the number of left entries and the number of missing values.
    """
    low, high, missing_count, one = np.uint64(0), np.uint64(len(entries) - 1), 0, np.uint64(1)
    for start in range(0, len(entries), 64):
        # Do all loads of a block before its stores: a load can stall on a store whose address is not yet known.
        block, sides = entries[start : start + 64], np.uint64(0)
        if bits or table.has_missing[column]:
            for index in range(len(block)):
                x = table.X[get_row(block[index]), column]
                sides |= np.uint64(goes_right(x, threshold, missing_right, bits)) << np.uint64(index)
                missing_count += x != x
        else:
            for index in range(len(block)):
                sides |= np.uint64(table.X[get_row(block[index]), column] > threshold) << np.uint64(index)
        for entry in block:
            out[low] = out[high] = entry
            low, high, sides = low + one - (sides & one), high - (sides & one), sides >> one
    return np.int64(low), missing_count  # type: ignore[return-value]


@inlined
def _write_leaf(table: TrainingTable, entries: Ints, nodes: Nodes, node: np.uint64) -> float:
    """Make `node` a leaf with the weight of each class as its value, and return the total weight."""
    nodes.feature[node], nodes.threshold[node], nodes.left[node] = 0, np.inf, node
    nodes.missing_right[node], nodes.category_bits[node] = False, 0
    for label in range(nodes.value.shape[1]):
        nodes.value[node, label] = 0
    total_weight, class_weight, previous_label = 0.0, 0.0, get_label(entries[0])
    for entry in entries:
        weight = np.float64(table.weights[get_row(entry)])
        total_weight += weight
        class_weight = weight + (class_weight if get_label(entry) == previous_label else 0.0)
        nodes.value[node, get_label(entry)], previous_label = class_weight, get_label(entry)
    return total_weight


@inlined
def _normalize_values(nodes: Nodes, root: int, split_count: int, workspace: Workspace) -> None:
    """Convert the class weights of the leaves to class fractions for every node, bottom-up."""
    value, node_weights = nodes.value[root:], workspace.node_weights
    for split in range(split_count - 1, -1, -1):
        node, left = np.uint64(workspace.split_nodes[np.uint64(split)]), np.uint64(2 * split + 1)
        right = left + np.uint64(1)
        left_weight, right_weight = node_weights[left], node_weights[right]
        node_weights[node] = left_weight + right_weight
        for label in range(value.shape[1]):
            left_value, right_value = value[left, label], value[right, label]
            value[node, label] = left_value + right_value
            value[left, label], value[right, label] = left_value / left_weight, right_value / right_weight
    for label in range(value.shape[1]):
        value[0, label] /= node_weights[0]


@inner_kernel
def _grow_tree(
    table: TrainingTable,
    row_count: int,
    limits: TreeLimits,
    nodes: Nodes,
    root: int,
    workspace: Workspace,
    candidates: SplitCandidates,
    statistics: SplitStatistics,
) -> int:
    """Grow one tree depth-first on the first `row_count` entries of `workspace`, and return its number of nodes."""
    stack, stack_size, split_count, rng_state = workspace.stack, np.uint64(0), 0, workspace.rng_state
    node_offset, start, end, depth, leaf_budget = 0, 0, row_count, 0, limits.max_leaves
    while True:
        node, entries, row_count = np.uint64(root + node_offset), workspace.entries[depth & 1, start:end], end - start
        is_impure = get_label(entries[0]) != get_label(entries[np.uint64(row_count - 1)])
        if is_impure & (depth < limits.max_depth) & (row_count >= limits.min_split_rows) & (leaf_budget > 1):
            run_bounds = workspace.run_bounds[: find_class_runs(entries, workspace.run_bounds) + 1]
            max_splits = min(limits.splits_per_node, MAX_SPLITS_PER_ROW * row_count - 3)
            candidate_count = draw_candidates(table, entries, run_bounds, max_splits, rng_state, candidates)
            best = np.uint64(
                select_best_candidate(table, entries, run_bounds, candidates, candidate_count, rng_state, statistics)
            )
            column, threshold = candidates.column[best], candidates.threshold[best]
            missing_right, bits = candidates.missing_right[best] != 0, candidates.category_bits[best]
            left_count, missing_count = _partition_entries(
                table, entries, column, threshold, missing_right, bits, workspace.entries[~depth & 1, start:end]
            )
            if candidate_count and 0 < left_count < row_count:
                left_offset = 2 * split_count + 1
                nodes.feature[node], nodes.threshold[node], nodes.left[node] = column, threshold, root + left_offset
                nodes.missing_right[node] = missing_right if missing_count else 2 * left_count < row_count
                nodes.category_bits[node] = bits
                left_budget = min(max(leaf_budget * left_count // row_count, 1), leaf_budget - 1)
                workspace.split_nodes[np.uint64(split_count)] = node_offset
                right = stack[stack_size]
                right[0], right[1], right[2], right[3] = left_offset + 1, end, depth + 1, leaf_budget - left_budget
                node_offset, end, depth, leaf_budget = left_offset, start + left_count, depth + 1, left_budget
                stack_size, split_count = stack_size + np.uint64(1), split_count + 1
                continue
        workspace.node_weights[np.uint64(node_offset)] = _write_leaf(table, entries, nodes, node)
        if not stack_size:
            _normalize_values(nodes, root, split_count, workspace)
            return 2 * split_count + 1
        stack_size -= np.uint64(1)
        right = stack[stack_size]
        node_offset, start, end, depth, leaf_budget = right[0], end, right[1], right[2], right[3]


@kernel
def _grow_trees(
    table: TrainingTable, entries: Ints, inclusion: Floats, n_classes: int, limits: TreeLimits, seeds: Ints
) -> tuple[Ints, tuple[Ints, Floats, Ints, Bools, Ints, Floats]]:
    """Grow one tree per seed, and return the roots and the arrays of `Nodes`.

    `entries` is sorted by label. A tree samples entry i with probability `inclusion[i]`.
    """
    capacity, row_count = len(seeds) * (2 * limits.max_leaves - 1), len(entries)
    roots = np.empty(len(seeds), np.int32)
    feature, left = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    threshold, value = np.empty(capacity, np.float64), np.empty((capacity, n_classes), np.float32)
    missing_right, category_bits = np.empty(capacity, np.bool_), np.empty(capacity, np.uint32)
    nodes = Nodes(feature, threshold, left, missing_right, category_bits, value)

    max_candidates = 2 * limits.splits_per_node + LANE_COUNT
    candidates = SplitCandidates(
        column=np.zeros(max_candidates, np.uint64),
        threshold=np.zeros(max_candidates, np.float32),
        missing_right=np.zeros(max_candidates, np.uint32),
        category_bits=np.zeros(max_candidates, np.uint32),
    )
    statistics = SplitStatistics(
        side_weights=np.zeros((n_classes, max_candidates), np.float32),
        class_weights=np.empty(n_classes, np.float32),
        node_row_weights=np.zeros(len(table.X) if len(table.sparse_index.values) else 0, np.float32),
        purity=np.empty(max_candidates, np.float32),
    )
    workspace = Workspace(
        entries=np.empty((2, row_count), np.uint64),
        run_bounds=np.empty(n_classes + 1, np.int64),
        stack=np.empty((limits.max_depth + 1, 4), np.int64),
        split_nodes=np.empty(limits.max_leaves, np.int32),
        node_weights=np.empty(2 * limits.max_leaves, np.float32),
        rng_state=np.empty(1, np.uint64),
    )
    node_count = 0
    for tree in range(len(seeds)):
        workspace.rng_state[0], sample_size = seeds[tree], 0
        for index in range(row_count):
            workspace.entries[0, np.uint64(sample_size)] = entries[index]
            sample_size += inclusion[index] >= 1 or to_uniform(draw_words(workspace.rng_state)[0]) < inclusion[index]
        roots[tree] = node_count
        node_count += _grow_tree(
            table, max(sample_size, 1), limits, nodes, node_count, workspace, candidates, statistics
        )
    return roots, (
        feature[:node_count],
        threshold[:node_count],
        left[:node_count],
        missing_right[:node_count],
        category_bits[:node_count],
        value[:node_count],
    )
