"""Access to the public data sets that benchmarks read from a directory outside the repository."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd


def import_suite(directory: Path | None) -> Any:
    """Import `suite.py`, the module that defines the data sets and their splits, from `directory`."""
    sys.path.insert(0, str(directory))
    return import_module("suite")


def split_label(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the `label` column."""
    return frame.drop(columns="label"), frame["label"]
