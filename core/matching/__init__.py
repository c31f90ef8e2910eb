"""Schema matching: finds the columns, units, codes and labels of a source that correspond to the target's.

Training calls `sources.repair_sources` and `labels.find_mislabeled_domains`. They are not imported here, since they
load SciPy's solvers, which the API process does not need at start-up.
"""

from core.matching.label_columns import LabelColumn, MergedClasses, merge_classes
from core.matching.schemas import (
    ColumnPair,
    LabelPairs,
    Maps,
    Proposals,
    SourceMatch,
    build_match_warnings,
    build_mislabeled_warning,
)

__all__ = [
    "ColumnPair",
    "LabelColumn",
    "LabelPairs",
    "Maps",
    "MergedClasses",
    "Proposals",
    "SourceMatch",
    "build_match_warnings",
    "build_mislabeled_warning",
    "merge_classes",
]
