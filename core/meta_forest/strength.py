"""Breiman's strength and correlation of a forest's trees, which the paper's Eq. 1 is based on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from core.model import Forest
from core.utils.arrays import Floats, Ints


class Strength(NamedTuple):
    """The report's fields, each None if it could not be measured."""

    strength: float | None = None
    correlation: float | None = None
    error_bound: float | None = None


def collect_votes(forests: Sequence[tuple[Forest, float, Floats]]) -> tuple[Floats, Ints]:
    """Return the tree weights and the (rows, trees) votes of several (forest, weight, rows) entries."""
    weights = [weight * forest.weights for forest, weight, _ in forests]
    votes = [forest.value.argmax(axis=1)[forest.apply(X)] for forest, _, X in forests]
    return np.concatenate(weights), np.hstack(votes)


def measure_strength(folds: Iterable[tuple[Floats, Ints, Ints]], n_classes: int) -> Strength:
    """Measure from each fold's tree weights, (rows, trees) votes on held-out rows, and true labels."""
    margins, margin_stds, sizes = [], [], []
    for weights, votes, y in folds:
        weights, rows = weights / weights.sum(), np.arange(len(y))
        cells = (rows[:, None] * n_classes + votes).ravel()
        tally = np.bincount(cells, np.tile(weights, len(y)), len(y) * n_classes).reshape(len(y), n_classes)
        tally[rows, y] = -1
        raw_margins = (votes == y[:, None]).astype(float) - (votes == tally.argmax(axis=1)[:, None])
        margins.append(raw_margins @ weights)
        margin_stds.append(raw_margins.std(axis=0) @ weights)
        sizes.append(len(y))
    if not margins:
        return Strength()
    strength, std = float(np.concatenate(margins).mean()), np.average(margin_stds, weights=sizes)
    if std == 0:
        return Strength(strength)
    correlation = min(1.0, float(np.average([margin.var() for margin in margins], weights=sizes) / std**2))
    return Strength(strength, correlation, correlation * (1 - strength**2) / strength**2 if strength > 0 else None)
