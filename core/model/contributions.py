"""Decomposes a probability or a predicted number into a base value and one contribution per column."""

from typing import NamedTuple

import numpy as np

from core.model.model import Ensemble
from core.utils.arrays import Floats, Ints


class Attribution(NamedTuple):
    """An additive explanation: for each row, `base` plus its (rows, columns) `contributions` equals `value`."""

    value: Floats
    base: Floats
    contributions: Floats


def compute_contributions(model: Ensemble, X: Floats, scores: Floats, outputs: Ints) -> Attribution:
    """Attribute the output `outputs[i]` of row i, with raw scores `scores[i]`, to the columns.

    The components attribute the scores, and integrated gradients propagate that attribution through the head.
    """
    head = model.head
    base_scores = np.sum([weight * component.base_scores for component, weight in model.weighted_components], axis=0)
    slopes = head.compute_slopes(base_scores, scores, outputs)
    amounts = np.zeros(X.shape)
    for component, weight in model.weighted_components:
        amounts += weight * component.compute_contributions(X, slopes)
    value = head.compute_response(scores).reshape(scores.shape)[np.arange(len(X)), outputs]
    base = head.compute_response(base_scores[None]).ravel()[outputs]
    remainder, magnitude = value - base - amounts.sum(axis=1), np.abs(amounts).sum(axis=1)
    amounts += np.abs(amounts) * np.divide(remainder, magnitude, out=np.zeros(len(X)), where=magnitude > 0)[:, None]
    return Attribution(value, base, amounts)


def compute_importances(model: Ensemble, X: Floats, scores: Floats) -> Floats:
    """Compute each column's fraction of the absolute contributions to the prediction or the most probable class."""
    magnitude = np.abs(compute_contributions(model, X, scores, scores.argmax(axis=1)).contributions).sum(axis=0)
    return magnitude / magnitude.sum() if magnitude.any() else magnitude
