"""Studies on a user's data: learning curves for TLF, and leave-one-domain-out validation for meta-forests."""

from core.studies.shapes import (
    Comparison,
    DomainsDesign,
    LabelsDesign,
    MethodScore,
    StudyResult,
    StudyRun,
    check_design,
)
from core.studies.splits import resolve_label_counts

__all__ = [
    "Comparison",
    "DomainsDesign",
    "LabelsDesign",
    "MethodScore",
    "StudyResult",
    "StudyRun",
    "check_design",
    "resolve_label_counts",
]
