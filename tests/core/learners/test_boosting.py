import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from core.learners.boosting.fit import BinnedDataset, fit_boosted_trees
from core.learners.boosting.grower import SQUARED_ERROR, BinnedNodes, BinnedRows, GrowthParams, grow_binned_trees
from core.learners.dataset import WeightedRows
from core.learners.losses import LogLoss, SquaredError, softmax

CATEGORICAL = np.array([False, False, False, True])


def make_table(row_count, seed=0, category_count=12):
    rng = np.random.default_rng(seed)
    Z = np.column_stack([rng.normal(size=(row_count, 3)), rng.integers(category_count, size=row_count)]).astype(
        np.float32
    )
    signal = 2 * np.sin(2 * Z[:, 0]) + Z[:, 1] * Z[:, 2] + (Z[:, 3] % 3 == 0)
    Z[rng.random(Z.shape) < 0.05] = np.nan
    return Z, signal + 0.5 * rng.normal(size=row_count)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 300), st.sampled_from([2, 12, 60]))
def test_to_forest_reproduces_scores_of_binned_trees(seed, row_count, category_count):
    Z, y = make_table(row_count, seed, category_count)
    data, ones = (
        BinnedDataset.from_rows(WeightedRows.from_unweighted(Z, y), CATEGORICAL),
        np.ones(row_count, np.float32),
    )
    binned, scores = (
        BinnedRows(data.bins, data.binner.n_bins, y.astype(np.float32), ones, ones),
        np.zeros((row_count, 1), np.float32),
    )
    roots, nodes = grow_binned_trees(
        binned, scores, GrowthParams(SQUARED_ERROR, 4, 0.2, 1.0, 1.0, 3, 1), 5, np.uint64(seed)
    )
    assert np.allclose(data.binner.to_forest(roots, BinnedNodes(*nodes)).predict_scores(Z), scores, atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@threadpool_limits.wrap(limits=1)  # OpenMP's threads spin while another test holds a core
def test_loss_is_within_five_percent_of_scikit_learn(n_classes):
    Z, y = make_table(6000)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    data = BinnedDataset.from_rows(WeightedRows.from_unweighted(Z[:3000], y[:3000]), CATEGORICAL)
    loss = LogLoss(n_classes) if n_classes else SquaredError()
    scores = fit_boosted_trees(data, np.arange(300), loss, 0, None).predict_scores(Z[3000:])
    peer = (HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor)(
        max_iter=40, categorical_features=CATEGORICAL
    ).fit(Z[:3000], y[:3000])
    if n_classes:
        assert log_loss(y[3000:], softmax(scores)) < 1.05 * log_loss(y[3000:], peer.predict_proba(Z[3000:]))
    else:
        assert mean_squared_error(y[3000:], scores) < 1.05 * mean_squared_error(y[3000:], peer.predict(Z[3000:]))


def test_domain_intercepts_prevent_splits_on_a_column_that_only_identifies_the_domain():
    rng, site = np.random.default_rng(0), np.arange(2000) % 8
    Z, y = (site + 0.1 * rng.normal(size=2000)).astype(np.float32)[:, None], site + rng.normal(size=2000)

    def fit_and_predict(domain):
        data = BinnedDataset.from_rows(WeightedRows(Z, y, np.ones(2000), domain), np.zeros(1, bool))
        return fit_boosted_trees(data, np.arange(500), SquaredError(), 0, None).predict_scores(Z)

    pooled, by_site = fit_and_predict(None), fit_and_predict(site)
    assert by_site.std() < 0.2 < 2 < pooled.std()
    assert by_site.mean() == pytest.approx(3.5, abs=0.1)
