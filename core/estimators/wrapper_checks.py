"""Rejects the data that a scikit-learn wrapper has made inconsistent.

Wrappers scale `X`, encode `y` or rely on `classes_`, but pass `sources` and `unlabeled` through unchanged. Each check
looks for that inconsistency in the data. All wrappers except `Pipeline` fit a clone, so where the same data could also
come from a valid direct call, only a clone is rejected. No check changes a model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from core.columns import Labels, Table, as_table, format_value, quote_values
from core.errors import InputError
from core.inputs import SourceTable, TrainingInputs
from core.problem import MIN_UNLABELED_ROWS, TransferProblem
from core.utils.arrays import Bools, Floats
from core.utils.statistics import compute_moments

MAX_SAMPLED_ROWS = 1000
# A larger difference of means, in standard deviations, or a larger ratio of standard deviations, is another scale.
MAX_SCALE_DIFFERENCE = 3.0
# How far a scaled column's statistics may be from 0 and 1: rounding errors, or also the sampling error of a fold.
EXACT_TOLERANCE, FOLD_TOLERANCE = 1e-4, 0.5


def check_label_codes(y: Any, sources: Sequence[SourceTable]) -> None:
    """Reject a `y` that may be the output of a `LabelEncoder`, if the sources have labels that are not its codes."""
    if not (isinstance(y, np.ndarray) and y.dtype.kind in "iu"):
        return
    codes = np.unique(y).tolist()
    if codes != list(range(len(codes))):
        return
    for source in sources:
        labels = Labels(source.y, as_table(source.X).row_count, "a source", source.label_map)
        indices = labels.match_values(codes)
        if others := [value for value, index in zip(labels.values, indices, strict=True) if index < 0]:
            raise InputError(
                f"y has the labels {quote_values(codes)}, and a source has {quote_values(others)}. Wrappers such as "
                "VotingClassifier and cross_val_predict replace y by such codes, but leave `sources` unchanged.",
                advice="Encode the labels of y and of the sources as 0, 1, ... yourself, and remove the source rows of "
                "classes that y lacks. If both already use the same labels, pass y as a pandas Series, or set "
                "`source_classes` to True.",
                code="encoded_labels",
                options=["sources", "source_classes"],
                labels=list(map(format_value, others)),
            )


def check_source_classes(y: Any, inputs: TrainingInputs[Any], row_count: int) -> None:
    """Reject classes that only a source has. Some wrappers need `classes_` to be those of `y`, and others do not."""
    classes = inputs.classes.tolist()
    indices = Labels(y, row_count, "y").match_values(classes)
    if others := [label for index, label in enumerate(classes) if index not in indices]:
        raise InputError(
            f"The sources have classes that y lacks: {quote_values(others)}. This estimator is a clone, as in "
            "scikit-learn's wrappers, some of which cannot handle additional probability columns.",
            advice="Set `source_classes` to False for calibration, voting and probability scores, or to True to "
            "predict those classes.",
            code="source_classes_required",
            options=["source_classes"],
            labels=list(map(format_value, others)),
        )


def check_scales(
    table: Table, inputs: TrainingInputs[Any], sources: Sequence[SourceTable], has_unlabeled: bool, is_clone: bool
) -> None:
    """Reject `sources` and `unlabeled` if `table`, the `X` of `fit`, was transformed and they were not."""
    problem = inputs.problem
    is_transfer = isinstance(problem, TransferProblem)
    X = _sample_rows(problem.target.X if is_transfer else problem.rows.X)
    is_numeric = np.array([column.kind == "numeric" for column in inputs.schema.columns])
    is_continuous = is_numeric & ((np.diff(np.sort(X, axis=0), axis=0) > 0).sum(axis=0) > 1)
    others = [("unlabeled", _sample_rows(problem.unlabeled))] if has_unlabeled and problem.unlabeled is not None else []
    # A transformer usually returns an array, whose columns no longer match those of a data frame by name.
    lost_names = not table.has_names and any(as_table(source.X).has_names for source in sources)
    for source in problem.sources if sources else ():
        indices, source_X = source.column_indices, _sample_rows(source.X)
        by_index = lost_names and indices.max() < 0 and source_X.shape[1] == X.shape[1]
        others.append(("sources", source_X if by_index else np.where(indices >= 0, source_X[:, indices], np.nan)))

    options = [option for option, other in others if _have_different_scales(X, other, is_continuous)]
    if options and not _is_scaled(inputs.schema.encode(table).X[:, is_continuous], is_clone):
        # Sources may be in any units. The target's own unlabeled rows must overlap with it under any transformation.
        is_disjoint = (
            is_transfer and options[0] == "unlabeled" and _have_disjoint_ranges(X, others[0][1], is_continuous)
        )
        options = ["unlabeled"] * is_disjoint
    if options := sorted(set(options)):
        raise InputError(
            f"X and `{'` and `'.join(options)}` are on different scales in most columns. X seems to have been "
            "transformed, as by a Pipeline, which passes only X through its earlier steps.",
            advice="Fit without the Pipeline, since text, missing values and scales need no preprocessing. Or "
            "transform every table yourself, or put all rows in X and name their sites in `domains`.",
            code="untransformed_tables",
            options=[*options, "domains"],
        )


def _sample_rows(X: Floats) -> Floats:
    return X[:: -(-len(X) // MAX_SAMPLED_ROWS)]


def _have_different_scales(X: Floats, other: Floats, column_mask: Bools) -> bool:
    """Return whether at least half of the compared columns differ in their mean or standard deviation."""
    (mean, std), (other_mean, other_std) = compute_moments(X), compute_moments(other)
    differs = np.maximum(np.abs(mean - other_mean), other_std) > MAX_SCALE_DIFFERENCE * std
    differs |= std > MAX_SCALE_DIFFERENCE * other_std
    differs = differs[column_mask & (other_std > 0)]
    return bool(len(differs) and differs.mean() >= 0.5)


def _have_disjoint_ranges(X: Floats, other: Floats, column_mask: Bools) -> bool:
    """Return whether at least half of the columns, and more than one, have ranges that do not overlap."""
    is_disjoint = (np.fmax.reduce(X) < np.fmin.reduce(other)) | (np.fmin.reduce(X) > np.fmax.reduce(other))
    return bool(len(X) >= MIN_UNLABELED_ROWS and is_disjoint[column_mask].sum() >= max(2, column_mask.sum() / 2))


def _is_scaled(X: Floats, is_clone: bool) -> bool:
    """Return whether most columns have the statistics of the output of a standard, robust or min-max scaler."""
    lower, median, upper = np.nanquantile(X, [0.25, 0.5, 0.75], axis=0)
    mean, std = compute_moments(X)
    deviations = [(mean, std - 1), (median, upper - lower - 1), (0 * mean, np.nanmax(np.abs(X), axis=0) - 1)]
    tolerance = FOLD_TOLERANCE if is_clone else EXACT_TOLERANCE
    return bool(((np.abs(deviations).max(axis=1) <= tolerance).mean(axis=1) > 0.5).any())
