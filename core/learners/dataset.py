"""Weighted training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from core import hyperparameters as hp
from core.learners.forest.grower import compute_inclusion_probabilities
from core.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class WeightedRows:
    """Scaled rows in float32. `y` holds class indices or standardized numbers."""

    Z: Floats
    y: np.ndarray
    weights: Floats  # relative
    domain: Ints | None = None  # if set, learners that can fit an intercept per domain do so
    groups: Ints | None = None  # of related rows
    offset: Floats | None = None  # (rows, outputs): scores that the learner's own are added to
    independence: float = 1.0  # the inverse of the design effect
    columns: Ints | None = None  # those that trees may split on; None allows all

    @classmethod
    def from_unweighted(cls, Z: Floats, y: np.ndarray) -> Self:
        return cls(Z, y, np.ones(len(y)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def counts(self) -> Floats:
        """The weights, scaled to sum to the effective sample size (Kish's, over the design effect)."""
        return self.weights * (self.independence * self.weights.sum() / (np.square(self.weights).sum() or 1))

    @property
    def intercept_indices(self) -> Ints:
        """Each row's intercept. Domains are numbered by falling size, and the smallest of many share one."""
        if self.domain is None:
            return np.zeros(len(self), np.intp)
        ranks = np.argsort(np.argsort(-np.bincount(self.domain), kind="stable"))
        return ranks.clip(max=hp.MAX_DOMAIN_INTERCEPTS - 1)[self.domain]

    def take(self, rows: Ints) -> Self:
        arrays = {name: getattr(self, name) for name in ("Z", "y", "weights", "domain", "groups", "offset")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def sample(self, max_rows: int, rng: np.random.Generator) -> Self:
        """Draw about `max_rows` rows by weight, and reweight them to represent all rows."""
        if len(self) <= max_rows and self.weights.all():
            return self
        rows, probabilities = draw_poisson_sample(self.weights, max_rows, rng)
        return replace(self.take(rows), weights=self.weights[rows] / probabilities)

    def compute_class_priors(self, n_classes: int) -> Floats:
        return np.bincount(self.y, self.weights, n_classes) / self.weights.sum()

    def with_class_priors(self, priors: Floats) -> Self:
        """Reweight the classes that occur to the proportions of `priors`."""
        ratios = priors / np.maximum(self.compute_class_priors(len(priors)), 1e-30)
        return replace(self, weights=self.weights * ratios[self.y])


def draw_poisson_sample(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw about `size` rows by weight. Return their indices and inclusion probabilities."""
    probabilities = compute_inclusion_probabilities(weights, size) * (weights > 0)
    rows = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return rows, probabilities[rows]


def concatenate_rows(datasets: Sequence[WeightedRows], fractions: Sequence[float]) -> WeightedRows:
    """Stack `datasets`, scaling each one's weights to sum to its entry of `fractions`."""
    parts = [(rows, fraction) for rows, fraction in zip(datasets, fractions, strict=True) if fraction and len(rows)]
    return WeightedRows(
        np.concatenate([rows.Z for rows, _ in parts], dtype=np.float32),
        np.concatenate([rows.y for rows, _ in parts]),
        np.concatenate([rows.weights * (fraction / rows.weights.sum()) for rows, fraction in parts]),
    )
