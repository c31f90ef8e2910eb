"""The maximum mean discrepancy (MMD) between all pairs of domains, in time linear in the sampled rows."""

import numpy as np
from scipy.spatial.distance import pdist

from core.learners.sklearn_forest import OneHotEncoding
from core.problem import LabeledData
from core.utils.arrays import Floats, Ints
from core.utils.statistics import compute_moments

ROWS_PER_DOMAIN = 200
SCALING_SAMPLE_ROWS = 500  # for the column means and standard deviations
BANDWIDTH_SAMPLE_ROWS = 64  # for the median distance
FREQUENCY_COUNT = 256
MAX_Z_SCORE = 1e3  # keeps outliers within the range of float32


def compute_domain_mmd(
    rows: LabeledData, domain: Ints, n_domains: int, seed: int, row_indices: Ints | None = None
) -> Floats:
    """Return the (domains, domains) MMD matrix, from 0 to sqrt(2). A domain with no row in `row_indices` gets 0.

    The kernel is Gaussian on standardized columns, with the median distance as bandwidth. Random Fourier features
    (Rahimi and Recht, 2007) approximate it, so each domain reduces to one mean embedding. The squared MMD uses the
    unbiased estimator, because the biased one overstates the distances of small domains.
    """
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(domain) if row_indices is None else row_indices)
    sample = rows.X[shuffled[:SCALING_SAMPLE_ROWS]]
    one_hot = OneHotEncoding.fit(sample, rows.categorical)
    features = one_hot.transform(sample)
    mean, std = np.nan_to_num(compute_moments(features))
    is_varying = (np.fmax.reduce(features) > np.fmin.reduce(features)) & (std > 0)
    scale = np.divide(1, std, out=np.zeros_like(std), where=is_varying)

    def standardize(indices: Ints) -> Floats:
        z_scores = (
            ((one_hot.transform(rows.X[indices]) - mean) * scale).clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32)
        )
        z_scores[np.isnan(z_scores)] = 0
        return z_scores

    distances = pdist(standardize(shuffled[:BANDWIDTH_SAMPLE_ROWS]))
    bandwidth = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    frequencies = rng.standard_normal((len(mean), FREQUENCY_COUNT), np.float32) / bandwidth

    sizes = np.bincount(domain[shuffled], minlength=n_domains)
    domain_rows = np.split(shuffled[np.argsort(domain[shuffled], kind="stable")], np.cumsum(sizes)[:-1])
    embeddings = np.zeros((n_domains, 2 * FREQUENCY_COUNT))
    for index in np.flatnonzero(sizes):
        angles = standardize(domain_rows[index][:ROWS_PER_DOMAIN]) @ frequencies
        embeddings[index] = np.concatenate([np.cos(angles).mean(axis=0), np.sin(angles).mean(axis=0)])

    between = embeddings @ embeddings.T / FREQUENCY_COUNT
    sample_sizes = sizes.clip(max=ROWS_PER_DOMAIN)
    # The unbiased estimate excludes the terms k(x, x) = 1.
    within = np.where(sample_sizes > 1, (sample_sizes * between.diagonal() - 1) / (sample_sizes - 1).clip(1), 1)
    squared = within[:, None] + within - 2 * between
    is_comparable = np.outer(sizes > 0, sizes > 0) & ~np.eye(n_domains, dtype=bool)
    return np.sqrt(squared.clip(0, 2)) * is_comparable
