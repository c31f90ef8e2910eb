"""Time and memory measurement. It imports only the standard library, because peer environments import it too."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any


@dataclass(frozen=True)
class Timed:
    """The duration and the return value of a call."""

    seconds: float
    result: Any


def time_fastest(function: Callable[[], Any], budget: float = 0) -> Timed:
    """Call `function` repeatedly for `budget` seconds, at least once, and return the minimum duration."""
    min_seconds, deadline = float("inf"), perf_counter() + budget
    while True:
        start = perf_counter()
        result = function()
        end = perf_counter()
        min_seconds = min(min_seconds, end - start)
        if end >= deadline:
            return Timed(min_seconds, result)


def time_call(function: Callable[[], object]) -> float:
    """Return the duration of one call in seconds."""
    return time_fastest(function).seconds


def read_peak_memory(pid: int) -> int:
    """Return the peak resident bytes of a Linux process, or 0 for a zombie. `getrusage` would include the parent's."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
