"""Compiled kernels that pack a forest, traverse its trees and attribute its scores.

Packing turns every kind of split into one comparison of unsigned integers. A row becomes one key for each pair of
column and encoding that the forest uses. A number's key preserves its order, and the key of NaN is the lowest or the
highest, according to the split's missing-value direction. A category's key is one bit, which the split's mask keeps or
clears.

A row traverses `LANES` trees in lockstep, without branches, so that their memory reads overlap.
"""

from typing import NamedTuple

import numpy as np

from core.utils.arrays import Bools, Floats, Ints
from core.utils.jit import inlined, inner_kernel, kernel

CATEGORY_WINDOW = 32


@inlined
def goes_right(x: float, threshold: float, missing_right: bool, category_bits: int) -> bool:
    """Return whether the value `x` goes to the right child of a split."""
    if category_bits:
        bit = np.uint32(np.int32((x if x == x else np.float32(-1)) - threshold))
        right = (bit < CATEGORY_WINDOW) & (category_bits >> (bit % CATEGORY_WINDOW) & 1 == 1)
    else:
        right = x > threshold
    return right | ((x != x) & missing_right)


LANES = 8  # trees that a row traverses at once
CATEGORY_ENCODING = 2  # encoding 0 sends NaN left, and 1 right; a categorical split uses this plus the code of bit 0
LINK, MASK = np.uint64(2), np.uint64(4)  # from a node's offset, which holds its threshold, to its other words
ALL_BITS = ~np.uint64(0)
TOP_BIT = np.uint64(1 << 63)
MISSING_BIT = np.uint64(1 << CATEGORY_WINDOW)
VOTE, NO_VOTE = np.uint64(32), np.uint64(1 << 51)  # the bit position of a pure leaf's class; the impure flag
HIGHEST_KEY = np.uint64(0xFFF0_0000_0000_0001)  # above that of infinity, and below every leaf's threshold


class PackedForest(NamedTuple):
    """A forest laid out for traversal.

    The words of siblings are interleaved, so a step adds 0 or 1 to the left child's offset and stays in one cache line.

    A link is two uint32: the index of the key to compare, and the left child's offset. A leaf's threshold is the
    bitwise complement of its row in the forest's values, with its class from bit `VOTE` up. `roots` and `weights` are
    padded to a multiple of `LANES`.
    """

    words: Ints
    key_specs: Ints  # (keys, 2): a column and its encoding
    roots: Ints
    weights: Floats
    masked: bool


