"""Compiled search moves on one rule and on an ordered list of rules.

A set of rows is a bit set in 64-bit words. A rule is an integer array: its class, then each condition's axis (-1 for
none), then each condition's mask of bins.

Calls nest shallowly and pass no constants, because Numba recompiles a callee for each constant and each caller.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba import int64
from numba.extending import intrinsic

from core.rules.binning import BINS, MISSING_BIN
from core.utils.arrays import Bools, Ints
from core.utils.jit import inner_kernel, kernel

MAX_CONDITIONS = 4
LABEL, AXIS, MASK, RULE_WIDTH = 0, 1, 1 + MAX_CONDITIONS, 1 + 2 * MAX_CONDITIONS
MAX_CATEGORIES = 6
ROW_GAIN = 16  # gains are in sixteenths of a row, so that a false positive can cost less than one row


class BinnedRows(NamedTuple):
    """The binned rows on which rules are selected. `cost` is the gain that a condition must exceed."""

    bins: Ints  # (rows, axes) uint8
    in_bin: Ints  # (axes, BINS, words) uint64
    in_class: Ints  # (classes, words) uint64
    last_bin: Ints  # (axes,)
    categorical: Bools  # (axes,)
    cost: int


@intrinsic
def _emit_popcount(_context: Any, word: Any) -> Any:
    return int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


count_bits = cast(Callable[[Any], int], _emit_popcount)


@inner_kernel
def fill_cover(in_bin: Ints, last_bin: Ints, rule: Ints, skip: int, out: Ints) -> None:
    """Set `out` to the rows that satisfy every condition of `rule` except the one in slot `skip`."""
    for word in range(len(out)):
        out[word] = ~np.uint64(0)
    for slot in range(MAX_CONDITIONS):
        axis = rule[AXIS + slot]
        if axis >= 0 and slot != skip:
            for bin_index in range(BINS):
                if (bin_index <= last_bin[axis] or bin_index == MISSING_BIN) and not rule[MASK + slot] >> bin_index & 1:
                    outside = in_bin[axis, bin_index]
                    for word in range(len(out)):
                        out[word] &= ~outside[word]


@inner_kernel
def _add_to_histogram(bins: Ints, first_set: Ints, second_set: Ints, step: int, amount: int, gains: Ints) -> int:
    """Add `amount` to the bins of the rows in both sets, in every `step`-th word, and return their count."""
    row_count = 0
    for word in range(0, len(first_set), step):
        bits = first_set[word] & second_set[word]
        while bits:
            remaining_bits = bits & (bits - np.uint64(1))
            row = np.uint64(64 * word + count_bits((bits ^ remaining_bits) - np.uint64(1)))
            for axis in range(bins.shape[1]):
                gains[axis, bins[row, axis]] += amount
            bits = remaining_bits
            row_count += 1
    return row_count


@inner_kernel
def _find_best_threshold(gains: Ints, last: int, total: int) -> tuple[int, int]:
    present = total - gains[MISSING_BIN]
    all_bins = (2 << last) - 1
    best, mask = (present, all_bins) if gains[MISSING_BIN] < 0 else (0, 0)
    below, ties = 0, 0
    for bin_index in range(last):
        below += gains[bin_index]
        gain = max(below, present - below)
        ties = ties + 1 if gain == best else 0
        if gain > best or (ties and np.random.random() * (ties + 1) < 1):
            best, mask = gain, (2 << bin_index) - 1 if gain == below else all_bins & ~((2 << bin_index) - 1)
    return best, mask


@inner_kernel
def _find_best_category_set(gains: Ints, last: int, total: int, cost: int) -> tuple[int, int]:
    """Return the gain and mask of the best `in` or `not in` set. Each further category must gain half of `cost`."""
    best, best_mask = 0, 0
    for sign in (1, -1):
        gain, listed_bins = 0 if sign > 0 else total - gains[MISSING_BIN], 0
        for count in range(MAX_CATEGORIES):
            max_gain, best_bin = cost // 2 if count else 0, -1
            for bin_index in range(last):
                if sign * gains[bin_index] > max_gain and not listed_bins >> bin_index & 1:
                    max_gain, best_bin = sign * gains[bin_index], bin_index
            if best_bin < 0:
                break
            gain, listed_bins = gain + max_gain, listed_bins | 1 << best_bin
        if gain > best:
            best, best_mask = gain, listed_bins if sign > 0 else ((2 << last) - 1) & ~listed_bins
    return best, best_mask


@inner_kernel
def resample_condition(
    rows: BinnedRows,
    rule: Ints,
    slot: int,
    fixable: Ints,
    breakable: Ints,
    false_positive_cost: int,
    step: int,
    temperature: float,
    scratch: Ints,
    gains: Ints,
) -> int:
    """Replace the condition in `slot` by the best one, or by none, and return the work done.

    Covering a `fixable` row corrects it and gains `ROW_GAIN`; covering a `breakable` row loses `false_positive_cost`.
    `temperature` lets a nearly optimal axis win at random. `scratch` and `gains` are work buffers.
    """
    fill_cover(rows.in_bin, rows.last_bin, rule, slot, scratch)
    for axis in range(len(gains)):
        for bin_index in range(BINS):
            gains[axis, bin_index] = 0
    fixable_count = _add_to_histogram(rows.bins, fixable, scratch, step, ROW_GAIN * step, gains)
    breakable_count = _add_to_histogram(rows.bins, breakable, scratch, step, -false_positive_cost * step, gains)
    total = (ROW_GAIN * fixable_count - false_positive_cost * breakable_count) * step
    best = float(total + rows.cost)
    rule[AXIS + slot], rule[MASK + slot] = -1, 0
    for axis in range(len(gains)):
        if rows.categorical[axis]:
            gain, mask = _find_best_category_set(gains[axis], rows.last_bin[axis], total, rows.cost)
        else:
            gain, mask = _find_best_threshold(gains[axis], rows.last_bin[axis], total)
        if gains[axis, MISSING_BIN] > 0:
            gain, mask = gain + gains[axis, MISSING_BIN], mask | 1 << MISSING_BIN
        if mask and gain > total + rows.cost:
            noisy_gain = gain - temperature * np.log(np.random.random() + 1e-12)
            if noisy_gain > best:
                best, rule[AXIS + slot], rule[MASK + slot] = noisy_gain, axis, mask
    return (fixable_count + breakable_count + 3 * BINS) * (len(gains) + 4) + 8 * len(scratch)


DEFAULT, SIZE, WORK = range(3)


class ListState(NamedTuple):
    """A list of `counters[SIZE]` rules. The arrays have spare capacity, and their last two rows hold trial rules."""

    rules: Ints  # (capacity, RULE_WIDTH + 1); the last number is the rule's rank
    covers: Ints  # (capacity, words): the rows that satisfy each rule
    reach: Ints  # (capacity, words): the rows that no earlier rule covers
    correct: Ints  # (capacity, words): the rows that the list, from this rule on, classifies correctly
    counters: Ints  # the default class, the size, and the work done
    sets: Ints  # (3, words) scratch
    gains: Ints  # (axes, BINS) scratch


@inner_kernel
def _copy_rule(rules: Ints, covers: Ints, destination: int, source: int) -> None:
    for index in range(rules.shape[1]):
        rules[destination, index] = rules[source, index]
    new, old = covers[destination], covers[source]
    for word in range(len(new)):
        new[word] = old[word]


@kernel
def refresh_state(in_class: Ints, state: ListState, new_default: bool | np.bool_) -> None:
    """Recompute `reach` and `correct` and, if `new_default` is true, the default class."""
    size, words = state.counters[SIZE], state.covers.shape[1]
    for index in range(size):
        reach, covered, after = state.reach[index], state.covers[index], state.reach[index + 1]
        for word in range(words):
            after[word] = reach[word] & ~covered[word]
    max_count = 0
    for label in range(len(in_class) if new_default else 0):
        count = 0
        for word in range(words):
            count += count_bits(state.reach[size, word] & in_class[label, word])
        if count > max_count:
            max_count, state.counters[DEFAULT] = count, label
    for word in range(words):
        state.correct[size, word] = in_class[state.counters[DEFAULT], word]
    for index in range(size - 1, -1, -1):
        correct, covered, after = state.correct[index], state.covers[index], state.correct[index + 1]
        positives = in_class[state.rules[index, LABEL]]
        for word in range(words):
            correct[word] = (covered[word] & positives[word]) | (~covered[word] & after[word])
    state.counters[WORK] += (size + len(in_class)) * words


@inner_kernel
def _compute_rule_gain(rule: Ints, covered: Ints, reach: Ints, correct: Ints, in_class: Ints, cost: int) -> int:
    """Compute a rule's gain over the later rules, on the rows that reach it, minus the cost of its length."""
    positives, gain, length = in_class[rule[LABEL]], 0, 1
    for word in range(len(covered)):
        decided = reach[word] & covered[word]
        gain += count_bits(decided & positives[word]) - count_bits(decided & correct[word])
    for slot in range(MAX_CONDITIONS):
        length += rule[AXIS + slot] >= 0
    return ROW_GAIN * gain - cost * length


