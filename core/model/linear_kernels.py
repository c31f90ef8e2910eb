"""Compiled evaluation of a linear model's terms. Sums run in term order, so a row's result is independent of others."""

from enum import IntEnum

import numpy as np

from core.utils.arrays import Floats, Ints
from core.utils.jit import inlined, kernel

FEATURE_LIMIT = 1e100  # keeps the scores of extreme values finite


class TermKind(IntEnum):
    LINEAR = 0
    SQRT = 1
    CATEGORY = 2
    MISSING = 3


@inlined
def _compute_feature(x: float, kind: int, origin: float, span: float, low: float, high: float, fill: float) -> float:
    if kind == TermKind.MISSING.value:
        return 1.0 if x != x else 0.0
    if x != x:
        return fill
    if kind == TermKind.CATEGORY.value:
        return 1.0 if x == origin else 0.0
    scaled = (x - origin) / span
    if kind == TermKind.SQRT.value:
        scaled = np.copysign(np.sqrt(abs(scaled)), scaled)
    return min(max(scaled, low, -FEATURE_LIMIT), high, FEATURE_LIMIT)


@kernel
def fill_features(
    X: Floats,
    out: Floats,
    column: Ints,
    kind: Ints,
    origin: Floats,
    span: Floats,
    low: Floats,
    high: Floats,
    fill: Floats,
) -> None:
    """Write the (rows, terms) design matrix of `X` to `out`."""
    for row in range(len(X)):
        for term in range(len(column)):
            x = X[row, np.uint32(column[term])]
            out[row, term] = _compute_feature(
                x, kind[term], origin[term], span[term], low[term], high[term], fill[term]
            )


@kernel
def fill_scores(X: Floats, out: Floats, coef: Floats, intercept: Floats, terms: tuple[np.ndarray, ...]) -> None:
    """Write the (rows, outputs) scores of `X` to `out`."""
    features = np.empty((1, len(coef)))
    for row in range(len(X)):
        fill_features(X[row : row + 1], features, *terms)
        for output in range(len(intercept)):
            out[row, output] = intercept[output]
        for term in range(len(coef)):
            feature = features[0, term]
            if feature != 0:
                for output in range(len(intercept)):
                    out[row, output] += feature * coef[term, output]


@kernel
def attribute_terms(
    X: Floats, out: Floats, slopes: Floats, coef: Floats, center: Floats, terms: tuple[np.ndarray, ...]
) -> None:
    """Add each term's effect, relative to `center`, to its column in `out`."""
    column, features = terms[0], np.empty((1, len(coef)))
    for row in range(len(X)):
        fill_features(X[row : row + 1], features, *terms)
        for term in range(len(coef)):
            effect = 0.0
            for output in range(coef.shape[1]):
                effect += slopes[row, output] * coef[term, output]
            out[row, column[term]] += (features[0, term] - center[term]) * effect
