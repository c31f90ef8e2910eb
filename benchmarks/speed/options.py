"""The options that every part receives."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.datasets import import_suite

CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Options:
    smoke: bool
    suite: Path | None

    def select[Size](self, full: Size, smoke: Size) -> Size:
        """Return `smoke` in a smoke run, and `full` otherwise."""
        return smoke if self.smoke else full

    def load_first_task(self, group: str) -> Any:
        """Return the first task of one of the suite's transfer groups."""
        return next(import_suite(self.suite).TRANSFER[group]())
