import numpy as np
import pandas as pd
import pytest

import core
from core.active_learning.selection_bias import CRITICAL_Z_SCORE, compute_coverage_z_score
from core.problem import LabeledData, Source, TransferProblem
from tests.service import make_clinic_table


def get_warning_codes(report):
    return [warning.code for warning in report.warnings]


def make_noisy_table(row_count, thresholds, rng):
    """Return three features, and classes that divide a noisy linear score at `thresholds`."""
    X = rng.normal(size=(row_count, 3))
    y = np.digitize(X[:, 0] + X[:, 1] / 2 + rng.normal(0, 0.4, row_count), thresholds)
    return pd.DataFrame(X).add_prefix("x"), y


@pytest.mark.parametrize("pool_contains_labeled_rows", [False, True])
def test_random_rows_are_rarely_detected_as_selected(pool_contains_labeled_rows):
    rng, categorical, z_scores = np.random.default_rng(0), np.zeros(3, bool), []
    for _ in range(60):
        (X, y), (X_source, y_source) = (make_noisy_table(150, [1.5], rng) for _ in range(2))
        target = LabeledData(X.to_numpy()[:20], y[:20], categorical)
        source = Source(X_source.to_numpy(), y_source, categorical, np.arange(3), "source")
        unlabeled = X.to_numpy()[0 if pool_contains_labeled_rows else 20 :]
        z_scores.append(compute_coverage_z_score(TransferProblem(target, (source,), unlabeled, ("0", "1"))))
    assert (np.array(z_scores) > CRITICAL_Z_SCORE).sum() <= 3


def test_report_on_suggested_rows_has_a_warning_and_a_higher_upper_bound():
    source, target = make_clinic_table(200), make_clinic_table(300, 1)
    X, sources = target.drop(columns="diagnosis"), [(source.drop(columns="diagnosis"), source["diagnosis"])]
    on_suggested, on_random = (
        core.TLFClassifier(n_jobs=1).fit(X.iloc[rows], target["diagnosis"][rows], sources=sources, unlabeled=X).report_
        for rows in (core.suggest(X, 30), np.arange(30))
    )
    assert "chosen_rows" in get_warning_codes(on_suggested)
    assert "chosen_rows" not in get_warning_codes(on_random)
    assert on_suggested.accuracy_interval[1] >= (1 + on_suggested.accuracy) / 2
    assert f"{on_suggested.accuracy_interval[0]:.0%}" in on_suggested.summary


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("thresholds", [[0], [1.5], [-0.5, 0.5]], ids=["balanced", "rare_outcome", "three_classes"])
def test_retraining_on_suggested_rows_preserves_the_model_and_reports_a_valid_interval(thresholds, seed):
    rng = np.random.default_rng(seed)
    (X, y), (pool, pool_y), (X_test, y_test) = (make_noisy_table(size, thresholds, rng) for size in (300, 250, 2000))
    initial = core.MetaForestClassifier(n_jobs=1).fit(X, y, domains=np.arange(len(X)) % 3, unlabeled=pool)
    rows = core.suggest(pool, 40, model=initial)
    retrained = core.TLFClassifier(n_jobs=1).fit(pool.iloc[rows], pool_y[rows], sources=[(X, y)], unlabeled=pool)

    accuracy, (low, high) = retrained.score(X_test, y_test), retrained.report_.accuracy_interval
    assert "chosen_rows" in get_warning_codes(retrained.report_)
    assert low <= accuracy <= high
    assert accuracy > initial.score(X_test, y_test) - 0.03
    prior_ratios = retrained.predict_proba(X_test).mean(axis=0) / (np.bincount(y_test) / len(y_test))
    assert 1 / 2 < prior_ratios.min() <= prior_ratios.max() < 2
