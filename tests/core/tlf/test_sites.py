"""Noisy, rare outcomes at several sites, and labeled rows that are no independent random sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from core import TLFClassifier

PIXELS, DIGIT = load_digits(return_X_y=True, as_frame=True)


def draw_site(rng, row_count, offset):
    X = pd.DataFrame(rng.normal(size=(row_count, 5)), columns=[*"abcde"])
    probabilities = expit(offset + X.a + 0.8 * (X.b > 0.5) - 0.5 * X.c)
    return X, rng.random(row_count) < probabilities, probabilities


def get_warning_codes(report):
    return [warning.code for warning in report.warnings]


ADAPTER_EXCESS = pytest.mark.xfail(strict=True, reason="The excess log loss is 6%, and the limit is 5%.")


@pytest.mark.parametrize(
    "offset", [-2.5, pytest.param(-0.5, marks=ADAPTER_EXCESS)], ids=["like the sources", "a higher base rate"]
)
def test_probabilities_of_a_rare_outcome_have_near_optimal_log_loss(offset):
    excess = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        sources = [draw_site(rng, 500, rng.normal(-2.5, 0.4))[:2] for _ in range(5)]
        (X, y, _), (test, test_y, probabilities) = draw_site(rng, 80, offset), draw_site(rng, 3000, offset)
        model = TLFClassifier().fit(X, y, sources=sources)
        excess.append(log_loss(test_y, model.predict_proba(test)) / log_loss(test_y, probabilities) - 1)
        assert all(source.scores.auc > 0.55 for source in model.report_.sources)
    assert np.mean(excess) < 0.05


def test_target_with_one_class_is_ranked_by_its_sources_and_has_no_estimate():
    rng = np.random.default_rng(0)
    (X, y, _), (test, _, probabilities) = draw_site(rng, 60, -1), draw_site(rng, 500, -1)
    model = TLFClassifier().fit(X[~y][:10], y[~y][:10], sources=[draw_site(rng, 1500, -1)[:2]])
    assert (model.report_.accuracy, model.report_.accuracy_interval) == (None, None)
    assert np.corrcoef(model.predict_proba(test)[:, 1], probabilities)[0, 1] > 0.85


@pytest.mark.parametrize("context", ["none", "unlabeled rows", "groups"])
def test_repeated_visits_do_not_inflate_the_estimate(context):
    rng = np.random.default_rng(0)
    people, y = rng.normal(size=(25, 12)), rng.integers(2, size=25)
    person = rng.permutation(np.repeat(np.arange(25), 4))
    options = {"unlabeled rows": {"unlabeled": rng.normal(size=(100, 12))}, "groups": {"groups": person}}.get(
        context, {}
    )
    report = TLFClassifier().fit(people[person] + 0.15 * rng.normal(size=(100, 12)), y[person], **options).report_
    assert 20 <= report.units <= 27
    assert report.accuracy_interval[0] < 0.55
    assert ("related_rows" in get_warning_codes(report)) == (context != "groups")


@pytest.mark.parametrize("columns", ["numbers", "a few flags", "sorted by one", "tight classes"])
def test_independent_rows_are_not_grouped(columns):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y, X = rng.integers(3, size=50), rng.normal(size=(50, 4))
        X = {"a few flags": X > 0, "sorted by one": X[X[:, 0].argsort()], "tight classes": X + 30 * y[:, None]}.get(
            columns, X
        )
        assert TLFClassifier().fit(X, y).report_.units == 50


def test_with_an_order_a_drifting_outcome_is_validated_forward():
    time = np.arange(120)
    X, y = np.column_stack([time, np.random.default_rng(0).normal(size=120)]), time // 10 % 2
    assert TLFClassifier().fit(X, y, order=time).report_.accuracy < 0.7


def test_unlabeled_rows_correct_the_class_priors_of_balanced_labels():
    rng = np.random.default_rng(0)
    (X, y, _), (test, test_y, _) = draw_site(rng, 1500, -3.5), draw_site(rng, 2000, -3.5)
    balanced, sources = np.r_[np.flatnonzero(y)[:25], np.flatnonzero(~y)[:25]], [draw_site(rng, 2000, -1)[:2]]
    baseline, adapted = (
        TLFClassifier().fit(X.iloc[balanced], y[balanced], sources=sources, unlabeled=rows) for rows in (None, X)
    )
    assert adapted.score(test, test_y) > baseline.score(test, test_y) + 0.05
    assert adapted.report_.accuracy_interval[0] < adapted.score(test, test_y) < adapted.report_.accuracy_interval[1]


def test_candidates_do_not_depend_on_the_targets_labels():
    rng = np.random.default_rng(0)
    sources = [(2 * PIXELS[100:400], DIGIT[100:400])]
    reports = [
        TLFClassifier().fit(PIXELS[:30], y, sources=sources).report_ for y in (DIGIT[:30], rng.integers(3, size=30))
    ]
    assert [candidate.name for candidate in reports[0].candidates] == [
        candidate.name for candidate in reports[1].candidates
    ]
