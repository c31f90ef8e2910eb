"""The losses that learners minimize, so that one learner serves classification and regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from core.utils.arrays import Floats, Ints

SQUARED_ERROR, BINARY, MULTINOMIAL = range(3)  # by which kernels know a loss
MAX_NEWTON_STEP = 5.0  # for one row, in log odds; a numerical safeguard


def softmax(scores: Floats) -> Floats:
    """Apply the softmax over the last axis. SciPy's is several times slower on small arrays."""
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class LogLoss:
    """Cross-entropy. A model has a score per class. Fits use margins: the scores, or the difference of two."""

    is_quadratic: ClassVar[bool] = False
    n_classes: int

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @property
    def n_margins(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def kernel_code(self) -> int:
        return BINARY if self.n_classes == 2 else MULTINOMIAL

    def to_margins(self, scores: Floats) -> Floats:
        return scores[..., 1:] - scores[..., :1] if self.n_classes == 2 else scores

    def to_scores(self, margins: Floats) -> Floats:
        return margins * np.array([-0.5, 0.5]) if self.n_classes == 2 else margins

    def to_means(self, scores: Floats) -> Floats:
        """Return the expected value of `encode_targets`: the class probabilities."""
        return softmax(scores)

    def encode_targets(self, y: Ints) -> Floats:
        """Return (rows, outputs) one-hot labels."""
        return (y[:, None] == np.arange(self.n_classes)).astype(np.float32)

    def fit_constant(self, y: Ints, weights: Floats) -> Floats:
        """Return the best constant margins, under Jeffreys' prior."""
        return self.to_margins(np.log(np.bincount(y, weights, self.n_classes) + 0.5 * weights.mean()))

    def compute_losses(self, margins: Floats, y: Ints) -> Floats:
        if self.n_classes == 2:
            return np.logaddexp(0, margins[:, 0] * (1 - 2 * y))
        return -np.log(softmax(margins)[np.arange(len(y)), y] + 1e-30)

    def compute_derivatives(self, margins: Floats, y: Ints) -> tuple[Floats, Floats]:
        """Return the negative gradient and the hessian's diagonal, each (rows, margins)."""
        predicted = expit(margins) if self.n_classes == 2 else softmax(margins)
        residuals = (y[:, None] if self.n_classes == 2 else self.encode_targets(y)) - predicted
        return residuals, np.maximum(predicted * (1 - predicted), np.abs(residuals) / MAX_NEWTON_STEP) + 1e-9


@dataclass(frozen=True)
class SquaredError:
    """Half the squared error. A model has one score, which is also its margin."""

    is_quadratic: ClassVar[bool] = True
    n_classes: ClassVar[int] = 0
    n_outputs: ClassVar[int] = 1
    n_margins: ClassVar[int] = 1
    kernel_code: ClassVar[int] = SQUARED_ERROR

    def to_margins(self, scores: Floats) -> Floats:
        return scores

    def to_scores(self, margins: Floats) -> Floats:
        return margins

    def to_means(self, scores: Floats) -> Floats:
        return scores

    def encode_targets(self, y: Floats) -> Floats:
        return y[:, None]

    def fit_constant(self, y: Floats, weights: Floats) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def compute_losses(self, margins: Floats, y: Floats) -> Floats:
        return np.square(y - margins[:, 0]) / 2

    def compute_derivatives(self, margins: Floats, y: Floats) -> tuple[Floats, Floats]:
        return y[:, None] - margins, np.ones(margins.shape)


Loss = LogLoss | SquaredError
