"""scikit-learn's random forest, for the `paper` variants and baselines, and its conversion to a `Forest`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from core.learners.config import FitConfig
from core.model.forest import Forest
from core.model.forest_kernels import CATEGORY_WINDOW
from core.model.integrity import MAX_DEPTH
from core.problem import LabeledData
from core.utils.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

MAX_INDICATORS = 64
MAX_FOREST_ROWS = 200_000
MAX_TREE_ROWS = 50_000
BLOCK_CELLS = 2**20
MIN_SPLIT_GAP = 2e-7  # scikit-learn does not split between values that are within 1e-7
MAX_MAGNITUDE = 1e30  # scikit-learn also sums values in float32
MIN_THREADED_CELLS = 50_000  # a smaller forest grows in less time than a thread pool needs to start


@dataclass(frozen=True)
class OneHotEncoding:
    """A mapping to features: feature i is column `column[i]` if `code[i]` is -1, else an indicator of that code."""

    n_columns: int
    column: Ints
    code: Ints

    @classmethod
    def fit(cls, X: Floats, categorical: Bools) -> Self:
        """Create indicators for the most frequent categories of each column. Every column gets at least one feature."""
        codes = [np.array([-1])] * len(categorical)
        for column in np.flatnonzero(categorical):
            counts = np.bincount(X[X[:, column] >= 0, column].astype(np.intp), minlength=1)
            codes[column] = np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, MAX_INDICATORS)]
        return cls(len(codes), np.repeat(np.arange(len(codes)), list(map(len, codes))), np.concatenate(codes))

    def take(self, features: Ints | Bools | slice) -> Self:
        return type(self)(self.n_columns, self.column[features], self.code[features])

    def transform(self, X: Floats) -> Floats:
        """Return the (rows, features) matrix. A missing value is NaN in every indicator of its column."""
        features = X[:, self.column]
        is_indicator = self.code >= 0
        codes = features[:, is_indicator]
        features[:, is_indicator] = np.where(np.isnan(codes), np.nan, codes == self.code[is_indicator])
        return features


def convert_sklearn_forest(
    fitted: RandomForestClassifier | ExtraTreesClassifier,
    *,
    n_classes: int | None = None,
    one_hot: OneHotEncoding | None = None,
    majority_vote: bool = False,
) -> Forest:
    """Convert a fitted forest to a `Forest` with the same decisions, and the same probabilities in float32.

    Set `n_classes` if it was fitted on class indices, some of which it may lack. Set `one_hot` if it was fitted on
    `one_hot.transform(X)`; the result then reads X. With `majority_vote`, each tree votes for a single class.
    """
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    order, left = _reorder_nodes(
        np.concatenate([tree.children_left for tree in trees]),
        np.concatenate([tree.children_right for tree in trees]),
        np.repeat(roots, sizes),
    )
    feature, threshold, missing_left, values = (
        np.concatenate([getattr(tree, name) for tree in trees])[order]
        for name in ("feature", "threshold", "missing_go_to_left", "value")
    )
    is_leaf = left == np.arange(len(left))
    feature = np.where(is_leaf, 0, feature)
    threshold = np.where(is_leaf, np.inf, _to_float64_threshold(threshold))
    category_bits = np.zeros(len(left), np.uint32)
    if one_hot is not None:
        code = one_hot.code[feature]
        is_category_split = (code >= 0) & (threshold < 1)
        threshold[code >= 0] = np.inf  # any other split on an indicator separates the missing values
        threshold[is_category_split] = code[is_category_split] - code[is_category_split] % CATEGORY_WINDOW
        category_bits[is_category_split] = 1 << code[is_category_split] % CATEGORY_WINDOW
        feature = one_hot.column[feature]

    values = values[:, 0]
    if majority_vote:
        values[is_leaf] = values[is_leaf].argmax(axis=1)[:, None] == np.arange(values.shape[1])
    value = np.zeros((len(left), n_classes or values.shape[1]), np.float32)
    value[:, slice(None) if n_classes is None else fitted.classes_] = values
    return Forest(
        n_features=fitted.n_features_in_ if one_hot is None else one_hot.n_columns,
        roots=roots,
        weights=np.full(len(trees), 1 / len(trees)),
        feature=feature.astype(np.int32),
        threshold=threshold,
        left=left,
        missing_right=~is_leaf & (missing_left == 0),
        category_bits=category_bits,
        value=value,
    )


def _reorder_nodes(left: Ints, right: Ints, root: Ints) -> tuple[Ints, Ints]:
    """Make siblings adjacent, and return each new node's old index and left child. Old indices are relative to `root`.

    The children of a tree's k-th split go to 2k + 1 and 2k + 2. Parents precede their children in both orders.
    """
    splits = np.flatnonzero(left >= 0)
    start = root[splits]
    first_child = start + 2 * (np.arange(len(splits)) - np.searchsorted(splits, start)) + 1
    order = np.arange(len(left))
    order[first_child], order[first_child + 1] = start + left[splits], start + right[splits]
    new_first_child = np.full(len(left), -1)
    new_first_child[splits] = first_child
    return order, np.where(left[order] >= 0, new_first_child[order], np.arange(len(left))).astype(np.int32)


def _to_float64_threshold(threshold: Floats) -> Floats:
    """Return the largest float64 that scikit-learn sends left, given that it first rounds its input to float32."""
    with np.errstate(over="ignore"):
        lower_float32 = threshold.astype(np.float32)
        lower_float32 = np.where(
            lower_float32 > threshold, np.nextafter(lower_float32, np.float32(-np.inf)), lower_float32
        )
        midpoint = (lower_float32.astype(np.float64) + np.nextafter(lower_float32, np.float32(np.inf))) / 2
        return np.where(midpoint.astype(np.float32) > lower_float32, np.nextafter(midpoint, -np.inf), midpoint)


class SklearnForestData:
    """Rows that are encoded once for scikit-learn, from which any number of forests can be grown.

    A column with distinct values that float32 would merge, such as timestamps, is encoded as ranks. If `n_classes` is
    0, the forests are regression forests.
    """

    def __init__(self, rows: LabeledData, n_classes: int, config: FitConfig, max_rows: int = MAX_FOREST_ROWS) -> None:
        if len(rows.y) > max_rows:
            rows = rows.take(np.random.default_rng(config.seed).permutation(len(rows.y))[:max_rows])
        self._y, self._n_classes, self._threads = rows.y, n_classes, config.threads
        self._weights = _compute_row_weights(rows.y, config)
        self._one_hot = OneHotEncoding.fit(rows.X, rows.categorical)
        self._levels: dict[int, Floats] = {}
        self._X = np.empty((len(rows.y), len(self._one_hot.column)), np.float32, order="F")
        block_width = 1 + BLOCK_CELLS // len(rows.y)
        for start in range(0, self._X.shape[1], block_width):
            block_encoding = self._one_hot.take(slice(start, start + block_width))
            block = block_encoding.transform(rows.X)
            for feature in np.flatnonzero(_find_imprecise_columns(block)):
                is_present = ~np.isnan(block[:, feature])
                levels, block[is_present, feature] = np.unique(block[is_present, feature], return_inverse=True)
                self._levels[block_encoding.column[feature]] = levels
            self._X[:, start : start + block_width] = block

    def grow(
        self,
        *,
        n_trees: int,
        seed: int,
        rows_per_tree: int = MAX_TREE_ROWS,
        columns: Bools | None = None,
        majority_vote: bool = False,
        **sklearn_params: Any,
    ) -> Forest:
        """Grow a random forest that samples up to `rows_per_tree` rows per tree, and splits only on `columns`."""
        # Imported here, so that users of `OneHotEncoding` do not load scikit-learn.
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        features = slice(None) if columns is None else columns[self._one_hot.column]
        sample_size = int(np.clip(rows_per_tree, 1, len(self._y)))
        fitted = (RandomForestClassifier if self._n_classes else RandomForestRegressor)(
            n_trees,
            max_samples=sample_size,
            random_state=seed,
            n_jobs=self._threads if sample_size * self._X.shape[1] > MIN_THREADED_CELLS else 1,
            **({"max_depth": MAX_DEPTH} | sklearn_params),
        ).fit(self._X[:, features], self._y, sample_weight=self._weights)
        one_hot = self._one_hot.take(features)
        return self._restore_threshold_units(
            convert_sklearn_forest(
                fitted, n_classes=self._n_classes or None, one_hot=one_hot, majority_vote=majority_vote
            )
        )

    def _restore_threshold_units(self, forest: Forest) -> Forest:
        """Replace each threshold on ranks by the midpoint of the two values that it separates."""
        threshold = forest.threshold.copy()
        splits = np.flatnonzero(np.isfinite(threshold))
        for column in self._levels.keys() & set(forest.feature[splits].tolist()):
            nodes = splits[forest.feature[splits] == column]
            rank = threshold[nodes].astype(np.intp)
            low, high = self._levels[column][rank], self._levels[column][rank + 1]
            midpoint = low / 2 + high / 2
            threshold[nodes] = np.where(midpoint < high, midpoint, low)
        return replace(forest, threshold=threshold)


def _find_imprecise_columns(X: Floats) -> Bools:
    """Return a mask of the columns whose distinct values scikit-learn cannot separate in float32."""
    sorted_values = np.sort(X, axis=0)
    rounded = sorted_values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE).astype(np.float32)
    is_merged = (sorted_values[1:] > sorted_values[:-1]) & (rounded[1:] <= rounded[:-1] + np.float32(MIN_SPLIT_GAP))
    return np.logical_or(is_merged.any(axis=0), (abs(sorted_values) > MAX_MAGNITUDE).any(axis=0))


def _compute_row_weights(y: Ints, config: FitConfig) -> Floats | None:
    if config.balanced:
        return 1 / np.bincount(y)[y]
    return None if config.class_weight is None else config.class_weight[y]
