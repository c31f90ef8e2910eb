"""Pseudo-labels for unlabeled rows: a teacher's predictions, smoothed by label spreading on a neighbor graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from core import hyperparameters as hp
from core.training.data import TrainingData
from core.training.views import View
from core.utils.arrays import Floats, Ints
from core.utils.sampling import take_evenly
from core.utils.statistics import compute_column_means

SPREADING_ITERATIONS, SINKHORN_ITERATIONS = 60, 20


@dataclass(frozen=True)
class NeighborGraph:
    """For each target row, a shortlist of its nearest rows by the cosine of centered columns, with squared distances.

    The unlabeled rows come first, and then `labeled_rows`. All folds share it, each reading only its own labels.
    """

    labeled_rows: Ints
    neighbors: Ints
    distances: Floats

    @classmethod
    def from_data(cls, data: TrainingData, view: View) -> Self:
        labeled_rows = take_evenly(data.target_rows, hp.MAX_UNLABELED_ROWS // 2)
        points = _to_directions(view.scaler.to_features(view.Z[np.r_[data.unlabeled_rows, labeled_rows]]))
        distances = 2 - 2 * (points @ points.T)
        np.fill_diagonal(distances, np.inf)
        count = min(3 * hp.NEIGHBOR_COUNT, len(points) - 1)
        neighbors = np.argpartition(distances, count - 1, axis=1)[:, :count]
        return cls(labeled_rows, neighbors, np.take_along_axis(distances, neighbors, axis=1).clip(0))

    def spread_labels(self, probabilities: Floats, train_rows: Ints, y: Ints) -> Floats:
        """Average the unlabeled rows' `probabilities` with their neighbors', reading `y` only at `train_rows`."""
        padding = np.tile(probabilities.mean(axis=0), (len(self.labeled_rows), 1))
        current, is_known = (
            np.vstack([probabilities, padding], dtype=np.float32),
            np.isin(self.labeled_rows, train_rows),
        )
        known = len(probabilities) + np.flatnonzero(is_known)
        current[known] = np.eye(current.shape[1])[y[self.labeled_rows[is_known]]]
        edges = self._build_edges(current)
        clamping = np.full((len(current), 1), hp.PSEUDO_LABEL_CLAMPING, np.float32)
        clamping[known] = hp.TRUE_LABEL_CLAMPING
        anchors, totals = clamping * current, clamping + edges.sum(axis=1)[:, None]
        for _ in range(SPREADING_ITERATIONS):
            current = (edges @ current + anchors) / totals
        return current[: len(probabilities)]

    def _build_edges(self, probabilities: Floats) -> csr_array:
        """Build symmetric edges with a mean degree of 1. Rows that the teacher separates count as farther apart."""
        directions = _to_directions(np.sqrt(probabilities))
        distances = self.distances + 1 - np.einsum("rc,rnc->rn", directions, directions[self.neighbors])
        nearest = np.argsort(distances, axis=1)[:, : hp.NEIGHBOR_COUNT]
        distances = np.take_along_axis(distances, nearest, axis=1).clip(0)
        relative = (distances - distances[:, :1]) / (distances.mean(axis=1, keepdims=True) + 1e-9)
        ends = np.take_along_axis(self.neighbors, nearest, axis=1)
        starts = np.arange(len(ends) + 1) * ends.shape[1]
        strengths = np.exp(-hp.EDGE_DECAY * relative)
        directed = csr_array((strengths.ravel(), ends.ravel(), starts), shape=(len(ends), len(ends)))
        mutual = directed.minimum(directed.T)
        edges = (1 - 2 * hp.ONE_WAY_EDGE_WEIGHT) * mutual + hp.ONE_WAY_EDGE_WEIGHT * (directed + directed.T)
        return (edges * (len(ends) / edges.sum())).astype(np.float32)


def assign_labels(probabilities: Floats, priors: Floats) -> Ints:
    """Return each row's class, after Sinkhorn scaling has drawn the class fractions toward `priors`."""
    sharpened, factors = np.square(probabilities, dtype=np.float64) + 1e-12, np.ones(len(priors))
    for _ in range(SINKHORN_ITERATIONS):
        scaled = sharpened * factors
        scaled /= scaled.sum(axis=1, keepdims=True)
        factors = (factors * (priors + 1e-9) / scaled.mean(axis=0)) ** hp.PSEUDO_LABEL_PRIOR_MATCHING
    return scaled.argmax(axis=1)


def _to_directions(points: Floats) -> Floats:
    centered = np.nan_to_num(points - compute_column_means(points)).astype(np.float32)
    return centered / (np.linalg.norm(centered, axis=1, keepdims=True) + np.float32(1e-12))
