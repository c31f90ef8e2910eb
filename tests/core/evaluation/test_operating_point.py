"""Tests that a threshold chosen on few held-out rows meets its goal on average."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone

import core
from core import InputError, MetaForestClassifier, TLFClassifier
from core.evaluation import Sampling
from core.evaluation.operating_point import OneVsRest
from core.evaluation.summary import build_summary
from tests.core.test_onnx_export import run_onnx
from tests.service import make_clinic_table

SEPARATION = 1.5


def draw_rows(rows, seed, repeats=1):
    """Draw calibrated probabilities of two balanced normal classes. Each row is repeated as one group."""
    rng = np.random.default_rng(seed)
    positive = rng.random(rows) < 0.5
    score = rng.normal(SEPARATION * (positive - 0.5))
    group = np.repeat(np.arange(rows), repeats)
    return OneVsRest(expit(SEPARATION * score)[group], positive[group], Sampling.from_folds(group, None, False))


def compute_true_rates(threshold):
    """Compute the population recall and precision at `threshold`."""
    score = np.log((threshold + 1e-12) / (1 - threshold)) / SEPARATION
    true_positive_rate, false_positive_rate = norm.sf(score - SEPARATION / 2), norm.sf(score + SEPARATION / 2)
    return true_positive_rate, true_positive_rate / (true_positive_rate + false_positive_rate)


@pytest.mark.parametrize(("rows", "repeats"), [(8, 1), (20, 1), (40, 1), (200, 1), (30, 5)])
def test_recall_goal_is_met_and_interval_covers_it(rows, repeats):
    recalls, covered = [], []
    for seed in range(200):
        sample = draw_rows(rows, seed, repeats)
        threshold, _ = sample.find_recall_threshold(0.9)
        recalls.append(compute_true_rates(threshold)[0])
        low, high = sample.estimate_recall(threshold, is_optimized=True)[1] or (0, 1)
        covered.append(low <= recalls[-1] <= high)
    assert 0.885 < np.mean(recalls) < (0.995 if rows < 20 else 0.97)
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize("rows", [40, 400])
def test_precision_goal_is_met(rows):
    choices = filter(None, (draw_rows(rows, seed).find_precision_threshold(0.8) for seed in range(200)))
    assert 0.78 < np.mean([compute_true_rates(threshold)[1] for threshold, _ in choices]) < 0.86


def test_conformal_rank_matches_hand_computation():
    rows = OneVsRest(np.arange(1, 20) / 20, np.ones(19, bool), Sampling())
    assert [rows.find_recall_threshold(recall) for recall in (0.9, 0.95, 0.5)] == [
        (0.1, True),
        (0.05, True),
        (0.5, True),
    ]
    assert rows.estimate_recall(0.1, is_optimized=True)[0] == pytest.approx(0.9)
    assert (rows.find_recall_threshold(0.99)[1], rows.find_recall_threshold(1)) == (False, (0, False))


@pytest.fixture(scope="module")
def table():
    rows = make_clinic_table(240, 0)
    return rows.drop(columns="diagnosis"), (rows.diagnosis == "ill").astype(int)


@pytest.fixture(scope="module")
def fitted(table):
    return TLFClassifier(n_trees=20, n_jobs=1).fit(*table)


def test_threshold_changes_only_decisions_and_is_saved(fitted, table, tmp_path):
    X, before = table[0], fitted.report_.model_dump()
    thresholded = fitted.with_operating_point(1, min_recall=0.99)
    point, probabilities = thresholded.operating_point_, fitted.predict_proba(X)
    assert np.array_equal(thresholded.predict_proba(X), probabilities)
    expected = probabilities[:, 1] >= point.threshold
    assert np.array_equal(thresholded.predict(X), expected)
    assert expected.sum() > fitted.predict(X).sum()
    assert (fitted.operating_point_, fitted.report_.model_dump()) == (None, before)
    thresholded.save(tmp_path / "model")
    assert np.array_equal(core.load(tmp_path / "model").predict(X) == "1", expected)
    assert np.array_equal(run_onnx(thresholded.model_, X)[0] == "1", expected)
    assert clone(thresholded).get_params() == fitted.get_params()


def test_report_is_recomputed_for_threshold(table):
    model = MetaForestClassifier(n_trees=20, n_jobs=1).fit(*table, domains=np.arange(240) % 3)
    thresholded = model.with_operating_point(1, threshold=0)
    report, held_out = thresholded.report_, thresholded.held_out_predictions()
    assert set(held_out.prediction) == {1}
    assert report.accuracy == pytest.approx(held_out.label.mean())
    assert f"{report.accuracy:.0%}" in report.summary
    assert report.summary == build_summary(report)
    assert [domain.accuracy for domain in report.domains] == pytest.approx(
        held_out.groupby("domain").label.mean().tolist()
    )
    assert (report.auc, report.per_class[1].recall) == (model.report_.auc, 1)
    assert "one_class_predicted" in [warning.code for warning in report.warnings]
    assert thresholded.with_operating_point(1, threshold=0.5).report_.warnings == model.report_.warnings


@pytest.mark.parametrize(
    ("label", "goal", "named_value"),
    [(2, {"threshold": 0.5}, "'2'"), (1, {}, "min_precision"), (1, {"min_recall": 90}, "min_recall")],
)
def test_invalid_goal_error_names_parameter_or_value(fitted, label, goal, named_value):
    with pytest.raises(InputError, match=named_value):
        fitted.with_operating_point(label, **goal)
