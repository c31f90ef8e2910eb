"""An embedding of rows in which Euclidean distance measures their dissimilarity."""

import numpy as np

from core.utils.arrays import Bools, Floats

MAX_DIMENSIONS = 32
WINSORIZED_FRACTION = 0.01  # of each tail
SKEW_THRESHOLD = 0.7  # a column with more skewness gets a square root transform
NUMERIC_SCALE = 3.4  # gives a uniform column a variance of 1, like a pair of indicators
MAX_INDICATORS = 30  # per categorical column, whose codes are in descending order of frequency
NORM_FLOOR = 0.05  # preserves part of a row's norm; otherwise a single column would map to only two points
POWER_ITERATIONS = 3


def embed_rows(X: Floats, categorical: Bools, rng: np.random.Generator) -> Floats:
    """Scale and one-hot encode the columns, normalize the rows, and project them on their principal components."""
    indicators = [codes[:, None] == np.arange(MAX_INDICATORS) for codes in X[:, categorical].T]
    indicators = [block[:, block.any(axis=0)] for block in indicators]
    points = np.hstack([_scale_numeric_columns(X[:, ~categorical]), *indicators])
    points = points.astype(np.float32) - points.mean(axis=0, dtype=np.float32)
    squared_norms = (points**2).sum(axis=1, keepdims=True)
    points /= np.sqrt(squared_norms + NORM_FLOOR * squared_norms.mean() + 1e-30)
    return scale_to_unit_variance(_project_on_principal_components(points, rng))


def scale_to_unit_variance(points: Floats) -> Floats:
    """Center `points`, and scale them to a total variance of 1."""
    centered = points - points.mean(axis=0)
    return (centered / np.sqrt((centered**2).sum(axis=1).mean() + 1e-30)).astype(np.float32)


def _scale_numeric_columns(X: Floats) -> Floats:
    """Winsorize, min-max scale, reduce skewness and center each column. Missing values are imputed with the mean."""
    is_present = ~np.isnan(X)
    count = np.maximum(is_present.sum(axis=0), 1)
    tail_count = (WINSORIZED_FRACTION * (count - 1)).round().astype(int)
    low, high = np.take_along_axis(np.sort(X, axis=0), np.array([tail_count, count - 1 - tail_count]), axis=0)
    scaled = ((X.clip(low, high) - low) / np.where(high > low, high - low, 1)).astype(np.float32)

    def center_columns(values: Floats) -> Floats:
        return np.where(is_present, values - (np.nansum(values, axis=0) / count).astype(np.float32), 0)

    deviations = center_columns(scaled)
    squares = deviations * deviations
    skew = (squares * deviations).sum(axis=0) / count / ((squares.sum(axis=0) / count) ** 1.5 + 1e-30)
    scaled[:, skew > SKEW_THRESHOLD] = np.sqrt(scaled[:, skew > SKEW_THRESHOLD])
    scaled[:, skew < -SKEW_THRESHOLD] = 1 - np.sqrt(1 - scaled[:, skew < -SKEW_THRESHOLD])
    return NUMERIC_SCALE * center_columns(scaled)


def _project_on_principal_components(points: Floats, rng: np.random.Generator) -> Floats:
    """Reduce `points` by randomized SVD. scikit-learn has one, but the API process does not import scikit-learn."""
    if min(points.shape) <= MAX_DIMENSIONS:
        return points
    basis: Floats = rng.standard_normal((len(points), min(2 * MAX_DIMENSIONS, *points.shape)), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(points @ (points.T @ basis)).Q
    directions = np.linalg.svd(basis.T @ points, full_matrices=False).Vh
    return points @ directions[:MAX_DIMENSIONS].T