@inlined
def _encode_number(x: float) -> np.uint64:
    bits = np.float64(x + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    return ~bits if bits & TOP_BIT else bits | TOP_BIT


@inlined
def _encode_value(x: float, encoding: int) -> np.uint64:
    if encoding < CATEGORY_ENCODING:
        return _encode_number(x) if x == x else HIGHEST_KEY * np.uint64(encoding)
    bit = x - (encoding - CATEGORY_ENCODING)
    return MISSING_BIT if x != x else np.uint64(1) << np.uint64(bit) if 0 <= bit < CATEGORY_WINDOW else np.uint64(0)


@inlined
def _get_encoding(threshold: float, missing_right: bool, category_bits: int) -> int:
    return CATEGORY_ENCODING + int(threshold) if category_bits else int(missing_right)


@inlined
def _get_offset(node: int, tree: int, masked: bool) -> int:
    """Return a node's offset in `words`. A root has no sibling, so each tree shifts the pairs by one."""
    slot = node + tree + 1
    return (slot >> 1) * (6 if masked else 4) + (slot & 1)


@inlined
def _get_node(offset: int, tree: int, masked: bool) -> int:
    """Return the node at `offset`. This is the inverse of `_get_offset`."""
    return np.int64(offset) // (6 if masked else 4) * 2 + (np.int64(offset) & 1) - tree - 1  # type: ignore[return-value]


@kernel
def _index_key_specs(
    n_features: int, feature: Ints, threshold: Floats, missing_right: Bools, bits: Ints
) -> tuple[Ints, Ints]:
    """Return the distinct (column, encoding) pairs that the nodes use, and each node's index among them."""
    column_starts = np.full(n_features + 1, CATEGORY_ENCODING)
    for node in range(len(feature)):
        if bits[node]:
            column_starts[feature[node] + 1] = max(
                column_starts[feature[node] + 1], _get_encoding(threshold[node], False, bits[node]) + 1
            )
    for column in range(n_features):
        column_starts[column + 1] += column_starts[column]
    node_keys, index = np.empty(len(feature), np.uint32), np.zeros(column_starts[-1], np.uint32)
    for node in range(len(feature)):
        node_keys[node] = column_starts[feature[node]] + _get_encoding(threshold[node], missing_right[node], bits[node])
        index[node_keys[node]] = 1
    key_specs, count = np.empty((index.sum(), 2), np.uint32), 0
    for column in range(n_features):
        for entry in range(column_starts[column], column_starts[column + 1]):
            if index[entry]:
                index[entry], key_specs[count, 0], key_specs[count, 1] = count, column, entry - column_starts[column]
                count += 1
    for node in range(len(feature)):
        node_keys[node] = index[node_keys[node]]
    return key_specs, node_keys


@kernel
def pack_forest(
    n_features: int,
    roots: Ints,
    weights: Floats,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    missing_right: Bools,
    category_bits: Ints,
    value: Floats,
) -> tuple[Ints, Ints, Ints, Floats, bool]:
    """Return the fields of a `PackedForest`."""
    key_specs, key_index = _index_key_specs(n_features, feature, threshold, missing_right, category_bits)
    masked, tree_count, n_classes = bool(category_bits.any()), len(roots), value.shape[1]
    words = np.empty(_get_offset(len(left) - 1, tree_count - 1, masked) + 6, np.uint64)
    links = words.view(np.uint32)
    first_pure = np.full(n_classes, -1)  # pure leaves of one class share a row of values, which stays cached
    root_offsets, padded_weights = (
        np.empty(-(-tree_count // LANES) * LANES, np.uint64),
        np.zeros(-(-tree_count // LANES) * LANES),
    )
    offset = 0
    for tree in range(tree_count):
        root_offsets[tree], padded_weights[tree] = _get_offset(roots[tree], tree, masked), weights[tree]
        for node in range(roots[tree], roots[tree + 1] if tree + 1 < tree_count else len(left)):
            offset, bits = _get_offset(node, tree, masked), np.uint64(category_bits[node])
            link = 2 * (offset + np.int64(LINK))
            links[link], links[link + 1] = key_index[node], _get_offset(left[node], tree, masked)
            if masked:
                words[offset + np.int64(MASK)] = (
                    bits | MISSING_BIT * np.uint64(missing_right[node]) if bits else ALL_BITS
                )
            if left[node] != node:
                words[offset] = np.uint64(0) if bits else _encode_number(threshold[node])
                continue
            zeros = ones = label = 0
            for output in range(n_classes):
                zeros += value[node, output] == 0
                ones += value[node, output] == 1
                label += output * (value[node, output] == 1)
            if ones == 1 and zeros == n_classes - 1 and label < NO_VOTE >> VOTE:
                first_pure[label] = node if first_pure[label] < 0 else first_pure[label]
                words[offset] = ~(np.uint64(first_pure[label]) | np.uint64(label) << VOTE)
            else:
                words[offset] = ~(np.uint64(node) | NO_VOTE)
    root_offsets[tree_count:] = offset  # the last node is a leaf
    return words, key_specs, root_offsets, padded_weights, masked


# A block of rows passes through one group of trees at a time. Narrow rows are read sequentially, so a large block
# amortizes loading each tree into the cache. Wide rows are read at random, so their block must fit in the cache.
NARROW_KEYS, NARROW_BLOCK_KEYS, WIDE_BLOCK_KEYS, MIN_BLOCK_ROWS = 256, 2**19, 2**15, 16
CACHE_LINE_WORDS, PREFETCH_WORDS_PER_ROW = 8, 512
Offsets = tuple[np.uint64, ...]


@inlined
def _get_child(offset: np.uint64, words: Ints, links: Ints, keys: Ints, masked: bool) -> np.uint64:
    link = np.uint64(2) * (offset + LINK)
    x = keys[links[link]] & words[offset + MASK] if masked else keys[links[link]]
    return np.uint64(links[link + np.uint64(1)]) + np.uint64(x > words[offset])


@inlined
def _descend_trees(roots: Ints, words: Ints, links: Ints, keys: Ints, masked: bool) -> Offsets:
    """Return the leaf offsets in `LANES` trees. Each lane has a separate variable, which keeps it in a register."""
    a, b, c, d, e, f, g, h = roots[0], roots[1], roots[2], roots[3], roots[4], roots[5], roots[6], roots[7]
    while True:
        for _ in range(2):
            a, b = _get_child(a, words, links, keys, masked), _get_child(b, words, links, keys, masked)
            c, d = _get_child(c, words, links, keys, masked), _get_child(d, words, links, keys, masked)
            e, f = _get_child(e, words, links, keys, masked), _get_child(f, words, links, keys, masked)
            g, h = _get_child(g, words, links, keys, masked), _get_child(h, words, links, keys, masked)
        if words[a] & words[b] & words[c] & words[d] & words[e] & words[f] & words[g] & words[h] > HIGHEST_KEY:
            return a, b, c, d, e, f, g, h


@inner_kernel
def _traverse_trees(keys: Ints, roots: Ints, words: Ints, links: Ints, masked: bool, leaf_offsets: Ints) -> None:
    """Write each row's leaf offsets in the first `LANES` trees of `roots` to `leaf_offsets`."""
    if len(roots) > LANES and roots[LANES] - roots[0] < len(keys) * PREFETCH_WORDS_PER_ROW:
        prefetched = np.uint64(0)
        for offset in range(roots[0], roots[LANES], CACHE_LINE_WORDS):  # sequential reads are much faster
            prefetched |= words[offset]
        leaf_offsets[0, 0] = prefetched
    for row in range(len(keys)):
        if masked:  # passed as a constant, so that each case is specialized
            offsets = _descend_trees(roots, words, links, keys[row], True)
        else:
            offsets = _descend_trees(roots, words, links, keys[row], False)
        for lane in range(LANES):
            leaf_offsets[row, lane] = offsets[lane]


@inner_kernel
def _add_leaf_values(scores: Floats, weights: Floats, words: Ints, value: Floats, leaf_offsets: Ints) -> None:
    """Add the weighted leaf values to `scores` in tree order, so that equal votes give equal sums."""
    for row in range(len(scores)):
        offsets = leaf_offsets[row]
        leaves = (
            ~words[offsets[0]], ~words[offsets[1]], ~words[offsets[2]], ~words[offsets[3]],
            ~words[offsets[4]], ~words[offsets[5]], ~words[offsets[6]], ~words[offsets[7]],
        )  # fmt: skip
        if (leaves[0] | leaves[1] | leaves[2] | leaves[3] | leaves[4] | leaves[5] | leaves[6] | leaves[7]) < NO_VOTE:
            for lane in range(LANES):
                scores[row, leaves[lane] >> VOTE] += weights[lane]
        else:
            for label in range(scores.shape[1]):
                total = scores[row, label]
                for lane in range(LANES):
                    total += weights[lane] * value[np.uint32(leaves[lane]), label]
                scores[row, label] = total


@inner_kernel
def _encode_rows(X: Floats, key_specs: Ints, keys: Ints) -> None:
    for row in range(len(keys)):
        for key_index in range(len(key_specs)):
            keys[row, key_index] = _encode_value(X[row, key_specs[key_index, 0]], key_specs[key_index, 1])


@kernel
def _allocate_buffers(row_count: int, key_specs: Ints) -> tuple[Ints, Ints]:
    max_keys = NARROW_BLOCK_KEYS if len(key_specs) <= NARROW_KEYS else WIDE_BLOCK_KEYS
    block_rows = max(1, min(row_count, max(MIN_BLOCK_ROWS, max_keys // len(key_specs))))
    return np.empty((block_rows, len(key_specs)), np.uint64), np.empty((block_rows, LANES), np.uint64)


@kernel
def accumulate_scores(
    X: Floats, scores: Floats, value: Floats, words: Ints, key_specs: Ints, roots: Ints, weights: Floats, masked: bool
) -> None:
    """Add every tree's weighted leaf value to `scores`."""
    key_buffer, leaf_offsets = _allocate_buffers(len(X), key_specs)
    links = words.view(np.uint32)
    for start in range(0, len(X), len(key_buffer)):
        keys, sums = key_buffer[: len(X) - start], scores[start : start + len(key_buffer)]
        _encode_rows(X[start:], key_specs, keys)
        for tree in range(0, len(roots), LANES):
            _traverse_trees(keys, roots[tree:], words, links, masked, leaf_offsets)
            _add_leaf_values(sums, weights[tree:], words, value, leaf_offsets)


@kernel
def find_leaves(X: Floats, words: Ints, key_specs: Ints, roots: Ints, masked: bool, leaves: Ints) -> None:
    """Write the leaf that each row reaches in each tree to `leaves`."""
    key_buffer, leaf_offsets = _allocate_buffers(len(X), key_specs)
    links = words.view(np.uint32)
    for start in range(0, len(X), len(key_buffer)):
        keys = key_buffer[: len(X) - start]
        _encode_rows(X[start:], key_specs, keys)
        for tree in range(0, len(roots), LANES):
            _traverse_trees(keys, roots[tree:], words, links, masked, leaf_offsets)
            for row in range(len(keys)):
                for lane in range(min(LANES, leaves.shape[1] - tree)):
                    leaves[start + row, tree + lane] = _get_node(leaf_offsets[row, lane], tree + lane, masked)


@kernel
def apply_softmax(scores: Floats, inverse_temperature: float) -> None:
    """Replace each row of `scores` by its softmax, in place."""
    for row in range(len(scores)):
        max_score, total = -np.inf, 0.0
        for label in range(scores.shape[1]):
            max_score = max(max_score, scores[row, label])
        for label in range(scores.shape[1]):
            scores[row, label] = np.exp(inverse_temperature * (scores[row, label] - max_score))
            total += scores[row, label]
        for label in range(scores.shape[1]):
            scores[row, label] /= total


CONTRIBUTION_BLOCK_ROWS = 256


@kernel
def attribute_splits(
    X: Floats,
    out: Floats,
    slopes: Floats,
    roots: Ints,
    weights: Floats,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    missing_right: Bools,
    category_bits: Ints,
    value: Floats,
) -> None:
    """Add Saabas attributions to `out`: each split on a row's path adds its change in node value to its column."""
    for start in range(0, len(X), CONTRIBUTION_BLOCK_ROWS):
        for tree in range(len(roots)):  # a block of rows per tree keeps the tree in the cache
            for row in range(start, min(start + CONTRIBUTION_BLOCK_ROWS, len(X))):
                node = np.uint32(roots[tree])
                while left[node] != node:
                    column = np.uint32(feature[node])
                    right = goes_right(X[row, column], threshold[node], missing_right[node], category_bits[node])
                    child = np.uint32(left[node] + right)
                    change = 0.0
                    for label in range(value.shape[1]):
                        change += slopes[row, label] * (np.float64(value[child, label]) - value[node, label])
                    out[row, column] += weights[tree] * change
                    node = child
