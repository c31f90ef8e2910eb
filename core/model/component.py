"""The interface of a model's components, and the helpers that they share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from core.utils.arrays import Floats, Ints
from core.utils.threads import map_threads

STEPS_PER_THREAD = 50_000  # rows times steps; below this, starting a thread costs more than it saves


class StoredArray(NamedTuple):
    """The dtype of an array in the model file, and the names of its dimensions."""

    dtype: str
    dimensions: tuple[str, ...]


class SplitPoints(NamedTuple):
    """Candidate thresholds: `values[i]` belongs to the column `columns[i]`."""

    columns: Ints
    values: Floats


class Component(Protocol):
    """A function from encoded rows to raw scores. Its constructor takes `n_features` and each array in `ARRAYS`."""

    NAME: ClassVar[str]
    ARRAYS: ClassVar[Mapping[str, StoredArray]]

    @classmethod
    def from_weighted_sum(cls, parts: Sequence[Self], weights: Sequence[float] | Floats) -> Self:
        """Create one component whose scores are the weighted sum of the scores of `parts`."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_outputs(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def steps_per_row(self) -> int:
        """The cost of scoring one row, in tree traversals."""

    @property
    def base_scores(self) -> Floats:
        """The (outputs,) scores from which contributions are measured."""

    def predict_scores(self, X: Floats, threads: int = 1) -> Floats:
        """Return (rows, outputs) scores in a new array. Each row's are independent of other rows and of `threads`."""

    def compute_contributions(self, X: Floats, slopes: Floats) -> Floats:
        """Attribute `scores - base_scores` to columns, as (rows, columns), summing outputs weighted by `slopes`."""

    def with_missing_as(self, values: Floats) -> Self:
        """Return a copy that scores a missing value in column j as `values[j]`, unless that is NaN."""

    def get_split_points(self) -> SplitPoints:
        """Return values at which the scores change, distributed roughly like the training rows."""

    def check(self, category_counts: Ints, as_probabilities: bool) -> None:
        """Raise `ModelFormatError` unless the kernels can run this component safely and its scores are finite."""


def conform_arrays(component: Component) -> None:
    """Convert a component's arrays to their stored dtypes, since another dtype or layout recompiles the kernels."""
    for name, stored in component.ARRAYS.items():
        native = np.dtype(stored.dtype).newbyteorder("=")
        object.__setattr__(component, name, np.require(getattr(component, name), native, ["C", "W", "A"]))


def prepare_kernel_input(X: Floats, n_features: int) -> Floats:
    """Validate the shape of `X`, and convert it to the array type that the unchecked kernels are compiled for."""
    if X.ndim != 2 or X.shape[1] != n_features:
        raise ValueError(f"Expected {n_features} columns, got an array of shape {X.shape}.")
    X = np.ascontiguousarray(X, np.float64)
    return X if X.flags.writeable else X.copy()


def score_in_threads(
    kernel: Callable[..., None], X: Floats, out: Floats, arrays: tuple[Any, ...], steps_per_row: int, threads: int
) -> None:
    """Run `kernel(X, out, *arrays)` on one block of rows per thread."""
    block_count = min(threads, 1 + len(X) * steps_per_row // STEPS_PER_THREAD)
    if block_count == 1:
        kernel(X, out, *arrays)
    else:
        blocks = [slice(*span) for span in pairwise(len(X) * index // block_count for index in range(block_count + 1))]
        map_threads(lambda block: kernel(X[block], out[block], *arrays), blocks, block_count)
