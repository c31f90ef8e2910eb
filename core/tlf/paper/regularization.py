"""The regularizers of TLF's projection: the MMD matrix (Eqs. 9 to 12) and the graph Laplacian (Eqs. 13 to 15).

Each matrix is indexed by the source centroids followed by the target centroids.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from core.utils.arrays import Bools, Floats, Ints

DOMAIN_CLASSIFIER_RIDGE = 0.01
MIN_NEIGHBORS = 4


def compute_mmd_matrix(source_labels: Ints, target_labels: Ints, mu: float) -> Floats:
    """Return M = (1 - mu) M_0 + mu sum_c M_c. A domain without class c is omitted from M_c."""
    labels = np.concatenate([source_labels, target_labels])
    in_source = np.arange(len(labels)) < len(source_labels)
    marginal = _compute_contrast_weights(np.ones((1, len(labels)), bool), in_source)
    conditional = _compute_contrast_weights(labels == np.unique(labels)[:, None], in_source)
    return (1 - mu) * marginal.T @ marginal + mu * conditional.T @ conditional


def compute_adaptive_factor(kernel: Floats, source_labels: Ints, target_labels: Ints) -> float:
    """Return mu = 1 - d / (d + sum_c d_c), from the proxy A-distances of all centroids and of each shared class."""
    labels = np.concatenate([source_labels, target_labels])
    in_source = np.arange(len(labels)) < len(source_labels)
    marginal = compute_proxy_a_distance(kernel, in_source)
    conditional = 0.0
    for label in np.intersect1d(source_labels, target_labels):
        members = labels == label
        conditional += compute_proxy_a_distance(kernel[np.ix_(members, members)], in_source[members])
    return conditional / (marginal + conditional) if marginal + conditional else 0.5


def compute_proxy_a_distance(kernel: Floats, in_source: Bools) -> float:
    """Return 2 (1 - 2 error) for a least-squares domain classifier: 0 at chance level, 2 if it makes no error."""
    with_bias = kernel + 1
    domain_signs = np.where(in_source, 1.0, -1.0)
    predicted_source = (
        with_bias @ np.linalg.solve(with_bias + DOMAIN_CLASSIFIER_RIDGE * np.eye(len(domain_signs)), domain_signs)
        > 1e-9
    )
    error = ((~predicted_source[in_source]).mean() + predicted_source[~in_source].mean()) / 2
    return max(0.0, float(2 * (1 - 2 * error)))


def _compute_contrast_weights(members: Bools, in_source: Bools) -> Floats:
    """Return, for each mask in `members`, the weights that compute its source mean minus its target mean."""
    source, target = members & in_source, members & ~in_source
    return source / source.sum(axis=1, keepdims=True).clip(1) - target / target.sum(axis=1, keepdims=True).clip(1)


def compute_similarities(points: Floats, affinity: str = "cosine") -> Floats:
    """Return the pairwise similarities. The Gaussian and Laplacian kernels use the median distance as bandwidth."""
    if affinity == "cosine":
        norms = np.linalg.norm(points, axis=1, keepdims=True)
        directions = points / np.where(norms > 0, norms, 1)
        return directions @ directions.T
    distances = pdist(points, "euclidean" if affinity == "gaussian" else "cityblock")
    scaled = squareform(distances / (np.median(distances[distances > 0]) if distances.any() else 1))
    return np.exp(-(scaled**2) / 2 if affinity == "gaussian" else -scaled)


def find_neighbors(similarity: Floats, labels: Ints, k: int | None = None) -> Bools:
    """Return a mask whose row i marks the `k` nearest neighbors of point i.

    If `k` is None, mark the nearest `MIN_NEIGHBORS`, then further neighbors until one has a different label than i.
    """
    point_count = len(labels)
    nearest = np.argsort(np.where(np.eye(point_count, dtype=bool), np.inf, -similarity), axis=1, kind="stable")[:, :-1]
    is_selected = np.broadcast_to(np.arange(point_count - 1) < (k or MIN_NEIGHBORS), nearest.shape)
    if k is None:
        is_selected = np.logical_and.accumulate(is_selected | (labels[nearest] == labels[:, None]), axis=1)
    neighbor_mask = np.zeros((point_count, point_count), bool)
    np.put_along_axis(neighbor_mask, nearest, is_selected, axis=1)
    return neighbor_mask


def compute_laplacian(similarity: Floats, labels: Ints, k: int | None = None) -> Floats:
    """Return L = I - D^(-1/2) B D^(-1/2). Negative cosines are clipped to 0, so that no degree is negative."""
    neighbor_mask = find_neighbors(similarity, labels, k)
    edges = np.where(neighbor_mask | neighbor_mask.T, similarity.clip(0), 0)
    degrees = edges.sum(axis=1)
    scale = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return np.eye(len(labels)) - scale[:, None] * edges * scale
