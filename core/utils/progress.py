"""The progress callback of long tasks."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""A callback that receives the completed fraction, from 0 to 1, and the name of the current stage."""


def ignore_progress(fraction: float, stage: str) -> None:
    """Discard a progress update. This is the default callback."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return the callback for a step that fills the fractions from `start` to `end` of `progress`."""
    return lambda fraction, stage: progress(start + fraction * (end - start), stage)
