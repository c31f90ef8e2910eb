"""The MMD between domains, against its definition."""

from math import exp, sqrt

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from core.meta_forest.domain_distance import compute_domain_mmd
from core.problem import LabeledData


def compute_mmd(X, domain, categorical=None, n_domains=None):
    categorical_mask = np.array(categorical or [False] * X.shape[1])
    return compute_domain_mmd(
        LabeledData(X, np.zeros(len(X), int), categorical_mask), domain, n_domains or domain.max() + 1, seed=0
    )


@pytest.mark.parametrize("categorical", [False, True])
def test_mmd_of_two_points_one_bandwidth_apart(categorical):
    domain = np.arange(40) % 2
    distance = sqrt(1 + 1 - 2 * exp(-1 / 2))
    actual = compute_mmd(7.0 * domain[:, None], domain, [categorical])
    assert actual == pytest.approx(np.array([[0, distance], [distance, 0]]), abs=0.07)


def test_mmd_approximates_exact_value_at_any_scale():
    domain = np.repeat(np.arange(4), 120)
    X = np.random.default_rng(0).normal(size=(480, 5)) + np.array([0, 0, 1, 3])[domain, None]
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    kernel = np.exp(-cdist(scores, scores, "sqeuclidean") / (2 * np.median(pdist(scores)) ** 2))
    np.fill_diagonal(kernel, np.nan)
    means = np.nanmean(kernel.reshape(4, 120, 4, 120), axis=(1, 3))
    expected = np.sqrt((means.diagonal()[:, None] + means.diagonal() - 2 * means).clip(0))
    assert compute_mmd(X * [1, 1e-9, 1e30, 1, 1] + [0, 0, 0, 1.7e9, 0], domain) == pytest.approx(expected, abs=0.07)


@pytest.mark.filterwarnings("error")
def test_mmd_handles_many_domains_missing_values_and_empty_domain():
    rng = np.random.default_rng(0)
    domain = rng.integers(0, 300, 3000)
    X = np.column_stack([rng.normal(size=3000) + domain % 2 * 9, np.full(3000, np.nan), np.full(3000, 0.1)])
    X[::20, 0] = np.nan
    actual = compute_mmd(X, domain, n_domains=301)
    assert np.allclose(actual, actual.T)
    assert not actual[300].any()
    assert actual[:300:2, 1:300:2].mean() > 5 * actual[:300:2, :300:2].mean()
