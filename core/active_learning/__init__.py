"""Pool-based active learning: selection of the most informative rows to label."""

from core.active_learning.selection import (
    MAX_CANDIDATES,
    MAX_SUGGESTIONS,
    infer_pool_schema,
    sample_candidates,
    select_candidates,
    suggest,
)

__all__ = [
    "MAX_CANDIDATES",
    "MAX_SUGGESTIONS",
    "infer_pool_schema",
    "sample_candidates",
    "select_candidates",
    "suggest",
]
