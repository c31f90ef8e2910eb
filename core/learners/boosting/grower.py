"""Growth of trees on binned columns, each fitted to the gradients of the loss by a Newton step.

A histogram has one row for each bin of each sampled column: the sum of hessians, then the sum of each output's
gradients. Bin 0 contains the missing values.
"""

from typing import NamedTuple

import numpy as np

from core.learners.forest.rng import draw_words, to_index, to_uniform
from core.learners.losses import BINARY, SQUARED_ERROR
from core.utils.arrays import Bools, Floats, Ints
from core.utils.jit import inlined, inner_kernel, kernel

LEAF_THRESHOLD = 255  # no bin is greater
MIN_ROW_HESSIAN = 1e-4


class GrowthParams(NamedTuple):
    """The hyperparameters of a binned tree."""

    loss: int
    max_depth: int
    learning_rate: float  # 0 leaves the scores unchanged, which gives a random forest
    l2: float
    min_leaf_hessian: float
    columns_per_tree: int
    threshold_stride: int  # the step between the thresholds that a node tries, from a random offset


class BinnedRows(NamedTuple):
    """Binned rows. The first `len(y)` rows of `bins` are training rows, and the rest are only scored."""

    bins: Ints
    n_bins: Ints
    y: Floats
    weights: Floats
    inclusion: Floats  # each row's probability of being sampled for a tree


class BinnedNodes(NamedTuple):
    """The node arrays of binned trees. A threshold is the last bin that goes left."""

    feature: Ints
    threshold: Ints
    left: Ints
    missing_right: Bools
    value: Floats


class Workspace(NamedTuple):
    """Buffers that all trees of one kernel call reuse."""

    rows: Ints
    right_rows: Ints
    gradients: Floats
    columns: Ints
    column_starts: Ints  # the offset of each sampled column's bins in a histogram
    histograms: Floats  # one for each node on the stack
    stack: Ints  # pending nodes: node index, start and end of its rows, depth
    sums: Floats
    rng_state: Ints


@inlined
def _sample_gradients(data: BinnedRows, scores: Floats, loss: int, workspace: Workspace) -> int:
    """Sample the tree's rows, compute their hessians and negative gradients, and return the row count."""
    row_count = 0
    for row in range(len(data.y)):
        workspace.rows[np.uint64(row_count)] = row
        row_count += to_uniform(draw_words(workspace.rng_state)[0]) < data.inclusion[row]
    for row in workspace.rows[: max(row_count, 1)]:
        out, weight, y = workspace.gradients[row], data.weights[row], data.y[row]
        if loss == SQUARED_ERROR:
            out[0], out[1] = weight, weight * (y - scores[row, 0])
        elif loss == BINARY:
            p = np.float32(1) / (np.float32(1) + np.exp(-scores[row, 0]))
            out[0], out[1] = weight * (p * (1 - p) + MIN_ROW_HESSIAN), weight * (y - p)
        else:
            max_score, total, squares = scores[row, 0], np.float32(0), np.float32(0)
            for label in range(scores.shape[1]):
                max_score = max(max_score, scores[row, label])
            for label in range(scores.shape[1]):
                out[label + 1] = np.exp(scores[row, label] - max_score)
                total += out[label + 1]
            for label in range(scores.shape[1]):
                p = out[label + 1] / total
                out[label + 1], squares = weight * ((label == y) - p), squares + p * p
            out[0] = weight * (1 - squares + MIN_ROW_HESSIAN)  # the trace bounds the hessian for all classes
    return max(row_count, 1)


@inlined
def _sample_columns(n_bins: Ints, column_count: int, workspace: Workspace) -> None:
    """Move a random sample of columns to the front of `workspace.columns`, by a partial Fisher-Yates shuffle."""
    columns = workspace.columns
    for index in range(column_count):
        swap_index = index + to_index(draw_words(workspace.rng_state)[0], len(columns) - index)
        columns[index], columns[swap_index] = columns[swap_index], columns[index]
        workspace.column_starts[index + 1] = workspace.column_starts[index] + n_bins[columns[index]]


@inner_kernel
def _build_histogram(
    bins: Ints, rows: Ints, gradients: Floats, columns: Ints, column_starts: Ints, histogram: Floats
) -> None:
    width = np.uint64(gradients.shape[1])
    for index in range(column_starts[len(columns)] * width):
        histogram[index] = 0
    if width == 2:
        for row in rows:
            row_bins, hessian, gradient = bins[row], gradients[row, 0], gradients[row, 1]
            for index in range(len(columns)):
                offset = np.uint64(2) * (column_starts[index] + row_bins[columns[index]])
                histogram[offset] += hessian
                histogram[offset + np.uint64(1)] += gradient
        return
    for row in rows:
        row_bins, values = bins[row], gradients[row]
        for index in range(len(columns)):
            offset = width * (column_starts[index] + row_bins[columns[index]])
            for output in range(width):
                histogram[offset + np.uint64(output)] += values[output]


