"""Validation helpers for model parts. A model file is untrusted input, and the kernels do no bounds checks."""

import numpy as np

from core.errors import ModelFormatError
from core.utils.arrays import Floats

MAX_DEPTH = 1024
MAX_NUMBER = np.float64(1e90)  # a weight times a coefficient times a feature stays finite
SUM_TOLERANCE = 1e-3


def is_bounded(numbers: Floats) -> bool:
    """Return whether every number is finite and at most `MAX_NUMBER` in magnitude."""
    return bool((abs(numbers) <= MAX_NUMBER).all())


def check_fractions(fractions: Floats, name: str) -> None:
    """Raise `ModelFormatError` unless `fractions` lie in [0, 1] and sum to 1 along the last axis."""
    require(((fractions >= 0) & (fractions <= 1 + SUM_TOLERANCE)).all(), f"its {name} are not between 0 and 1")
    require((abs(fractions.sum(axis=-1) - 1) < SUM_TOLERANCE).all(), f"its {name} do not add up to 1")


def make_corruption_error(defect: str) -> ModelFormatError:
    """Create the error for a model that fails validation. `defect` describes the failed check."""
    return ModelFormatError(
        f"The model is corrupt: {defect}.",
        code="invalid_model_file",
        advice="Restore it from a backup, or train it again.",
        defect=defect,
    )


def require(condition: bool | np.bool_, defect: str) -> None:
    """Raise `ModelFormatError` with the description `defect` unless `condition` is true."""
    if not condition:
        raise make_corruption_error(defect)
