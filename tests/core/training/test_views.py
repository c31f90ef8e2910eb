import numpy as np
import pytest

from core.training.views import align_sources
from tests.core.training.tables import make_training_data

DOMAIN = np.repeat([0, 1], 400)


def align(X, y, n_classes=0):
    """Align source rows X[:400] to target rows X[400:]."""
    return align_sources(make_training_data(DOMAIN, y, X, source_count=1, n_classes=n_classes)).X


def test_source_gets_the_target_moments_and_target_rows_are_unchanged():
    X = np.random.default_rng(0).normal(size=(800, 3))
    X[:400] = 32 + 9 * X[:400]
    aligned = align(X, np.zeros(800))
    np.testing.assert_array_equal(aligned[400:], X[400:])
    np.testing.assert_allclose(aligned[:400].mean(axis=0), X[400:].mean(axis=0), atol=0.1)
    np.testing.assert_allclose(aligned[:400].std(axis=0), X[400:].std(axis=0), rtol=0.05)


def test_source_from_the_same_distribution_is_nearly_unchanged():
    X = np.random.default_rng(0).normal(size=(800, 10))
    assert abs(align(X, np.zeros(800)) - X)[:400].mean() < 0.04


def test_zeros_and_missing_values_are_preserved():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(800, 2)) * (rng.random((800, 2)) < 0.4) * np.where(DOMAIN, 1, 50)[:, None]
    X[::9] = np.nan
    aligned = align(X, np.zeros(800))
    np.testing.assert_array_equal(np.sign(aligned), np.sign(X))
    assert np.nanmean(aligned[:400]) == pytest.approx(np.nanmean(X[400:]), rel=0.2)


def test_alignment_reads_no_target_label_and_allows_for_class_priors():
    rng = np.random.default_rng(0)
    y = (rng.random(800) < np.where(DOMAIN, 0.85, 0.5)).astype(int)
    X = rng.normal(size=(800, 3)) + 3 * y[:, None]
    aligned = align(X, y, n_classes=2)
    np.testing.assert_array_equal(align(X, np.where(DOMAIN, 1 - y, y), n_classes=2), aligned)
    assert abs(aligned - X)[:400].mean() < 0.25  # matching the means would move the source by 1.05
