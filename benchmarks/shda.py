"""SHDA, the method that TLF builds on, as the TLF paper describes it in section 3.2 and Eq. 1."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from core.learners.config import FitConfig
from core.model.forest import Forest
from core.params import TLFParams
from core.problem import LabeledData, TransferProblem
from core.tlf.paper.algorithm import concatenate_rows, grow_paper_forest
from core.tlf.paper.pivots import compute_divergences, group_leaves, pair_closest
from core.tlf.paper.projection import fill_missing
from core.utils.arrays import Floats, Ints

PENALTY = 0.001  # Eq. 1's lambda, for which the paper gives no value


def fit_shda(problem: TransferProblem, params: TLFParams, config: FitConfig) -> Forest:
    """Fit SHDA with TLF's forests and pivots. All source rows are projected, with category codes read as numbers."""
    n_classes, target = len(problem.classes), problem.target

    def describe_domain(rows: LabeledData) -> tuple[Floats, Floats]:
        return describe_leaves(grow_paper_forest(rows, n_classes, params, config), rows)

    target_distributions, target_contributions = describe_domain(target)
    parts = [target]
    for source in problem.sources:
        distributions, contributions = describe_domain(source)
        source_indices, target_indices = pair_closest(
            compute_divergences(distributions, target_distributions), params.pivot_threshold
        )
        if len(source_indices):
            X = fill_missing(source.X) @ fit_projection(
                contributions[source_indices], target_contributions[target_indices]
            )
            X[:, target.categorical] = np.nan
            parts.append(LabeledData(X, source.y, target.categorical))
    return grow_paper_forest(concatenate_rows(parts), n_classes, params, config)


def describe_leaves(forest: Forest, rows: LabeledData) -> tuple[Floats, Floats]:
    """Return the distinct label distributions, and the mean column contributions of each one's leaves."""
    leaf_nodes = forest.apply(rows.X)
    groups = group_leaves(leaf_nodes, rows.y, forest.n_outputs)
    totals = np.zeros((len(groups.sizes), forest.n_features))
    np.add.at(totals, groups.leaf_groups, compute_column_contributions(forest, np.unique(leaf_nodes)))
    return groups.distributions, totals / np.bincount(groups.leaf_groups)[:, None]


def compute_column_contributions(forest: Forest, leaves: Ints) -> Floats:
    """Return, by leaf and column, the sum of (1/2)^level over the splits on the leaf's path. The root has level 1."""
    splits = np.flatnonzero(~forest.is_leaf)
    parent = np.full(len(forest.left), -1)
    parent[forest.left[splits]] = parent[forest.left[splits] + 1] = splits
    contributions = np.zeros((len(leaves), forest.n_features))
    for row, node in zip(contributions, leaves, strict=True):
        path = []
        while (node := parent[node]) >= 0:
            path.append(forest.feature[node])
        np.add.at(row, np.array(path, int), 0.5 ** np.arange(len(path), 0, -1))
    return contributions


def fit_projection(source: Floats, target: Floats) -> sparse.csr_array:
    """Solve Eq. 1 as a non-negative lasso. scikit-learn halves the squared error, so the penalty is halved too."""
    nonzero_columns = np.flatnonzero(target.any(axis=0))
    matrix = sparse.lil_array((source.shape[1], target.shape[1]))
    if len(nonzero_columns):
        lasso = Lasso(PENALTY / 2, positive=True, fit_intercept=False)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            matrix[:, nonzero_columns] = np.atleast_2d(lasso.fit(source, target[:, nonzero_columns]).coef_).T
    return matrix.tocsr()
