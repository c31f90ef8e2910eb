"""Seeded synthetic tables."""

from typing import Any

import numpy as np

CLUSTERS_PER_CLASS = 3
LABEL_NOISE = 0.05


def make_clusters(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sample overlapping normal clusters that differ in some columns. The centers do not depend on `seed`."""
    informative = min(max(5, columns // 3), 150)
    center_std = max(0.75, 2.5 / informative**0.35)  # keeps the accuracy away from chance and from 100% at every width
    centers = np.random.default_rng(columns).normal(0, center_std, (classes * CLUSTERS_PER_CLASS, informative))
    rng = np.random.default_rng([seed, rows])
    cluster = rng.integers(len(centers), size=rows)
    X = rng.standard_normal((rows, columns))
    for column in range(informative):
        X[:, column] += centers[cluster, column]
    return X, np.where(rng.random(rows) < LABEL_NOISE, rng.integers(classes, size=rows), cluster % classes)


def convert_features(X: np.ndarray, kind: str) -> np.ndarray:
    """Convert to float32: `dense` unchanged, `sparse` as counts with about 97% zeros, `categorical` as 8 codes."""
    if kind == "sparse":
        X = np.ceil(2 * (X - 2).clip(0))
    elif kind == "categorical":
        X = np.random.default_rng(0).permutation(8)[np.digitize(X, np.linspace(-2, 2, 7))]
    return X.astype(np.float32)


def to_frame(X: np.ndarray) -> Any:
    import pandas as pd

    return pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])], copy=False)
