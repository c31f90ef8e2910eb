"""Drift detection: how new rows differ from a model's training rows, and the effect on its performance."""
