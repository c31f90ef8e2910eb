"""Dropping and imputing missing values."""

import numpy as np
import pytest

from core.errors import InputError
from core.estimators.imputation import impute, route_missing
from core.problem import DomainProblem, LabeledData, Source, TransferProblem
from tests.core.models import small_model

NAN = np.nan


def make_problem(X, y=None, categorical=None, sources=(), unlabeled=None):
    X = np.array(X, float)
    rows = LabeledData(X, np.array(y or np.arange(len(X)) % 2), np.array(categorical or [False] * X.shape[1]))
    return TransferProblem(rows, sources, unlabeled, ("a", "b"))


def make_source(*values):
    return Source(np.array(values)[:, None], np.arange(len(values)) % 2, np.array([False]), np.array([0, -1]), "old")


def test_drop_ignores_entirely_missing_column():
    problem = make_problem(
        [[1, NAN], [2, NAN], [NAN, NAN]], sources=(make_source(NAN, 5),), unlabeled=np.array([[NAN, 1], [1, NAN]])
    )
    complete, note = impute(problem, "drop", 0)
    assert (complete.target.X[:, 0].tolist(), complete.sources[0].y.tolist(), complete.unlabeled) == ([1, 2], [1], None)
    assert note.startswith("2 labeled rows")


def test_drop_rejects_loss_of_a_class_or_a_domain():
    with pytest.raises(InputError, check=lambda error: (error.code, error.options) == ("no_complete_rows", ["gaps"])):
        impute(make_problem([[1], [NAN], [2]]), "drop", 0)
    rows = make_problem([[1, 1], [2, 2], [NAN, 1], [1, NAN]]).target
    with pytest.raises(InputError, match="'south'"):
        impute(DomainProblem(rows, np.array([0, 0, 1, 1]), ("north", "south"), None, ("a", "b")), "drop", 0)


def test_mean_imputes_each_table_separately_without_modifying_input():
    problem = make_problem(
        [[1, 2], [NAN, 2], [2, NAN]], None, [False, True], (make_source(NAN, 50),), np.array([[6, 0.0]])
    )
    imputed, _ = impute(problem, "mean", 0)
    assert imputed.target.X.tolist() == [[1, 2], [3, 2], [2, 2]]
    assert (imputed.sources[0].X.tolist(), imputed.unlabeled.tolist()) == ([[50], [50]], [[6, 0]])
    assert np.isnan(problem.target.X).sum() == 2


def test_domains_are_imputed_separately():
    rows = make_problem([[1, NAN], [NAN, NAN], [9, 4], [NAN, 4]]).target
    imputed, _ = impute(DomainProblem(rows, np.array([0, 0, 1, 1]), ("n", "s"), None, ("a", "b")), "knn", 0)
    np.testing.assert_allclose(imputed.rows.X, [[1, NAN], [1, NAN], [9, 4], [9, 4]])


@pytest.mark.parametrize("method", ["knn", "iterative"])
def test_model_based_methods_impute_from_other_columns(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2500)
    complete = np.column_stack([x, 1e6 * x + 7, np.full(2500, NAN)])
    X = complete.copy()
    X[::10, 1] = NAN
    imputed = impute(make_problem(X), method, 0)[0].target.X
    assert abs(imputed[::10, 1] - complete[::10, 1]).max() < 1e4
    np.testing.assert_array_equal(imputed[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("defaults", [[20, 1], [20, 0], [70, 0]])
def test_missing_value_is_predicted_as_mean_or_mode(defaults):
    rows = make_problem(
        [[defaults[0] - 40, defaults[1]], [defaults[0] + 40, defaults[1]], [defaults[0], 1 - defaults[1]]],
        None,
        [False, True],
    )
    ensemble = route_missing(small_model(), rows.target)
    assert np.array_equal(
        ensemble.predict_scores(np.full((1, 2), NAN)), ensemble.predict_scores(np.array([defaults], float))
    )
