import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression

from core.learners.dataset import WeightedRows
from core.learners.discriminant import fit_discriminant
from core.learners.linear import fit_glm
from core.learners.losses import LogLoss, SquaredError
from core.learners.scaling import MonotoneScaler


def fit_scaled_discriminant(X, y, categorical, shrinkage):
    scaler = MonotoneScaler.fit(X, categorical)
    Z = scaler.transform(X)
    return Z, fit_discriminant(WeightedRows.from_unweighted(Z, y), scaler, y.max() + 1, shrinkage)


def test_discriminant_without_shrinkage_matches_scikit_learn():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = (rng.normal(size=(300, 4)) + np.eye(4)[y]) @ rng.normal(size=(4, 4))
    Z, linear = fit_scaled_discriminant(X, y, np.zeros(4, bool), 1e-7)
    assert np.array_equal(linear.predict_scores(Z).argmax(axis=1), LinearDiscriminantAnalysis().fit(Z, y).predict(Z))


def test_discriminant_with_more_columns_than_rows_matches_direct_solution():
    rng, y = np.random.default_rng(0), np.arange(10) % 2
    Z, linear = fit_scaled_discriminant(rng.normal(size=(10, 40)), y, np.zeros(40, bool), 0.01)
    means = np.array([Z[y == label].mean(axis=0) for label in (0, 1)])
    within = (Z - means[y]).T @ (Z - means[y]) / 10
    direction = np.linalg.solve(within + 0.01 * Z.var(axis=0).sum() * np.eye(40), means[1] - means[0])
    assert np.corrcoef(direction, linear.coef[:, 1])[0, 1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("sentinel", [False, True])
def test_restored_discriminant_gives_equal_scores_for_every_column_type(sentinel):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    flag, code = rng.random(600) < 0.2 + 0.2 * y, (rng.integers(20, size=600) + 10 * y)
    X = np.column_stack([500 + rng.exponential(size=600) * (1 + y), flag, code]).astype(float)
    X[-1, 0] = 1e30 if sentinel else 500
    scaler = MonotoneScaler.fit(X, np.array([False, False, True]))
    linear = fit_discriminant(WeightedRows.from_unweighted(scaler.transform(X), y), scaler, 3, 0.01)
    X[:5, 2], X[5:10, 2], X[10:15, 0] = np.nan, -1, np.nan
    restored = scaler.restore_linear(linear).predict_scores(X)
    assert bool(scaler.ranked_values) == sentinel
    assert np.allclose(restored, linear.predict_scores(scaler.transform(X)), atol=0.1 if sentinel else 1e-4)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_glm_with_many_rows_matches_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    scores = X @ rng.normal(size=(3, max(n_classes, 1)))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1) if n_classes else scores[:, 0] + rng.normal(size=4000)
    loss = LogLoss(n_classes) if n_classes else SquaredError()
    coef, _ = fit_glm(X, np.ones((4000, 1)), y, np.ones(4000), loss)
    expected = (LogisticRegression() if n_classes else LinearRegression()).fit(X, y).coef_
    assert np.allclose(
        coef - (coef.mean(axis=1, keepdims=True) if n_classes > 2 else 0), np.atleast_2d(expected).T, atol=0.08
    )


def test_glm_shrinks_noise_and_fits_signal_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(30, 3))
    X = factors @ rng.normal(size=(3, 200))

    def fit_and_predict(y):
        return X @ fit_glm(X, np.ones((30, 1)), y, np.ones(30), SquaredError())[0][:, 0]

    assert fit_and_predict(rng.normal(size=30)).std() < 0.3
    assert np.allclose(fit_and_predict(factors[:, 0]), factors[:, 0], atol=0.01)
