"""Detection of labeled rows that were selected to cover their pool, and the adjustment of a report for them.

Cross-validation on such rows is usually pessimistic: they are harder than average, and a held-out row has no close
neighbor in its training fold.
"""

from math import sqrt

import numpy as np

from core.active_learning.embedding import embed_rows
from core.active_learning.selection import apply_class_probabilities
from core.evaluation.report import Report, ReportWarning
from core.inputs.duplicates import compute_row_fingerprints
from core.problem import TransferProblem
from core.utils.arrays import Floats, Ints
from core.utils.sampling import sample_rows
from core.utils.statistics import compute_pairwise_distances

MAX_LABELED_ROWS, MAX_UNLABELED_ROWS, MAX_SOURCE_ROWS, MAX_COLUMNS = 1000, 400, 1000, 256  # bound the test's cost
NEIGHBOR_COUNT = 20  # resolves class probabilities of 5%
PERMUTATION_COUNT = 100
CRITICAL_Z_SCORE = 2.25  # about 1% of random samples of real tables exceed it
# Bounds on the ratio of the pool's loss to the selected rows' cross-validated loss.
MIN_LOSS_RATIO, MAX_LOSS_RATIO, MAX_SQUARED_ERROR_RATIO = 0.45, 1.1, 1.5
UPPER_BOUND_MARGIN = 0.03  # the selected rows can include all of a model's errors


def adjust_for_selection_bias(report: Report, problem: TransferProblem) -> None:
    """Widen the intervals of `report` and add the warning `chosen_rows`, if the labeled rows appear to be selected."""
    if compute_coverage_z_score(problem) > CRITICAL_Z_SCORE:
        _widen_intervals(report)
        message = (
            "The labeled rows cover the unlabeled rows more evenly than a random sample would, as suggested rows do. "
            "Cross-validation on such rows is biased, usually pessimistically, so the intervals were widened. Test on "
            "random rows for an unbiased estimate."
        )
        report.warnings.append(ReportWarning(code="chosen_rows", message=message))


def compute_coverage_z_score(problem: TransferProblem) -> float:
    """Test whether the labeled rows cover the unlabeled rows better than a random sample does.

    The result is the largest z-score among the objectives that `suggest` minimizes, without and with a classifier.
    """
    if problem.unlabeled is None or len(problem.target.y) > MAX_LABELED_ROWS:
        return 0.0
    row_count, column_count = problem.unlabeled.shape
    unlabeled = problem.unlabeled[sample_rows(row_count, column_count, MAX_UNLABELED_ROWS)]
    X, labeled_count, rng = np.vstack([problem.target.X, unlabeled]), len(problem.target.y), np.random.default_rng(0)
    # The pool may still contain the rows that were labeled, so one copy of each is removed.
    fingerprints = compute_row_fingerprints(X, np.zeros(len(X), int))
    distinct, first_indices = np.unique(fingerprints[labeled_count:], return_index=True)
    X = np.delete(X, labeled_count + first_indices[np.isin(distinct, fingerprints[:labeled_count])], axis=0)
    if len(X) == labeled_count:
        return 0.0
    columns = rng.permutation(X.shape[1])[:MAX_COLUMNS]
    points = embed_rows(X[:, columns], problem.target.categorical[columns], rng)
    objectives: list[tuple[Floats, Floats]] = [(points, np.ones(len(X)))]
    if (probabilities := _predict_from_sources(X[:, columns], columns, problem, rng)) is not None:
        objectives.append(apply_class_probabilities(points, probabilities))
    return max(_run_permutation_test(*objective, labeled_count, rng) for objective in objectives)


def _run_permutation_test(points: Floats, weights: Floats, labeled_count: int, rng: np.random.Generator) -> float:
    """Return the z-score of the weighted distance from all points to the nearest of the first `labeled_count`."""
    distances, z_scores = compute_pairwise_distances(points, points), []
    orders = [np.arange(len(points)), *(rng.permutation(len(points)) for _ in range(PERMUTATION_COUNT))]
    # The first suggestions contribute most of the coverage, so the first half of the rows is also tested.
    for size in (labeled_count, -(-labeled_count // 2)):
        observed, *permuted = (distances[order[:size]].min(axis=0) @ weights for order in orders)
        z_scores.append(float((np.mean(permuted) - observed) / (np.std(permuted) + 1e-9)))
    return max(z_scores)


def _predict_from_sources(
    X: Floats, columns: Ints, problem: TransferProblem, rng: np.random.Generator
) -> Floats | None:
    """Return class probabilities from the nearest source rows, or None if no source has classes and one of `columns`.

    They approximate the model that suggested the rows, which is unknown here. They do not depend on which rows are
    labeled, so the permutation test remains valid.
    """
    sources = [source for source in problem.sources if (source.column_indices[columns] >= 0).any()]
    if not problem.classes or not sources:
        return None
    blocks, labels = [], []
    for source in sources:
        rows = rng.permutation(len(source.y))[: -(-MAX_SOURCE_ROWS // len(sources))]
        source_columns = source.column_indices[columns]
        blocks.append(np.where(source_columns >= 0, source.X[np.ix_(rows, source_columns)], np.nan))
        labels.append(source.y[rows])
    points = embed_rows(np.vstack([X, *blocks]), problem.target.categorical[columns], rng)
    neighbors = compute_pairwise_distances(points[: len(X)], points[len(X) :]).argsort(axis=1)[:, :NEIGHBOR_COUNT]
    counts = [np.bincount(row, minlength=len(problem.classes)) for row in np.concatenate(labels)[neighbors]]
    return np.array(counts) / neighbors.shape[1]


def _widen_intervals(report: Report) -> None:
    """Widen the intervals of the model's metrics by the bounds on the loss ratio. Baselines are unchanged."""
    for name in ("accuracy", "balanced_accuracy", "auc", "r2"):
        if bounds := getattr(report, f"{name}_interval"):
            max_ratio, minimum = (MAX_SQUARED_ERROR_RATIO, -np.inf) if name == "r2" else (MAX_LOSS_RATIO, 0)
            low, high = 1 - (1 - bounds[0]) * max_ratio, 1 - (1 - bounds[1]) * MIN_LOSS_RATIO + UPPER_BOUND_MARGIN
            setattr(report, f"{name}_interval", (max(low, minimum), min(high, 1)))
    for name in ("log_loss", "brier"):
        if bounds := getattr(report, f"{name}_interval"):
            setattr(report, f"{name}_interval", (bounds[0] * MIN_LOSS_RATIO, bounds[1]))
    for name in ("rmse", "mae"):
        if bounds := getattr(report, f"{name}_interval"):
            low, high = bounds[0] * sqrt(MIN_LOSS_RATIO), bounds[1] * sqrt(MAX_SQUARED_ERROR_RATIO)
            setattr(report, f"{name}_interval", (low, high))
