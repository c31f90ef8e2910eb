"""Linear discriminant analysis with shrinkage, for few rows or many columns."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from core import hyperparameters as hp
from core.learners.base import Budget, Learner, ScoreKind, compute_score_scale
from core.learners.dataset import WeightedRows
from core.learners.losses import Loss
from core.learners.member import Member, build_linear_model
from core.learners.scaling import INDICATOR_VALUE, MonotoneScaler
from core.model import LinearModel, TermKind
from core.utils.arrays import Floats
from core.utils.statistics import compute_column_means, compute_group_means


@dataclass(frozen=True, eq=False)
class Discriminant(Learner):
    """Linear discriminant analysis. Its shrinkage falls with the square root of the effective row count."""

    score_kind: ClassVar[ScoreKind] = ScoreKind.LIKELIHOODS

    name: str = "discriminant"
    shrinkage: float = hp.DISCRIMINANT_SHRINKAGE

    def fit(
        self, dataset: WeightedRows, scaler: MonotoneScaler, loss: Loss, budget: Budget, rng: np.random.Generator
    ) -> Member:
        max_rows = max(
            hp.FOLD_ROWS_PER_TREE * (1 + 2 * budget.is_final), hp.MAX_LINEAR_CELLS // 2 // dataset.Z.shape[1]
        )
        sample = dataset.sample(max_rows, rng)
        shrinkage = self.shrinkage / (sample.independence * len(sample)) ** 0.5
        return Member.from_linear(fit_discriminant(sample, scaler, loss.n_classes, shrinkage))


def fit_discriminant(dataset: WeightedRows, scaler: MonotoneScaler, n_classes: int, shrinkage: float) -> LinearModel:
    """Fit log likelihood ratios. They are overconfident where classes separate, so their variance is capped.

    `shrinkage` is added to each within-class variance, as a fraction of the total variance.
    """
    weights = (dataset.weights / dataset.weights.sum()).astype(np.float32)
    priors = dataset.compute_class_priors(n_classes).astype(np.float32)
    rows = scaler.to_features(dataset.Z)
    center = weights @ rows
    if np.isnan(center).any():
        center = np.nan_to_num(compute_column_means(rows, weights))
        np.copyto(rows, center, where=np.isnan(rows))
    means = np.nan_to_num(compute_group_means(rows, dataset.y, n_classes, weights))
    rows -= means[dataset.y]
    rows *= np.sqrt(weights)[:, None]
    means -= center

    is_wide = len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    ridge = np.float32(shrinkage * (gram.trace() + priors @ np.square(means).sum(axis=1)) + 1e-12)
    gram[np.diag_indices_from(gram)] += ridge
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    if is_wide:  # Woodbury's identity
        slopes = (means.T - rows.T @ cho_solve(factor, rows @ means.T, check_finite=False)) / ridge
    else:
        slopes = cho_solve(factor, means.T, check_finite=False)
    intercept = -(means * slopes.T).sum(axis=1) / 2

    # A class without rows gets the mean score of the others.
    is_present = priors > 0
    slopes = (slopes - slopes[:, is_present].mean(axis=1, keepdims=True)) * is_present
    intercept = (intercept - intercept[is_present].mean()) * is_present
    variance = np.square(rows @ slopes).sum() + priors @ np.square(means @ slopes + intercept).sum(axis=1)
    max_std = compute_score_scale(ScoreKind.LIKELIHOODS, n_classes) * np.sqrt(1 - 1 / n_classes)
    scale = np.float32(min(max_std / np.sqrt(float(variance) + 1e-30), 1))
    return _to_linear_model(scaler, center, scale * slopes, scale * (intercept - center @ slopes))


def _to_linear_model(scaler: MonotoneScaler, center: Floats, slopes: Floats, intercept: Floats) -> LinearModel:
    """Express `slopes` on the features of `scaler.to_features` as a model on scaled columns."""
    numeric, (indicator_columns, codes) = np.flatnonzero(~scaler.categorical), scaler.indicators
    column, counts = np.r_[numeric, indicator_columns], (len(numeric), len(codes))
    size = np.repeat([1, INDICATOR_VALUE], counts)
    kind, code = np.repeat([TermKind.LINEAR, TermKind.CATEGORY], counts), np.r_[np.zeros(len(numeric)), codes]
    bounds, coef = (scaler.low[column], scaler.low[column] + 1), slopes * size[:, None]
    model = build_linear_model(len(scaler.low), column, kind, code, bounds, center / size, coef, intercept)
    return replace(model, fill=np.where(kind == TermKind.CATEGORY, 0, model.fill))
