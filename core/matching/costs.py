"""The costs of pairing features, as negative log-likelihoods, so that different kinds of evidence add up.

Each cost has the shape (target features, source features). Distances pass through a logarithm, as in Student's t,
since sites differ by more than sampling noise.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from core.matching.sample import Sample, compute_correlations
from core.utils.arrays import Floats, Ints

QUANTILES = (np.arange(16) + 0.5) / 16
MIN_STD = 1e-100
SHAPE_WEIGHT = 1.5
# Squared differences that remain between sites at any sample size.
SHAPE_DRIFT, PROFILE_DRIFT, CORRELATION_DRIFT = 0.003, 0.2, 0.003
LEVEL_COUNT_WEIGHT = 3.0
SAME_UNITS_BONUS = 4.0
CORRELATION_WEIGHT = 16.0
MAX_LANDMARKS = 96
TEMPERATURES = np.geomspace(3, 0.5, 8).astype(np.float32)
SINKHORN_STEPS = 10


def compute_shape_cost(target: Sample, columns: Ints, source: Sample, source_columns: Ints) -> Floats:
    """Compare standardized quantiles and distinct counts, neither of which depends on the unit."""
    shapes = _standardize_quantiles(target, columns), _standardize_quantiles(source, source_columns)
    distance = cdist(*shapes, "sqeuclidean") / len(QUANTILES)
    noise = SHAPE_DRIFT + 0.5 / target.nonmissing_counts[columns, None] + 0.5 / source.nonmissing_counts[source_columns]
    level_distance = np.abs(2 / target.distinct_counts[columns, None] - 2 / source.distinct_counts[source_columns])
    return SHAPE_WEIGHT * np.log1p(distance / noise) + LEVEL_COUNT_WEIGHT * level_distance


def compute_moment_distance(target: Sample, columns: Ints, source: Sample, source_columns: Ints) -> Floats:
    """Compute the squared standardized difference of means, plus the squared log ratio of standard deviations."""
    mean, std = (moment[columns, None] for moment in target.moments)
    source_mean, source_std = (moment[source_columns] for moment in source.moments)
    std, source_std = std.clip(MIN_STD), source_std.clip(MIN_STD)
    return (mean - source_mean) ** 2 / (std * source_std) + (np.log(std) - np.log(source_std)) ** 2


def compute_same_units_bonus(target: Sample, columns: Ints, source: Sample, source_columns: Ints) -> Floats:
    """Reward similar moments. Dissimilar moments are not penalized, since the units may differ."""
    noise = 0.1 + 2 / target.nonmissing_counts[columns, None] + 2 / source.nonmissing_counts[source_columns]
    distance = compute_moment_distance(target, columns, source, source_columns)
    return np.logaddexp(0, SAME_UNITS_BONUS - 2 * np.log1p(distance / noise))


def compute_frequency_cost(fractions: Floats, counts: Ints, source_fractions: Floats, source_counts: Ints) -> Floats:
    """Compare the frequencies of levels on the arcsine scale, where sampling noise is independent of the fraction."""
    distance = (np.arcsin(np.sqrt(fractions))[:, None] - np.arcsin(np.sqrt(source_fractions))) ** 2
    return SHAPE_WEIGHT * np.log1p(distance / (2 * SHAPE_DRIFT + 0.5 / counts[:, None] + 0.5 / source_counts))


def compute_profile_cost(means: Floats, counts: Floats, source_means: Floats, source_counts: Floats) -> Floats:
    """Compare the results of `compute_class_means`, both centered with the target's class frequencies."""
    weights = counts.mean(axis=0) * (source_counts.max(axis=0) > 0)
    if np.count_nonzero(weights) < 2:
        return np.zeros((len(means), len(source_means)), np.float32)
    means, source_means = (side - (side @ weights / weights.sum())[:, None] for side in (means, source_means))
    explained_variance = np.square(source_means) @ weights / weights.sum()
    within_variance = np.float32(np.clip(1 - explained_variance.mean(), 0.2, 1))
    precision = (weights > 0) * counts / (within_variance + PROFILE_DRIFT * counts)
    squares = (precision * means**2).sum(axis=1)[:, None] + precision @ (source_means**2).T
    return (squares - 2 * (precision * means) @ source_means.T) / 2


@dataclass(frozen=True)
class CorrelationGraphs:
    """Both tables' correlations, for graph matching by graduated assignment (Gold and Rangarajan).

    A subset of the target's features, the landmarks, approximates all of them. Anchors are features paired by name.
    """

    landmarks: Ints
    target: Floats  # (target features, landmarks)
    source: Floats  # (source features, source features)
    anchor_distance: Floats  # (target features, source features): squared differences, summed over the anchors
    anchor_count: int
    noise: float

    @classmethod
    def from_features(cls, Z: Floats, source_Z: Floats, anchors: Floats, source_anchors: Floats) -> Self:
        landmarks = np.unique(np.linspace(0, Z.shape[1] - 1, MAX_LANDMARKS).astype(int))
        left, right = compute_correlations(Z, anchors), compute_correlations(source_Z, source_anchors)
        distance = np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1) - 2 * left @ right.T
        target, source = compute_correlations(Z, Z[:, landmarks]), compute_correlations(source_Z, source_Z)
        noise = CORRELATION_DRIFT + 1 / len(Z) + 1 / len(source_Z)
        return cls(landmarks, target, source, distance, anchors.shape[1], noise)

    def add_correlation_cost(self, cost: Floats) -> Floats:
        """Add the disagreement of each pair's correlations, under a soft assignment annealed over `TEMPERATURES`."""
        total, squares = cost, np.square(self.source)
        for temperature in TEMPERATURES:
            weights = _compute_soft_assignment(total / temperature)[self.landmarks]
            distance = self.target @ (-2 * weights @ self.source) + self.anchor_distance
            distance += (np.square(self.target) @ weights.sum(axis=1))[:, None] + squares @ weights.sum(axis=0)
            pair_count = float(weights.sum()) + self.anchor_count
            weight = CORRELATION_WEIGHT * pair_count / (pair_count + 2 * CORRELATION_WEIGHT)
            mean_distance = distance.clip(0) / max(pair_count, 1e-6)
            total = cost + np.float32(weight) * np.log1p(mean_distance / np.float32(self.noise))
        return total


def _compute_soft_assignment(cost: Floats) -> Floats:
    """Apply Sinkhorn scaling. Each feature of the smaller side gets a total of 1, and of the other at most 1."""
    if cost.shape[0] > cost.shape[1]:
        return _compute_soft_assignment(cost.T).T
    kernel = np.exp(np.maximum(cost.min(axis=1, keepdims=True) - cost, -30))
    column_scales = np.ones(cost.shape[1], np.float32)
    for _ in range(SINKHORN_STEPS):
        row_scales = 1 / (kernel @ column_scales)
        column_scales = np.minimum(1 / (row_scales @ kernel), 1)
    kernel *= row_scales[:, None]
    return kernel * column_scales


def _standardize_quantiles(sample: Sample, columns: Ints) -> Floats:
    quantiles = sample.get_quantiles(columns, QUANTILES)
    mean, std = quantiles.mean(axis=1, keepdims=True), quantiles.std(axis=1, keepdims=True)
    return (quantiles - mean) / np.where(std > 1e-12 * np.abs(mean), std, np.inf)
