"""The real rows available for a model, and their split into rows that select rules and rows that check them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from core.problem import DomainProblem, LabeledData, TransferProblem
from core.rules.schemas import RowOrigin
from core.utils.arrays import Bools, Floats, Ints

CHECK_FRACTION = 0.25
MIN_DISTINCT_FRACTION = 0.9
SUFFICIENT_CHECK_ROWS = 80
MIN_CHECK_ROWS = 20
MAX_CHECK_ROWS = 20_000
STRATA = 5  # quantile bins of a numeric outcome, which replace classes when rows are paired


class LabeledRows(NamedTuple):
    """Labeled rows. `positions[j]` is the index in `X` of the model's column j, or -1. An unknown class is -1."""

    X: Floats
    y: np.ndarray
    positions: Ints

    @classmethod
    def from_all_columns(cls, X: Floats, y: np.ndarray) -> Self:
        return cls(X, y, np.arange(X.shape[1]))


@dataclass(frozen=True, kw_only=True)
class KnownRows:
    target: LabeledRows | None = None
    sources: Sequence[LabeledRows] = ()
    unlabeled: Floats | None = None
    test: LabeledRows | None = None

    @classmethod
    def from_problem(cls, problem: TransferProblem | DomainProblem, test: LabeledData | None = None) -> Self:
        test_rows = LabeledRows.from_all_columns(test.X, test.y) if test is not None and len(test.y) else None
        if isinstance(problem, DomainProblem):
            return cls(
                sources=[LabeledRows.from_all_columns(problem.rows.X, problem.rows.y)],
                unlabeled=problem.unlabeled,
                test=test_rows,
            )
        return cls(
            target=LabeledRows.from_all_columns(problem.target.X, problem.target.y),
            sources=[LabeledRows(source.X, source.y, source.column_indices) for source in problem.sources],
            unlabeled=problem.unlabeled,
            test=test_rows,
        )


class RowSamples(NamedTuple):
    """Row samples in the model's columns. `target` has labeled and unlabeled rows of the target domain.

    `source` is NaN where a column is `absent` from the source. `seen` contains `target`, `source` and any rows that
    were held out from them for `check`.
    """

    target: Floats
    source: Floats
    source_labels: Ints
    absent: Bools
    seen: Floats
    check: Floats
    check_origin: RowOrigin | None

    @property
    def sources_match_target(self) -> bool:
        """Whether the source rows have all the target's columns, on the same scale."""
        return len(self.source) > 0 and not self.absent.any() and has_same_scale(self.source, self.target)

    @property
    def has_rows(self) -> bool:
        return len(self.seen) > 0


def split_known_rows(known: KnownRows, column_count: int, max_rows: int, rng: np.random.Generator) -> RowSamples:
    """Sample at most `max_rows` rows of each kind. Without test rows, hold some out to check the rules."""
    empty = np.empty((0, column_count))
    pools: dict[RowOrigin, Floats] = {
        "unlabeled": empty
        if known.unlabeled is None
        else known.unlabeled[_draw_indices(len(known.unlabeled), max_rows, rng)],
        "target": empty if known.target is None else known.target.X[_draw_indices(len(known.target.X), max_rows, rng)],
    }
    pools["source"], labels, absent = _sample_sources(known.sources, column_count, max_rows, rng)
    seen = np.concatenate(list(pools.values()))

    origin: RowOrigin | None = "test"
    keep_masks = {name: np.ones(len(pool), bool) for name, pool in pools.items()}
    if (
        known.test is not None and _find_duplicates(known.test.X[:max_rows], seen).mean() <= 0.5
    ):  # otherwise it is a training table
        check = known.test.X[:: -(-len(known.test.X) // MAX_CHECK_ROWS)]
    elif origin := _choose_check_pool(pools, absent):
        check = pools[origin][: int(CHECK_FRACTION * len(pools[origin]))]
        keep_masks = {
            name: ~_find_duplicates(pool, check) for name, pool in pools.items()
        }  # a source may hold the target's rows
        keep_masks[origin][: len(check)] = False
    else:
        check = empty
    target_rows = np.concatenate([pools["target"][keep_masks["target"]], pools["unlabeled"][keep_masks["unlabeled"]]])
    source_mask = keep_masks["source"]
    return RowSamples(
        target_rows, pools["source"][source_mask], labels[source_mask], absent[source_mask], seen, check, origin
    )


def assign_strata(y: np.ndarray) -> Ints:
    """Return class indices unchanged, and numbers as quantile bins."""
    if y.dtype.kind != "f":
        return y
    return np.searchsorted(np.sort(y), y) * STRATA // max(len(y), 1)


def _draw_indices(rows: int, max_rows: int, rng: np.random.Generator) -> Ints:
    return rng.choice(rows, min(rows, max_rows), replace=False)


def _sample_sources(
    sources: Sequence[LabeledRows], column_count: int, max_rows: int, rng: np.random.Generator
) -> tuple[Floats, Ints, Bools]:
    sources = [source for source in sources if (source.positions >= 0).any()]
    starts = np.cumsum([0, *(len(source.y) for source in sources)])
    drawn = _draw_indices(starts[-1], max_rows, rng)
    X, y, absent = (
        np.empty((len(drawn), column_count)),
        np.empty(len(drawn), int),
        np.empty((len(drawn), column_count), bool),
    )
    for source, start in zip(sources, starts, strict=False):
        in_source = (drawn >= start) & (drawn < start + len(source.y))
        X[in_source] = source.X[np.ix_(drawn[in_source] - start, source.positions)]
        y[in_source], absent[in_source] = assign_strata(source.y[drawn[in_source] - start]), source.positions < 0
    X[absent] = np.nan
    return X, np.maximum(y, 0), absent  # these labels only pair rows, so an unknown one can be any class


def _find_duplicates(rows: Floats, others: Floats) -> Bools:
    """Return the mask of `rows` that occur in `others`. It is empty if `rows` repeat, since matches may be chance."""
    other_keys, keys = {row.tobytes() for row in others}, [row.tobytes() for row in rows]
    informative = len(set(keys)) >= MIN_DISTINCT_FRACTION * len(keys)
    return np.array([informative and key in other_keys for key in keys], bool)


def _choose_check_pool(pools: dict[RowOrigin, Floats], absent: Bools) -> RowOrigin | None:
    """Return the first pool with enough rows, or else the largest. Sources qualify only if they match the target."""
    sizes = {origin: len(pool) for origin, pool in pools.items()}
    if absent.any() or not (sizes["source"] and has_same_scale(pools["source"], pools["target"])):
        del sizes["source"]
    origin = max(sizes, key=lambda origin: min(sizes[origin], SUFFICIENT_CHECK_ROWS))
    return origin if sizes[origin] >= MIN_CHECK_ROWS else None


def has_same_scale(source: Floats, target: Floats) -> bool:
    if not len(target):
        return True
    outside = (source < np.fmin.reduce(target)) | (source > np.fmax.reduce(target))
    return bool(outside.mean() < 0.2)
