"""Small models whose predictions can be computed by hand."""

from dataclasses import replace

import numpy as np

from core.columns import Column, Schema
from core.model import QUANTILE_LEVELS, ClassificationHead, Forest, LinearModel, Model, RegressionHead, TermKind


def small_model(costs=None):
    """Build a classifier with one tree, and a single-leaf tree of weight 0.

    `age` above 50, or missing, is sick. Otherwise `town` Ely is sick with probability 0.75, and other towns are well.
    """
    forest = Forest(
        n_features=2,
        roots=np.array([0, 5], np.int32),
        weights=np.array([1.0, 0.0]),
        feature=np.array([0, 1, 0, 0, 0, 0], np.int32),
        threshold=np.array([50, 0, np.inf, np.inf, np.inf, np.inf]),
        left=np.array([1, 3, 2, 3, 4, 5], np.int32),
        missing_right=np.array([True, False, False, False, False, False]),
        category_bits=np.array([0, 0b10, 0, 0, 0, 0], np.uint32),
        value=np.array([[0.5, 0.5], [0.25, 0.75], [1, 0], [0, 1], [0.75, 0.25], [0.5, 0.5]], np.float32),
    )
    columns = (Column(name="age", kind="numeric"), Column(name="town", kind="categorical", categories=("Åre", "Ely")))
    return Model(Schema(columns=columns), [forest], [1.0], ClassificationHead(("sick", "well"), costs=costs))


def number_model(log_offset=None):
    """Build a regressor: age / 10 (4 if missing), plus 1 in Ely, plus 2 above age 50, with residuals in [-1, 1]."""
    small = small_model()
    value = np.array([[1], [0], [2], [0], [0], [0]])
    forest = replace(small.merge_trees(), value=value, missing_right=np.zeros(6, bool))
    linear = LinearModel(
        n_features=2,
        column=[0, 1],
        kind=[TermKind.LINEAR, TermKind.CATEGORY],
        origin=[0, 1],
        span=[10, 1],
        low=[0, 0],
        high=[10, 1],
        fill=[4, 0],
        center=[5, 0.5],
        coef=[[0.5], [0.5]],
        intercept=[0],
    )
    return Model(small.schema, [forest, linear], [1, 2], RegressionHead(log_offset, 2 * QUANTILE_LEVELS - 1))


def make_scale_model(coef):
    """Build a residual scale model with three terms: column 0 is missing, column 1 has the code 1, and the score."""
    return LinearModel(
        n_features=3,
        column=[0, 1, 2],
        kind=[TermKind.MISSING, TermKind.CATEGORY, TermKind.LINEAR],
        origin=[0, 1, 0],
        span=np.ones(3),
        low=np.full(3, -10),
        high=np.full(3, 10),
        fill=np.zeros(3),
        center=np.zeros(3),
        coef=coef,
        intercept=[0, 0],
    )


def with_random_head(model, rng):
    """Give a two-column regressor a random link, bias, floor, ceiling and residual scale."""
    head = RegressionHead(
        log_offset=rng.choice([None, 1.0]),
        residual_quantiles=np.sort(rng.normal(rng.normal(), size=len(QUANTILE_LEVELS))),
        bias=rng.normal(),
        floor=rng.choice([None, 0.0, 3.0]),
        ceiling=rng.choice([None, 6.0, 500.0]),
        residual_scale=make_scale_model(rng.normal(size=(3, 2)) / [5, 1]) if rng.random() < 0.8 else None,
    )
    return replace(model, head=head)