@inner_kernel
def _draw_class(in_class: Ints, correct: Ints) -> int:
    """Draw a class with probability proportional to its misclassified rows."""
    total_errors, drawn = 0, 0
    for label in range(len(in_class)):
        error_count = 0
        for word in range(len(correct)):
            error_count += count_bits(in_class[label, word] & ~correct[word])
        total_errors += error_count
        if np.random.random() * total_errors < error_count:
            drawn = label
    return drawn


@inner_kernel
def _find_affected_rows(reach: Ints, correct: Ints, positives: Ints, fixable: Ints, breakable: Ints) -> tuple[int, int]:
    """Fill the sets of rows that a rule could correct and could misclassify, and return their sizes plus one."""
    fixable_count, breakable_count = 1, 1
    for word in range(len(fixable)):
        fixable[word] = reach[word] & positives[word] & ~correct[word]
        breakable[word] = reach[word] & ~positives[word] & correct[word]
        fixable_count, breakable_count = (
            fixable_count + count_bits(fixable[word]),
            breakable_count + count_bits(breakable[word]),
        )
    return fixable_count, breakable_count


@kernel
def find_weakest_rule(in_class: Ints, cost: int, state: ListState) -> tuple[int, int]:
    """Return the gain and the position of the rule with the lowest gain."""
    min_gain, position = 2**62, 0
    for index in range(state.counters[SIZE]):
        gain = _compute_rule_gain(
            state.rules[index], state.covers[index], state.reach[index], state.correct[index + 1], in_class, cost
        )
        if gain < min_gain:
            min_gain, position = gain, index
    return min_gain, position


