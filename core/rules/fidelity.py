"""Computes a rule list's predictions and fidelity, and prunes it to the default list."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from core.rules.clauses import RankedRule, round_to_std
from core.rules.rule_set import ClassCoverage, Coverage, partition_rows


class Consequent(NamedTuple):
    """A rule's prediction: a class index or a number. `spread` is the standard deviation of the model's numbers."""

    value: Any
    spread: float | None = None


def compute_consequents(rules: Sequence[RankedRule], listed: Sequence[int], predicted: Coverage) -> list[Consequent]:
    """Compute the prediction of each listed rule and of the default, from the model's predictions for its rows."""
    sets = partition_rows(predicted, listed)
    if isinstance(predicted, ClassCoverage):
        sizes = predicted.class_sizes[1:]
        default = max(range(len(sizes)), key=lambda label: (predicted.count_class(sets[-1], label), sizes[label]))
        return [*(Consequent(rules[rule].label) for rule in listed), Consequent(default)]
    overall = predicted.compute_moments(predicted.all_rows)
    moments = [predicted.compute_moments(rows) if rows else overall for rows in sets]
    return [Consequent(*round_to_std(group.mean, group.std, overall.std)) for group in moments]


def compute_fidelity(predicted: Coverage, listed: Sequence[int], outcomes: Sequence[Consequent]) -> float:
    """Compute the fraction of rows on which the list predicts the model's class or, for regression, its R²."""
    pairs = zip(partition_rows(predicted, listed), outcomes, strict=True)
    if isinstance(predicted, ClassCoverage):
        agreed = sum(predicted.count_class(rows, outcome.value) for rows, outcome in pairs)
        return agreed / predicted.count(predicted.all_rows)
    moments = ((predicted.compute_moments(rows), outcome.value) for rows, outcome in pairs)
    error = sum(group.squares + group.rows * (group.mean - value) ** 2 for group, value in moments)
    overall = predicted.compute_moments(predicted.all_rows)
    noise = overall.rows * (1e-9 * overall.mean) ** 2  # rounding error, so that a constant matches itself
    return 1.0 if error <= noise and overall.squares <= noise else max(0.0, 1 - error / (overall.squares or error))


TOLERANCE = 0.01
ROWS_PER_RULE = 1 / 3  # the chance gain of an additional rule, since the rules were fitted near these rows
ROWS_PER_COLUMN, MAX_TOLERANCE_FACTOR = 5, 6


def prune_rules(
    rules: Sequence[RankedRule],
    max_size: int,
    synthetic: Coverage,
    real: Sequence[Coverage],
    target_like: Sequence[Coverage],
    column_count: int,
) -> tuple[list[RankedRule], int]:
    """Return the rules, reranked so that the default list comes first, and the length of that list.

    The default list is the shortest whose rules all decide `real` rows, and whose fidelity is within `TOLERANCE` of the
    best on the `target_like` and the `synthetic` rows. Synthetic rows concentrate at class boundaries, so their
    tolerance grows with the number of real rows.
    """
    lists = [
        _drop_unused_rules([index for index, rule in enumerate(rules) if rule.rank < size], real)
        for size in range(max_size + 1)
    ]
    outcomes = [compute_consequents(rules, listed, synthetic) for listed in lists]
    losses = [0.0] * len(lists)
    abundance = sum(coverage.count(coverage.all_rows) for coverage in target_like) / (ROWS_PER_COLUMN * column_count)
    for coverage, tolerance_factor in [
        (synthetic, min(max(abundance, 1), MAX_TOLERANCE_FACTOR)),
        *((coverage, 1) for coverage in target_like),
    ]:
        cost = ROWS_PER_RULE / coverage.count(coverage.all_rows)
        scores = [
            compute_fidelity(coverage, listed, consequents) - cost * len(listed)
            for listed, consequents in zip(lists, outcomes, strict=True)
        ]
        losses = [
            max(loss, (max(scores) - score) / tolerance_factor) for loss, score in zip(losses, scores, strict=True)
        ]
    allowed = max(TOLERANCE, min(losses)) + 1e-12
    default_list = min((listed for listed, loss in zip(lists, losses, strict=True) if loss <= allowed), key=len)
    order = sorted(range(len(rules)), key=lambda index: (index not in default_list, rules[index].rank))
    return [rule._replace(rank=order.index(index)) for index, rule in enumerate(rules)], len(default_list)


def _drop_unused_rules(listed: list[int], real: Sequence[Coverage]) -> list[int]:
    """Drop the rules that decide no `real` row, which changes no other rule's rows."""
    if not real:
        return listed
    by_table = [partition_rows(coverage, listed) for coverage in real]
    return [rule for position, rule in enumerate(listed) if any(sets[position] for sets in by_table)]
