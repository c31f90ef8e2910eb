"""The train/test splits of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from core.errors import InputError
from core.params import MAX_SEED
from core.problem import DomainProblem, LabeledData, TransferProblem
from core.utils.arrays import Ints


@dataclass(frozen=True)
class StudySplit:
    """One training problem with its test rows."""

    name: str
    labels: int | None
    seed: int
    train: TransferProblem | DomainProblem
    test: LabeledData
    units: Ints  # the id of each test row's group, domain or row; consistent across splits


def resolve_label_counts(requested_sizes: Sequence[float], row_count: int, min_test_rows: int = 1) -> list[int]:
    """Convert fractions and counts to distinct counts in ascending order.

    Fractions are clipped to leave at least one training row and `min_test_rows` test rows.
    """
    if row_count < 2:
        raise InputError(
            f"A study needs at least 2 labeled target rows, and the target has {row_count}.",
            code="too_few_rows",
            row_count=row_count,
        )
    if row_count == min_test_rows:
        raise InputError(
            "Cannot hold out test rows: all labeled target rows have the same group or the same order value.",
            advice="Label rows with another value, or check `group_column` and `order_column`.",
            code="no_test_rows",
            options=["group_column", "order_column"],
        )
    counts, max_count = set(), row_count - min_test_rows
    for size in requested_sizes:
        if size >= 1 and (size > max_count or size != int(size)):
            raise InputError(
                f"Invalid value {size:g} in `labels`: the target has {row_count:,} labeled rows.",
                advice=f"Use a fraction below 1, or an integer up to {max_count:,}, so that test rows remain.",
                code="invalid_label_count",
                options=["labels"],
                value=size,
                limit=max_count,
            )
        counts.add(int(size) if size >= 1 else min(max(round(size * row_count), 1), max_count))
    return sorted(counts)


def count_min_test_rows(target: LabeledData) -> int:
    """Return the minimum test size that lets any group, or any tie in the order, stay on one side of a split."""
    return int(np.bincount(_encode_split_units(target)).max())


def generate_label_splits(
    problem: TransferProblem, counts: Sequence[int], repeats: int, seed: int
) -> Iterator[StudySplit]:
    """Yield a split for each repeat and count. Within a repeat, training sets are nested and share one test set."""
    rng, target = np.random.default_rng(seed), problem.target
    units = np.arange(len(target.y)) if target.groups is None else _encode_split_units(target)
    for repeat, test_indices in enumerate(
        islice(_generate_test_sets(target, len(target.y) - max(counts), rng), repeats), 1
    ):
        # Add labels group by group, as a user who labels one patient at a time would.
        train_indices = np.setdiff1d(np.arange(len(units)), test_indices)
        train_indices = train_indices[np.argsort(rng.permutation(units.max() + 1)[units[train_indices]], kind="stable")]
        split_seed, test_rows = int(rng.integers(MAX_SEED)), target.take(test_indices)
        for count in counts:
            train = replace(problem, target=target.take(train_indices[:count]))
            yield StudySplit(str(repeat), count, split_seed, train, test_rows, units[test_indices])


def _encode_split_units(target: LabeledData) -> Ints:
    """Number the units that must not be split: groups, or else rows with equal order values, or else single rows."""
    keys = next(values for values in (target.groups, target.order, np.arange(len(target.y))) if values is not None)
    return np.unique(keys, return_inverse=True)[1]


def _generate_test_sets(target: LabeledData, max_rows: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield test row indices indefinitely: the latest rows if ordered, otherwise as in repeated cross-validation."""
    codes = _encode_split_units(target)
    sizes = np.bincount(codes)
    queue = np.arange(0)
    while True:
        if target.order is not None:
            queue = np.argsort(-np.bincount(codes, target.order) / sizes, kind="stable")
        elif sizes[queue].sum() < max_rows:
            queue = np.concatenate([queue, rng.permutation(np.setdiff1d(np.arange(len(sizes)), queue))])
        test_units, queue = np.split(queue, [np.searchsorted(sizes[queue].cumsum(), max_rows, "right")])
        yield np.flatnonzero(np.isin(codes, test_units))


def generate_domain_splits(problem: DomainProblem, max_domains: int, seed: int) -> Iterator[StudySplit]:
    """Yield leave-one-domain-out splits. Training omits unlabeled rows and all rows of the test domain's groups."""
    names, groups = problem.domain_names, problem.rows.groups
    if len(names) < 2:
        raise InputError(
            f"A study of domains needs at least 2 domains, and the data has {len(names)}.", code="one_domain"
        )
    for test_domain in np.sort(np.random.default_rng(seed).permutation(len(names))[:max_domains]):
        is_test = problem.domain_indices == test_domain
        is_train = ~is_test if groups is None else ~np.isin(groups, groups[is_test])
        if not is_train.any():
            raise InputError(
                f"Holding out the domain {names[test_domain]!r} leaves no training rows: every group occurs in it.",
                advice="Check `group_column`.",
                code="no_training_rows",
                options=["group_column"],
                domain=names[test_domain],
            )
        train_domains, domain_indices = np.unique(problem.domain_indices[is_train], return_inverse=True)
        train_names = tuple(names[index] for index in train_domains)
        train = replace(
            problem,
            rows=problem.rows.take(is_train),
            domain_indices=domain_indices,
            domain_names=train_names,
            unlabeled=None,
        )
        yield StudySplit(
            names[test_domain], None, seed, train, problem.rows.take(is_test), problem.domain_indices[is_test]
        )
