"""TLF's projection as `auto` uses it: target columns that a source lacks are filled in through the pivots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core import hyperparameters as hp
from core.learners.dataset import WeightedRows
from core.learners.forest.grower import TreeParams, grow_forest
from core.learners.scaling import MonotoneScaler
from core.params import TLFParams
from core.problem import LabeledData, Source
from core.tlf.paper.pivots import Pivots, find_pivots
from core.tlf.paper.regularization import (
    compute_adaptive_factor,
    compute_laplacian,
    compute_mmd_matrix,
    compute_similarities,
)
from core.training.data import TrainingData
from core.training.views import View
from core.training.workspace import Projector
from core.utils.arrays import Floats, Ints
from core.utils.statistics import compute_moments

PAPER_PARAMS = TLFParams()
MAX_ROWS = 2 * hp.STATISTIC_ROWS


def create_projectors(sources: Sequence[Source], data: TrainingData, seed: int, view: View) -> dict[int, Projector]:
    """Create a projector for each source that lacks a target column, by the source's index."""
    return {
        index: SourceProjector(source, index, data, view, seed)
        for index, source in enumerate(sources)
        if data.n_classes and (source.column_indices < 0).any()
    }


@dataclass(frozen=True)
class SourceProjector:
    """Projects `source`, which is domain `index` of `data`."""

    source: Source
    index: int
    data: TrainingData
    view: View
    seed: int

    def project(self, target: WeightedRows) -> tuple[WeightedRows, int]:
        """Return the source's rows that lie in pivot leaves, and the pivot count. Shared columns keep their values."""
        rows, source, source_leaves = self._source_sample
        target = target.sample(MAX_ROWS, np.random.default_rng(self.seed))
        categorical, is_lacking = self.data.categorical, ~self.data.has_column[self.index]
        is_described = is_lacking | ~categorical
        pivots = find_pivots(
            source,
            source_leaves,
            LabeledData(target.Z[:, is_described], target.y, categorical[is_described]),
            self._find_leaves(LabeledData(target.Z, target.y, categorical)),
            n_classes=self.data.n_classes,
            add_log_std=False,
        )
        in_pivots = np.flatnonzero(pivots.source_row_pivots >= 0)
        Z = self.view.Z[rows[in_pivots]]
        if len(pivots):
            filled = pivots.target.X[pivots.source_row_pivots[in_pivots]]
            if (is_lacking & ~categorical).any():
                filled[:, ~pivots.target.categorical] = _map_to_target(source.X[in_pivots], pivots)
            Z[:, is_lacking] = filled[:, is_lacking[is_described]]
        return WeightedRows(Z, source.y[in_pivots], self.data.weights[rows[in_pivots]]), len(pivots)

    @cached_property
    def _source_sample(self) -> tuple[Ints, LabeledData, Ints]:
        """A sample of the source's rows in `data`, their scaled numeric columns, and the leaves that they reach."""
        rows = np.random.default_rng(self.seed).permutation(self.data.rows_by_domain[self.index])[:MAX_ROWS]
        X, y, categorical = self.source.X[self.data.positions[rows]], self.data.y[rows], self.source.categorical
        Z = MonotoneScaler.fit(X, categorical).transform(X).astype(np.float64)
        numeric = LabeledData(Z[:, ~categorical], y, categorical[~categorical])
        return rows, numeric, self._find_leaves(LabeledData(Z, y, categorical))

    def _find_leaves(self, rows: LabeledData) -> Ints:
        n_classes = self.data.n_classes
        forest = grow_forest(
            rows.X,
            rows.y,
            n_classes=n_classes,
            n_trees=hp.PROJECTION_TREES,
            seed=self.seed,
            categorical=rows.categorical,
            tree_params=TreeParams(min_split_rows=4, max_leaves=max(hp.PROJECTION_LEAVES, 3 * n_classes)),
        )
        return forest.apply(rows.X)


def _map_to_target(X: Floats, pivots: Pivots) -> Floats:
    """Apply the linear map from standardized source centroids to target centroids that minimizes Eq. 17."""
    source, target = pivots.source.X, pivots.target.X[:, ~pivots.target.categorical]
    (source_mean, source_std), (target_mean, _) = compute_moments(source), compute_moments(target)
    scale = np.where(source_std > 0, source_std * np.sqrt(source.shape[1]), np.inf)
    source, X = (np.nan_to_num((points - source_mean) / scale) for points in (source, X))
    target = np.nan_to_num(target - target_mean)

    # Paired centroids should coincide, so both sides get the target's position in the graph.
    labels, count = (pivots.source.y, pivots.target.y), len(pivots)
    affinity = compute_similarities(np.vstack([target, target]))
    penalty = PAPER_PARAMS.mmd * compute_mmd_matrix(*labels, compute_adaptive_factor(affinity, *labels))
    penalty += PAPER_PARAMS.manifold * compute_laplacian(affinity, np.concatenate(labels))
    identity = np.eye(count)
    dual = np.linalg.solve(
        hp.PROJECTION_RIDGE * identity + (identity + penalty[:count, :count]) @ source @ source.T,
        (identity - penalty[:count, count:]) @ target,
    )
    return X @ source.T @ dual + target_mean