@kernel
def remove_rule(state: ListState, position: int) -> None:
    """Move a rule to the trial slot. The caller must then call `refresh_state`."""
    _copy_rule(state.rules, state.covers, len(state.rules) - 1, position)
    state.counters[SIZE] -= 1
    for index in range(position, state.counters[SIZE]):
        _copy_rule(state.rules, state.covers, index, index + 1)


@kernel
def revise_rules(rows: BinnedRows, state: ListState, move_count: int, tries: int, temperature: float) -> None:
    """Make `move_count` moves. Each refits one rule or, if `tries` > 0, inserts the best of that many new rules.

    The rule is inserted at its best position, or dropped if it has no positive gain anywhere.
    """
    rules, covers, reach, correct, counters, sets, gains = state
    trial, best_trial, is_new = len(rules) - 1, len(rules) - 2, tries > 0
    rule, fixable, breakable, scratch = rules[trial], sets[0], sets[1], sets[2]
    for move in range(move_count):
        position, best, best_position = 0, 0.5, -1
        if not is_new:
            if not counters[SIZE]:
                return
            position = move % counters[SIZE]
            remove_rule(state, position)
            refresh_state(rows.in_class, state, is_new)
        for _ in range(max(tries, 1)):
            if is_new:
                position = int(np.random.random() * (counters[SIZE] + 1))
                rule[LABEL], rule[RULE_WIDTH] = _draw_class(rows.in_class, correct[0]), counters[SIZE]
                for slot in range(MAX_CONDITIONS):
                    rule[AXIS + slot] = -1
            fixable_count, breakable_count = _find_affected_rows(
                reach[position], correct[position], rows.in_class[rule[LABEL]], fixable, breakable
            )
            # A new rule starts with cheap false positives and on a sample, since later conditions can exclude them.
            min_cost = min(1.0, fixable_count / breakable_count * (0.7 + 2 * np.random.random()))
            first = -MAX_CONDITIONS if is_new else int(np.random.random() * MAX_CONDITIONS)
            for index in range(first, max(first, 0) + MAX_CONDITIONS):
                remaining_steps = max(-1 - index, 0)
                false_positive_cost = max(1, int(ROW_GAIN * min_cost ** (remaining_steps / (MAX_CONDITIONS - 1))))
                step, step_temperature = (
                    1 + remaining_steps * min(fixable_count, 400) // 200,
                    4 * temperature if index < 0 else temperature,
                )
                counters[WORK] += resample_condition(
                    rows,
                    rule,
                    index % MAX_CONDITIONS,
                    fixable,
                    breakable,
                    false_positive_cost,
                    step,
                    step_temperature,
                    scratch,
                    gains,
                )
            fill_cover(rows.in_bin, rows.last_bin, rule, len(rule), covers[trial])
            for index in range(counters[SIZE] + 1):
                gain = _compute_rule_gain(rule, covers[trial], reach[index], correct[index], rows.in_class, rows.cost)
                noisy_gain = gain + np.random.random() / 4  # breaks ties
                if noisy_gain > best:
                    best, best_position = noisy_gain, index
                    _copy_rule(rules, covers, best_trial, trial)
            counters[WORK] += (2 * counters[SIZE] + len(rows.in_class)) * len(fixable)
        if best_position >= 0:
            for index in range(counters[SIZE], best_position, -1):
                _copy_rule(rules, covers, index, index - 1)
            _copy_rule(rules, covers, best_position, best_trial)
            counters[SIZE] += 1
        refresh_state(rows.in_class, state, np.bool_(True))


@kernel
def seed_search(seed: int) -> None:
    """Seed Numba's random generator, which is local to the calling thread."""
    np.random.seed(seed)