@inlined
def _find_best_split(
    histogram: Floats, width: int, total: Floats, params: GrowthParams, workspace: Workspace
) -> tuple[int, int, int]:
    """Return the best split as (index in `workspace.columns`, last left bin, side of the missing values).

    The index is -1 if no split has a gain. The side is 0 for left, 1 for right and -1 if no value is missing.
    """
    left, l2, min_hessian = workspace.sums[1], np.float32(params.l2), np.float32(params.min_leaf_hessian)
    best_gain, best = np.float32(1e-10), (-1, 0, 0)
    for output in range(1, width):
        best_gain += np.float32(1.00001) * total[output] * total[output] / (total[0] + l2)
    for column_index in range(params.columns_per_tree):
        start, end = workspace.column_starts[column_index], workspace.column_starts[column_index + 1]
        column_histogram = histogram[start * np.uint64(width) : end * np.uint64(width)]
        has_missing, n_bins = column_histogram[0] > total[0] * np.float32(1e-5), len(column_histogram) // width
        stride = min(params.threshold_stride, max(1, (n_bins - 2) // 4))
        first_bin = 1 + to_index(draw_words(workspace.rng_state)[0], stride)
        for missing_right in range(1 + has_missing):
            for output in range(width):
                left[output] = 0 if missing_right else column_histogram[output]
            next_bin = first_bin
            for last_bin in range(1, n_bins - 1 + missing_right):
                for output in range(width):
                    left[output] += column_histogram[np.uint64(last_bin * width + output)]
                if last_bin < next_bin and last_bin < n_bins - 1:
                    continue
                next_bin += stride
                left_squares, right_squares = np.float32(0), np.float32(0)
                for output in range(1, width):
                    right = total[output] - left[output]
                    left_squares += left[output] * left[output]
                    right_squares += right * right
                gain = left_squares / (left[0] + l2) + right_squares / (total[0] - left[0] + l2)
                if (gain > best_gain) & (left[0] >= min_hessian) & (total[0] - left[0] >= min_hessian):
                    best_gain, best = gain, (column_index, last_bin, missing_right if has_missing else -1)
    return best


@inlined
def _goes_right(bin_index: int, threshold: int, missing_right: bool) -> bool:
    return (bin_index > threshold) | ((bin_index == 0) & missing_right)


@inlined
def _partition_rows(bins: Ints, rows: Ints, right_rows: Ints, column: int, threshold: int, missing_right: bool) -> int:
    """Partition `rows` in place and return the left count. The partition is stable, so memory reads stay sequential."""
    left_count, right_count = np.uint64(0), np.uint64(0)
    for row in rows:
        is_right = np.uint64(_goes_right(bins[row, np.uint64(column)], threshold, missing_right))
        rows[left_count] = right_rows[right_count] = row
        left_count, right_count = left_count + np.uint64(1) - is_right, right_count + is_right
    for index in range(right_count):
        rows[left_count + np.uint64(index)] = right_rows[index]
    return np.int64(left_count)  # type: ignore[return-value]


@inner_kernel
def _grow_tree(
    data: BinnedRows, row_count: int, params: GrowthParams, nodes: BinnedNodes, root: int, workspace: Workspace
) -> int:
    """Grow one tree depth-first, and return the index after its last node.

    Only the smaller child's histogram is built from rows. The larger child's is the parent's minus the smaller's.
    """
    gradients, total, column_starts = workspace.gradients, workspace.sums[0], workspace.column_starts
    width, columns = gradients.shape[1], workspace.columns[: params.columns_per_tree]
    _build_histogram(data.bins, workspace.rows[:row_count], gradients, columns, column_starts, workspace.histograms[0])
    stack, node_count, top = workspace.stack, root + 1, 0
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = root, 0, row_count, 0
    while top >= 0:
        node, start, end, depth = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        rows, histogram = workspace.rows[start:end], workspace.histograms[top]
        for output in range(width):
            output_sum = np.float32(0)
            if depth == params.max_depth:
                for row in rows:
                    output_sum += workspace.gradients[row, output]
            else:
                for bin_index in range(workspace.column_starts[1]):
                    output_sum += histogram[np.int64(bin_index) * width + output]
            total[output] = output_sum
        for output in range(1, width):
            nodes.value[node, output - 1] = total[output] / (total[0] + params.l2)
        nodes.feature[node], nodes.threshold[node], nodes.left[node], nodes.missing_right[node] = (
            0,
            LEAF_THRESHOLD,
            node,
            False,
        )

        column_index, threshold, missing_side, left_count = -1, 0, 0, 0
        if depth < params.max_depth and total[0] >= 2 * params.min_leaf_hessian and len(rows) > 1:
            if width == 2:  # pass a literal, so that this case compiles to a specialized loop
                column_index, threshold, missing_side = _find_best_split(histogram, 2, total, params, workspace)
            else:
                column_index, threshold, missing_side = _find_best_split(histogram, width, total, params, workspace)
        if column_index >= 0:
            left_count = _partition_rows(
                data.bins, rows, workspace.right_rows, columns[column_index], threshold, missing_side == 1
            )
        if not 0 < left_count < len(rows):
            top -= 1
            continue

        left_is_smaller = 2 * left_count < len(rows)
        nodes.feature[node], nodes.threshold[node], nodes.left[node] = columns[column_index], threshold, node_count
        nodes.missing_right[node] = left_is_smaller if missing_side < 0 else missing_side == 1
        left_frame, right_frame = stack[top + left_is_smaller], stack[top + 1 - left_is_smaller]
        left_frame[0], left_frame[1], left_frame[2], left_frame[3] = node_count, start, start + left_count, depth + 1
        right_frame[0], right_frame[1], right_frame[2], right_frame[3] = (
            node_count + 1,
            start + left_count,
            end,
            depth + 1,
        )
        top, node_count = top + 1, node_count + 2
        if depth + 1 < params.max_depth:
            smaller_rows, smaller_histogram = (
                rows[:left_count] if left_is_smaller else rows[left_count:],
                workspace.histograms[top],
            )
            _build_histogram(
                data.bins, smaller_rows, workspace.gradients, columns, workspace.column_starts, smaller_histogram
            )
            for index in range(workspace.column_starts[len(columns)] * np.uint64(width)):
                histogram[index] -= smaller_histogram[index]
    return node_count


@inner_kernel
def _add_tree_scores(
    bins: Ints, nodes: BinnedNodes, root: int, params: GrowthParams, row_nodes: Ints, scores: Floats
) -> None:
    """Add one tree's output to `scores`. A block of rows descends level by level, so that their loads overlap."""
    for start in range(0, len(bins), len(row_nodes)):
        block, block_scores = bins[start : start + len(row_nodes)], scores[start:]
        for row in range(len(block)):
            row_nodes[row] = root
        for _ in range(params.max_depth):
            for row in range(len(block)):
                node = row_nodes[row]
                bin_index = block[row, nodes.feature[node]]
                row_nodes[row] = nodes.left[node] + _goes_right(
                    bin_index, nodes.threshold[node], nodes.missing_right[node]
                )
        for output in range(scores.shape[1]):
            for row in range(len(block)):
                block_scores[row, output] += np.float32(params.learning_rate) * nodes.value[row_nodes[row], output]


@kernel
def grow_binned_trees(
    data: BinnedRows, scores: Floats, params: GrowthParams, n_trees: int, seed: np.uint64
) -> tuple[Ints, tuple[Ints, Ints, Ints, Bools, Floats]]:
    """Grow `n_trees` trees, adding each to `scores` in place. Return the roots and the arrays of `BinnedNodes`."""
    row_count, width = len(data.y), scores.shape[1] + 1
    capacity = n_trees * 2 * min(row_count, 1 << params.max_depth)
    feature, left = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    threshold, missing_right = np.empty(capacity, np.uint8), np.empty(capacity, np.bool_)
    value = np.empty((capacity, width - 1), np.float32)
    nodes = BinnedNodes(feature, threshold, left, missing_right, value)
    max_bins = 0
    for bin_count in data.n_bins:
        max_bins = max(max_bins, np.int64(bin_count))  # type: ignore[assignment]
    workspace = Workspace(
        rows=np.zeros(row_count, np.uint32),
        right_rows=np.empty(row_count, np.uint32),
        gradients=np.empty((row_count, width), np.float32),
        columns=np.empty(data.bins.shape[1], np.uint32),
        column_starts=np.zeros(params.columns_per_tree + 1, np.uint64),
        histograms=np.empty((params.max_depth + 1, params.columns_per_tree * max_bins * width), np.float32),
        stack=np.empty((params.max_depth + 1, 4), np.int64),
        sums=np.empty((2, width), np.float32),
        rng_state=np.empty(1, np.uint64),
    )
    workspace.rng_state[0] = seed
    for column in range(len(workspace.columns)):
        workspace.columns[column] = column
    roots, row_nodes, node_count = np.empty(n_trees, np.int32), np.empty(256, np.uint32), 0
    for tree in range(n_trees):
        roots[tree] = node_count
        _sample_columns(data.n_bins, params.columns_per_tree, workspace)
        node_count = _grow_tree(
            data, _sample_gradients(data, scores, params.loss, workspace), params, nodes, node_count, workspace
        )
        if params.learning_rate:
            _add_tree_scores(data.bins, nodes, roots[tree], params, row_nodes, scores)
    return roots, (
        feature[:node_count],
        threshold[:node_count],
        left[:node_count],
        missing_right[:node_count],
        value[:node_count],
    )
