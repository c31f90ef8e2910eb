"""Weighted moments that ignore missing values, pairwise distances and binomial intervals."""

import numpy as np
from scipy.special import betaincinv

from core.utils.arrays import Floats, Ints
from core.utils.jit import kernel

Interval = tuple[float, float]

TAIL_PROBABILITIES = (0.05, 0.95)


def compute_group_means(Z: Floats, group: Ints, n_groups: int, weights: Floats | None = None) -> Floats:
    """Compute (groups, columns) weighted means in the dtype of `Z`, with NaN where a group has no value."""
    weights = np.ones(len(Z)) if weights is None else weights.astype(np.float64)
    return _average_by_group(np.require(Z, requirements=["C", "W"]), group.astype(np.intp), n_groups, weights).astype(
        Z.dtype
    )


def compute_group_sums(values: Floats, group: Ints, weights: Floats) -> Floats:
    """Compute (groups, columns) weighted sums. `values` has few columns and no NaN."""
    return np.column_stack([np.bincount(group, weights * column) for column in values.T])


def compute_column_means(Z: Floats, weights: Floats | None = None) -> Floats:
    """Compute the weighted mean of each column, ignoring NaN."""
    return compute_group_means(Z, np.zeros(len(Z), np.intp), 1, weights)[0]


def compute_moments(Z: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Compute the weighted mean and standard deviation of each column, ignoring NaN."""
    mean = compute_column_means(Z, weights)
    deviations = Z - mean
    return mean, np.sqrt(compute_column_means(np.square(deviations, out=deviations), weights))


@kernel
def _average_by_group(Z: Floats, group: Ints, n_groups: int, weights: Floats) -> Floats:
    sums, totals = np.zeros((n_groups, Z.shape[1])), np.zeros((n_groups, Z.shape[1]))
    for row in range(len(Z)):
        group_sums, group_totals, weight = sums[group[row]], totals[group[row]], weights[row]
        for column in range(Z.shape[1]):
            x = Z[row, column]
            group_sums[column] += weight * x if x == x else 0.0
            group_totals[column] += weight if x == x else 0.0
    return sums / totals


def compute_pairwise_distances(first: Floats, second: Floats) -> Floats:
    """Compute the Euclidean distance between each row of `first` and of `second`, by one matrix product."""
    squared = first @ (-2 * second).T
    squared += (first**2).sum(axis=1)[:, None]
    squared += (second**2).sum(axis=1)
    return np.sqrt(squared.clip(0, out=squared), out=squared)


def compute_jeffreys_interval(successes: float, trials: float) -> Interval:
    """Compute the 90% Jeffreys interval of a binomial proportion."""
    low, high = betaincinv(successes + 0.5, trials - successes + 0.5, TAIL_PROBABILITIES)
    return (float(low) if successes > 0 else 0.0), (float(high) if successes < trials else 1.0)
