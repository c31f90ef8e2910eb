"""Searches for the ordered list of rules that best agrees with a model's predictions.

A regressor's rules are a best-first regression tree on its predictions. Each split moves the smaller side of a rule's
rows into a new rule just before it, so the larger side needs no condition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.rules.binning import BINS, MISSING_BIN, Axis
from core.rules.clauses import Clause, RankedRule, merge_clauses
from core.rules.search_kernels import (
    AXIS,
    LABEL,
    MASK,
    MAX_CATEGORIES,
    MAX_CONDITIONS,
    ROW_GAIN,
    RULE_WIDTH,
    SIZE,
    WORK,
    BinnedRows,
    ListState,
    find_weakest_rule,
    refresh_state,
    remove_rule,
    revise_rules,
    seed_search,
)
from core.utils.arrays import Bools, Floats, Ints

CONDITION_COST = 0.025  # a condition must correct this many times sqrt(rows) rows, since chance gains scale so
INITIAL_TEMPERATURE = 0.002  # the fraction of rows that a change may lose at first
TRIES = 2
EXTRA_RULES = 1  # added to the list during the search
WORK_PER_RULE = 4_000_000  # in steps of about a nanosecond
MAX_ROUNDS = 400


def search_classification_rules(
    axes: Sequence[Axis], X: Floats, predictions: Ints, class_count: int, size: int, max_size: int, seed: int
) -> list[RankedRule]:
    """Find the `size` rules that best match `predictions` by simulated annealing, then add more up to `max_size`."""
    rows = _bin_rows(axes, X, predictions, class_count)
    state = _make_empty_state(rows, max_size)
    seed_search(seed)
    _anneal(rows, state, size, INITIAL_TEMPERATURE * ROW_GAIN * len(X))
    _rank_rules(rows, state)
    if state.counters[SIZE] == size:
        revise_rules(rows, state, max_size - size, TRIES, 0.0)
    return _drop_duplicates([_decode_rule(axes, rule) for rule in state.rules[: state.counters[SIZE]].tolist()])


def _pack_bits(flags: Bools) -> Ints:
    """Pack the last axis of `flags` into 64-bit words."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8")


def _anneal(rows: BinnedRows, state: ListState, size: int, initial_temperature: float) -> None:
    """Repeatedly add rules beyond `size`, refit all and drop the weakest. Work is counted, for reproducibility."""
    budget_fraction, rounds = 0.0, 0
    while budget_fraction < 1:
        temperature = initial_temperature * (1 - budget_fraction)
        revise_rules(rows, state, size + EXTRA_RULES - state.counters[SIZE], TRIES, temperature)
        revise_rules(rows, state, state.counters[SIZE], 0, temperature)
        while state.counters[SIZE] > size:
            _drop_weakest(rows, state)
        rounds += 1
        budget_fraction = max(state.counters[WORK] / (size * WORK_PER_RULE), rounds / MAX_ROUNDS)
    revise_rules(rows, state, 2 * size, 0, 0.0)
    while find_weakest_rule(rows.in_class, rows.cost, state)[0] <= 0:
        _drop_weakest(rows, state)


def _drop_weakest(rows: BinnedRows, state: ListState) -> None:
    remove_rule(state, find_weakest_rule(rows.in_class, rows.cost, state)[1])
    refresh_state(rows.in_class, state, True)


def _rank_rules(rows: BinnedRows, state: ListState) -> None:
    """Rank the rules by backward elimination: the weakest rule ranks last."""
    size = state.counters[SIZE]
    shrinking = ListState(*(array.copy() for array in state))
    shrinking.rules[:size, RULE_WIDTH] = np.arange(size)
    for rank in reversed(range(size)):
        _drop_weakest(rows, shrinking)
        state.rules[shrinking.rules[-1, RULE_WIDTH], RULE_WIDTH] = rank


def _bin_rows(axes: Sequence[Axis], X: Floats, predictions: Ints, class_count: int) -> BinnedRows:
    bins = np.array([axis.assign_bins(X[:, axis.column]) for axis in axes], np.uint8)
    return BinnedRows(
        bins=np.ascontiguousarray(bins.T),
        in_bin=_pack_bits(bins[:, None] == np.arange(BINS, dtype=np.uint8)[:, None]),
        in_class=_pack_bits(predictions == np.arange(class_count)[:, None]),
        last_bin=np.array([len(axis.thresholds) for axis in axes]),
        categorical=np.array([axis.categorical for axis in axes]),
        cost=max(1, round(CONDITION_COST * ROW_GAIN * len(X) ** 0.5)),
    )


def _make_empty_state(rows: BinnedRows, max_size: int) -> ListState:
    capacity, words = max_size + EXTRA_RULES + 2, rows.in_class.shape[1]
    state = ListState(
        rules=np.zeros((capacity, RULE_WIDTH + 1), np.int64),
        covers=np.zeros((capacity, words), np.uint64),
        reach=np.zeros((capacity, words), np.uint64),
        correct=np.zeros((capacity, words), np.uint64),
        counters=np.zeros(3, np.int64),
        sets=np.zeros((3, words), np.uint64),
        gains=np.zeros((len(rows.last_bin), BINS), np.int32),
    )
    state.reach[0] = np.bitwise_or.reduce(rows.in_class)
    refresh_state(rows.in_class, state, True)
    return state


