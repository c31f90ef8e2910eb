"""A weighted forest of decision trees, stored as flat arrays. Random forests and boosting both produce one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from core.model.component import (
    SplitPoints,
    StoredArray,
    conform_arrays,
    prepare_kernel_input,
    score_in_threads,
)
from core.model.forest_kernels import (
    CATEGORY_WINDOW,
    PackedForest,
    accumulate_scores,
    attribute_splits,
    find_leaves,
    pack_forest,
)
from core.model.integrity import MAX_DEPTH, check_fractions, is_bounded, make_corruption_error, require
from core.utils.arrays import Bools, Floats, Ints

NODE_ARRAYS = ("feature", "threshold", "left", "missing_right", "category_bits", "value")


@dataclass(frozen=True, eq=False)
class Forest:
    """A weighted forest. A row's scores are the weighted sum of the values of the leaves that it reaches.

    Tree t consists of the nodes from `roots[t]` up to the next root. Children follow their parent, and the right child
    directly follows the left. A leaf is its own left child, with an infinite threshold.

    A row goes right if its value is above `threshold`; at a categorical split, if `get_right_codes` contains its code;
    and with a missing value, if `missing_right` is set.
    """

    NAME: ClassVar[str] = "forest"
    ARRAYS: ClassVar[Mapping[str, StoredArray]] = {
        "roots": StoredArray("<i4", ("trees",)),
        "weights": StoredArray("<f8", ("trees",)),
        "feature": StoredArray("<i4", ("nodes",)),
        "threshold": StoredArray("<f8", ("nodes",)),
        "left": StoredArray("<i4", ("nodes",)),
        "missing_right": StoredArray("?", ("nodes",)),
        "category_bits": StoredArray("<u4", ("nodes",)),
        "value": StoredArray("<f4", ("nodes", "outputs")),
    }

    n_features: int
    roots: Ints  # (trees,) int32
    weights: Floats  # (trees,) float64; they sum to 1 if the scores are probabilities
    feature: Ints  # (nodes,) int32
    threshold: Floats  # (nodes,) float64; at a categorical split, the code of bit 0
    left: Ints  # (nodes,) int32
    missing_right: Bools  # (nodes,)
    category_bits: Ints  # (nodes,) uint32; 0 unless the split is categorical
    value: Floats  # (nodes, outputs) float32: what each node would predict as a leaf

    def __post_init__(self) -> None:
        conform_arrays(self)

    @classmethod
    def from_weighted_sum(cls, parts: Sequence[Self], weights: Sequence[float] | Floats) -> Self:
        """Concatenate the trees of `parts`, scaling their weights by `weights`."""
        sizes = [len(part.left) for part in parts]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in NODE_ARRAYS}
        arrays["left"] += np.repeat(starts, sizes)
        return cls(
            n_features=parts[0].n_features,
            roots=np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=True)]),
            weights=np.concatenate([part.weights * weight for part, weight in zip(parts, weights, strict=True)]),
            **arrays,
        )

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def steps_per_row(self) -> int:
        return len(self.roots)

    @property
    def base_scores(self) -> Floats:
        return self.weights @ self.value[self.roots]

    @property
    def is_leaf(self) -> Bools:
        return self.left == np.arange(len(self.left))

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in NODE_ARRAYS) + self._packed.words.nbytes

    def get_right_codes(self, node: int) -> list[int]:
        """Return the category codes that go right. All other codes, including -1 for an unseen category, go left."""
        first_code, bits = int(self.threshold[node]), int(self.category_bits[node])
        return [first_code + bit for bit in range(CATEGORY_WINDOW) if bits >> bit & 1]

    def predict_scores(self, X: Floats, threads: int = 1) -> Floats:
        X, out = prepare_kernel_input(X, self.n_features), np.zeros((len(X), self.value.shape[1]))
        score_in_threads(accumulate_scores, X, out, (self.value, *self._packed), len(self.roots), threads)
        return out

    def apply(self, X: Floats) -> Ints:
        """Return the (rows, trees) index of the leaf that each row reaches in each tree."""
        X, packed = prepare_kernel_input(X, self.n_features), self._packed
        leaves = np.empty((len(X), len(self.roots)), np.int32)
        find_leaves(X, packed.words, packed.key_specs, packed.roots, packed.masked, leaves)
        return leaves

    def compute_contributions(self, X: Floats, slopes: Floats) -> Floats:
        nodes, out = (getattr(self, name) for name in NODE_ARRAYS), np.zeros(X.shape)
        attribute_splits(prepare_kernel_input(X, self.n_features), out, slopes, self.roots, self.weights, *nodes)
        return out

    def with_missing_as(self, values: Floats) -> Self:
        offset = values[self.feature] - self.threshold
        in_window = (offset >= 0) & (offset < CATEGORY_WINDOW)
        in_right_set = in_window & (self.category_bits >> np.where(in_window, offset, 0).astype(np.uint32) & 1 == 1)
        right = np.where(self.category_bits == 0, offset > 0, in_right_set)
        return replace(self, missing_right=np.where(np.isnan(values)[self.feature], self.missing_right, right))

    def get_split_points(self) -> SplitPoints:
        finite = np.isfinite(self.threshold)
        return SplitPoints(self.feature[finite], self.threshold[finite])

    def check(self, category_counts: Ints, as_probabilities: bool) -> None:
        _check_links(self)
        _check_splits(self, category_counts)
        if as_probabilities:
            check_fractions(self.weights, "tree weights")
            check_fractions(self.value, "class probabilities")
        require(is_bounded(self.weights) and np.isfinite(self.value).all(), "its scores are not finite")

    @cached_property
    def _packed(self) -> PackedForest:
        nodes = (getattr(self, name) for name in NODE_ARRAYS)
        return PackedForest(*pack_forest(self.n_features, self.roots, self.weights, *nodes))


def average_forests(forests: Sequence[Forest], weights: Sequence[float] | Floats) -> Forest:
    """Combine `forests` into one whose scores are the weighted mean of their scores."""
    total = Forest.from_weighted_sum(forests, weights)
    return replace(total, weights=total.weights / total.weights.sum())


def _check_links(forest: Forest) -> None:
    """Check that every traversal ends at a leaf of the same tree, within `MAX_DEPTH` splits."""
    left = forest.left.astype(np.int64)
    bounds = np.append(forest.roots.astype(np.int64), len(left))
    sizes = np.diff(bounds)
    require(len(sizes) > 0 and bounds[0] == 0 and (sizes > 0).all(), "its trees are out of order")

    split_nodes = np.flatnonzero(~forest.is_leaf)
    tree_end = np.repeat(bounds[1:], sizes)[split_nodes]
    require(
        ((left[split_nodes] > split_nodes) & (left[split_nodes] + 1 < tree_end)).all(), "a child lies outside its tree"
    )
    parent_counts = np.bincount(
        np.concatenate([bounds[:-1], left[split_nodes], left[split_nodes] + 1]), minlength=len(left)
    )
    require((parent_counts == 1).all(), "a node has no parent, or two")

    level = bounds[:-1]
    for _ in range(MAX_DEPTH + 1):
        children = left[level][left[level] != level]
        if not len(children):
            return
        level = np.concatenate([children, children + 1])
    raise make_corruption_error(f"a tree is more than {MAX_DEPTH} splits deep")


def _check_splits(forest: Forest, category_counts: Ints) -> None:
    """Check that each split refers to an existing column and category, and that no row can leave a leaf."""
    require(((forest.feature >= 0) & (forest.feature < forest.n_features)).all(), "a split names no column")
    require(not np.isnan(forest.threshold).any(), "a threshold is not a number")
    require((forest.missing_right.view(np.uint8) <= 1).all(), "a missing-value direction is neither left nor right")

    is_categorical = forest.category_bits != 0
    has_exit = (forest.threshold != np.inf) | forest.missing_right | is_categorical
    require(not (has_exit & forest.is_leaf).any(), "a row could leave a leaf")
    code_limits = category_counts[forest.feature[is_categorical]]
    first_codes = forest.threshold[is_categorical]
    require(
        ((first_codes >= 0) & (first_codes < code_limits) & (first_codes == np.floor(first_codes))).all(),
        "a split names no category",
    )
