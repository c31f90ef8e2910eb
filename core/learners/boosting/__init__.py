"""Histogram-based regression trees: gradient boosting, and random forests for a numeric outcome."""
