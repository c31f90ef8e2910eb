"""Stochastic gradient boosting with early stopping and domain intercepts, and random forests for regression."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from core import hyperparameters as hp
from core.learners.boosting.binning import Binner
from core.learners.boosting.grower import BinnedNodes, BinnedRows, GrowthParams, grow_binned_trees
from core.learners.dataset import WeightedRows
from core.learners.forest.grower import compute_inclusion_probabilities
from core.learners.losses import SQUARED_ERROR, Loss
from core.learners.member import Member
from core.model import Forest
from core.utils.arrays import Bools, Floats, Ints
from core.utils.statistics import compute_group_sums


@dataclass(frozen=True)
class BinnedDataset:
    """Rows that are binned once, for any number of fits."""

    rows: WeightedRows
    binner: Binner
    bins: Ints

    @classmethod
    def from_rows(cls, rows: WeightedRows, categorical: Bools) -> Self:
        binner = Binner.fit(rows.Z, rows.y.astype(np.float64), categorical)
        return cls(rows, binner, binner.transform(rows.Z))


def fit_boosted_trees(data: BinnedDataset, held_out: Ints, loss: Loss, seed: int, max_rounds: int | None) -> Member:
    """Add trees while the loss on the rows `held_out` falls. The other rows train.

    If the rows have domains, each gets an intercept, and the member gets their mean.
    """
    held_out = held_out[: len(data.bins) - 1]
    order = np.r_[np.delete(np.arange(len(data.bins)), held_out), held_out]
    train_count, offset = len(order) - len(held_out), data.rows.offset
    y, weights, domain = data.rows.y[order], data.rows.counts[order], data.rows.intercept_indices[order]
    max_rounds = min(max_rounds or hp.BOOSTING_MAX_ROUNDS, hp.BOOSTING_MAX_ROUNDS)
    params = _choose_growth_params(train_count, data.bins.shape[1], loss, max_rounds)
    sample_size = min(train_count // 2 + 1, 2 * hp.MAX_ROWS_PER_TREE)
    rows = _build_sampled_rows(data.bins[order], data.binner, y[:train_count], weights[:train_count], sample_size)

    start = loss.fit_constant(y[:train_count], weights[:train_count]) if offset is None else np.zeros(loss.n_margins)
    margins = np.full((len(y), loss.n_margins), start if offset is None else loss.to_margins(offset[order]), np.float32)
    intercepts, domain_weights = np.tile(start, (int(domain.max()) + 1, 1)), np.bincount(domain, weights)
    batches: list[Forest] = []
    best_batch_count, best_intercept, best_error = 0, start, np.inf
    for check, batch_seed in enumerate(np.random.SeedSequence(seed).generate_state(max_rounds + 1, np.uint64)):
        for _ in range(0 if data.rows.domain is None else 1 if check else 3):  # Newton steps on the intercepts
            derivatives = loss.compute_derivatives(margins, y)
            gradient, hessian = (compute_group_sums(derivative, domain, weights) for derivative in derivatives)
            step = gradient / (hessian + (1e-6 if loss.is_quadratic else 1))
            intercepts += step
            margins += step[domain]
        error = float(weights[train_count:] @ loss.compute_losses(margins[train_count:], y[train_count:]))
        if error < best_error * (1 - hp.BOOSTING_MIN_GAIN) or not len(held_out):
            best_batch_count, best_error = len(batches), error
            best_intercept = np.average(intercepts, axis=0, weights=domain_weights)
        rounds = min(hp.BOOSTING_ROUNDS_PER_CHECK, max_rounds - check * hp.BOOSTING_ROUNDS_PER_CHECK)
        if rounds <= 0 or len(batches) - best_batch_count >= 2:
            break
        roots, nodes = grow_binned_trees(rows, margins, params, rounds, batch_seed)
        forest = data.binner.to_forest(roots, BinnedNodes(*nodes))
        tree_weights = np.full(rounds, params.learning_rate)
        batches.append(replace(forest, weights=tree_weights, value=loss.to_scores(forest.value)))
    member = Member(dict.fromkeys(batches[:best_batch_count], 1.0), {}, loss.to_scores(best_intercept))
    if not member.forests:
        return member
    forest = Forest.from_weighted_sum(list(member.forests), np.ones(best_batch_count))
    return replace(member, forests={forest: 1.0})


def grow_regression_forest(data: BinnedDataset, n_trees: int, rows_per_tree: int, seed: int) -> Forest:
    """Grow trees that each see a sample of the rows and columns, and try every sixth threshold."""
    rows, fraction = data.rows, hp.REGRESSION_SAMPLE_FRACTION
    size = min(rows_per_tree, ceil(fraction * len(rows)))
    sample = _build_sampled_rows(data.bins, data.binner, rows.y, rows.weights, size)
    sample = sample._replace(weights=sample.weights * np.float32(size / (sample.weights @ sample.inclusion)))
    column_count = _limit_columns(size, ceil(fraction * data.bins.shape[1]))
    min_leaf_rows = float(np.clip(size / hp.REGRESSION_ROWS_PER_LEAF_ROW, 1.5, 8))
    params = GrowthParams(SQUARED_ERROR, hp.REGRESSION_MAX_DEPTH, 0.0, 1e-6, min_leaf_rows, column_count, 6)
    roots, nodes = grow_binned_trees(sample, np.zeros((len(rows), 1), np.float32), params, n_trees, np.uint64(seed))
    return data.binner.to_forest(roots, BinnedNodes(*nodes))


def _choose_growth_params(row_count: int, column_count: int, loss: Loss, max_rounds: int) -> GrowthParams:
    decades = np.log10(max(row_count / hp.BOOSTING_SMALL_ROWS, 1))
    # With few rounds the rate rises, so that the trees can still fit the data.
    rate = min(max(hp.BOOSTING_LEARNING_RATE * (1 - 0.2 * min(4 * decades, 1)), 6 / max_rounds), 0.5)
    depth = hp.BOOSTING_DEPTH + loss.is_quadratic + min(round(1.3 * decades), 2)
    # The trace that replaces the hessian of many classes is too large by up to their number.
    rate *= (loss.n_margins / 2) ** 0.5 if loss.n_margins > 1 else 1
    regularization = max(1 / (1 + 16 * decades), 0.1)
    min_leaf_hessian = hp.BOOSTING_MIN_LEAF_HESSIAN * (1 if loss.is_quadratic else regularization)
    columns = _limit_columns(row_count, max(ceil(column_count / 2), min(column_count, 5)))
    l2 = hp.BOOSTING_L2 * regularization
    return GrowthParams(loss.kernel_code, depth, float(rate), float(l2), float(min_leaf_hessian), columns, 1)


def _limit_columns(row_count: int, column_count: int) -> int:
    """Cap the columns per tree, since on few rows a tree's cost is that of scanning its columns' bins."""
    return min(column_count, max(row_count // 20, 32))


def _build_sampled_rows(bins: Ints, binner: Binner, y: np.ndarray, weights: Floats, size: int) -> BinnedRows:
    """Set each row's inclusion probability by its weight. A tree's rows together weigh as `size` average rows."""
    inclusion = compute_inclusion_probabilities(weights, size)
    weights = weights / np.maximum(inclusion, 1e-30) * (size / len(weights))
    return BinnedRows(bins, binner.n_bins, *(array.astype(np.float32) for array in (y, weights, inclusion)))