def _drop_duplicates(rules: list[RankedRule]) -> list[RankedRule]:
    """Drop rules that duplicate one of better rank, and rules without conditions, which the default replaces."""
    best = {rule.clauses: rule.rank for rule in sorted(rules, key=lambda rule: -rule.rank)}
    return [rule for rule in rules if rule.clauses and best[rule.clauses] == rule.rank]


def _decode_rule(axes: Sequence[Axis], rule: list[int]) -> RankedRule:
    slots = [slot for slot in range(MAX_CONDITIONS) if rule[AXIS + slot] >= 0]
    clauses = merge_clauses(
        axes[rule[AXIS + slot]].make_clause(rule[MASK + slot])
        for slot in sorted(slots, key=lambda slot: rule[AXIS + slot])
    )
    return RankedRule(clauses, rule[LABEL], rule[RULE_WIDTH])


MIN_GAIN = 1e-3  # of the total variance
MIN_ROW_FRACTION = 0.004  # of all rows, in a rule


class _Leaf(NamedTuple):
    """A rule and its best split, which moves the `sides` bins of `axis` and lowers the squared error by `gain`."""

    rule: RankedRule
    rows: Ints
    gain: float
    axis: int
    sides: Bools


def search_regression_rules(axes: Sequence[Axis], X: Floats, predictions: Floats, max_size: int) -> list[RankedRule]:
    """Find up to `max_size` rules that approximate `predictions`, ranked in the order of their splits."""
    bins = np.array([axis.assign_bins(X[:, axis.column]) for axis in axes])
    scale = float(predictions.std())
    if scale <= 1e-12 * abs(predictions).max():
        return []
    y = (predictions - predictions.mean()) / scale

    def make_leaf(rule: RankedRule, rows: Ints) -> _Leaf:
        best = _Leaf(rule, rows, 0.0, 0, np.zeros(BINS, bool))
        for axis_index, axis in enumerate(axes if len(rule.clauses) < MAX_CONDITIONS else ()):
            gain, sides = _find_best_split(axis, bins[axis_index, rows], y[rows], MIN_ROW_FRACTION * len(y))
            if gain > best.gain:
                best = _Leaf(rule, rows, gain, axis_index, sides)
        return best

    leaves = [make_leaf(RankedRule((), 0, -1), np.arange(len(y)))]
    for rank in range(max_size):
        position = max(range(len(leaves)), key=lambda position: leaves[position].gain)
        rule, rows, gain, axis_index, sides = leaves[position]
        if gain < MIN_GAIN * len(y):
            break
        clause: Clause = axes[axis_index].make_clause(sum(1 << bit for bit in np.flatnonzero(sides).tolist()))
        in_new_rule = sides[bins[axis_index, rows]]
        new = RankedRule(merge_clauses([*rule.clauses, clause]), 0, rank)
        leaves[position : position + 1] = make_leaf(new, rows[in_new_rule]), make_leaf(rule, rows[~in_new_rule])
    return [leaf.rule for leaf in leaves[:-1]]


def _find_best_split(axis: Axis, bins: Ints, y: Floats, min_rows: float) -> tuple[float, Bools]:
    counts, sums = np.bincount(bins, minlength=BINS), np.bincount(bins, y - y.mean(), BINS).astype(float)
    sides = _list_candidate_splits(axis, counts, sums)
    inside = sides @ counts
    allowed = np.minimum(inside, len(y) - inside) >= min_rows
    gains = np.divide((sides @ sums) ** 2 * len(y), inside * (len(y) - inside), np.zeros(len(sides)), where=allowed)
    best = gains.argmax()
    return float(gains[best]), sides[best] if 2 * inside[best] <= len(y) else ~sides[best]


def _list_candidate_splits(axis: Axis, counts: Ints, sums: Floats) -> Bools:
    """Return (candidates, BINS) masks. Categories are ordered by their means, which is optimal for squared error."""
    listed_bins = np.arange(len(axis.thresholds))
    orders = [listed_bins]
    if axis.categorical:
        listed_bins = listed_bins[counts[listed_bins] > 0]
        listed_bins = listed_bins[np.argsort(sums[listed_bins] / counts[listed_bins], kind="stable")]
        orders = [listed_bins[:MAX_CATEGORIES], listed_bins[::-1][:MAX_CATEGORIES]]
    single_bins = np.eye(BINS, dtype=bool)
    sides = np.vstack([np.zeros((1, BINS), bool), *(np.logical_or.accumulate(single_bins[order]) for order in orders)])
    return np.vstack([sides, sides | single_bins[MISSING_BIN]])
