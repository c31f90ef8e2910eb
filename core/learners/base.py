"""The interface of a learner, which fits a member to weighted rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

import numpy as np

from core import hyperparameters as hp
from core.learners.dataset import WeightedRows
from core.learners.losses import Loss
from core.learners.member import Member
from core.learners.scaling import MonotoneScaler


@dataclass(frozen=True)
class Budget:
    """Limits on one fit. A fold's member gets less than the final one."""

    n_trees: int
    rows_per_tree: int
    max_leaves: int
    max_rounds: int | None = None  # of boosting, over all of a member's fits
    is_final: bool = False
    threads: int = 1


class ScoreKind(StrEnum):
    """The meaning of a learner's scores, which decides how they are calibrated."""

    CALIBRATED = "calibrated"  # log odds, or numbers
    VOTES = "votes"  # scaled class fractions
    LIKELIHOODS = "likelihoods"  # log likelihood ratios up to a factor, without the class priors


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """A method of fitting. It holds no data, so one instance serves every problem."""

    score_kind: ClassVar[ScoreKind] = ScoreKind.CALIBRATED
    is_forest: ClassVar[bool] = False  # forests share the model's tree budget

    name: str

    def get_name(self, loss: Loss) -> str:
        """Return the name that the report shows."""
        return self.name

    @abstractmethod
    def fit(
        self, dataset: WeightedRows, scaler: MonotoneScaler, loss: Loss, budget: Budget, rng: np.random.Generator
    ) -> Member:
        """Fit a member to `dataset`, in the space of `scaler`."""


def compute_score_scale(kind: ScoreKind, n_classes: int) -> float:
    """Return the factor that brings uncalibrated scores to about the scale of log odds."""
    scale, exponent = hp.VOTE_SCALE if kind == ScoreKind.VOTES else hp.DISCRIMINANT_SCALE
    return float(scale * (n_classes / 3) ** exponent)


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
