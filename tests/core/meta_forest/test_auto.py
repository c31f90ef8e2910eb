import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from core import MetaForestClassifier
from core.meta_forest.strength import measure_strength


def draw_sites(sizes, drift=0.0, seed=0, base_rates=None):
    """Draw two classes that column 0 separates. `drift` is the largest offset of a site in that column."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    y = (rng.random(len(site)) < (0.5 if base_rates is None else np.array(base_rates)[site])).astype(int)
    X = rng.normal(size=(len(site), 3))
    X[:, 0] += 3 * y + drift * np.linspace(-1, 1, len(sizes))[site]
    return 1000 + 50 * X, y, site


def get_aligned_weight(report):
    return sum(candidate.weight for candidate in report.candidates if candidate.name.startswith("aligned/"))


def test_unlabeled_rows_correct_the_offset_of_a_new_domain():
    X, y, site = draw_sites([200] * 7, drift=6)
    is_source, (unlabeled, test) = site < 6, np.split(np.flatnonzero(site == 6), 2)
    baseline = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source])
    adapted = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source], unlabeled=X[unlabeled])
    assert baseline.score(X[test], y[test]) < 0.75 < 0.85 < adapted.score(X[test], y[test])
    assert adapted.report_.verdict == "helped"
    assert np.array_equal(adapted.predict_proba(X[test])[:1], adapted.predict_proba(X[test[:1]]))


def test_domains_that_differ_only_in_class_priors_are_not_aligned():
    X, y, site = draw_sites([200] * 7, base_rates=[0.05, 0.95, 0.1, 0.9, 0.5, 0.03, 0.97])
    is_source, (unlabeled, test) = site < 6, np.split(np.flatnonzero(site == 6), 2)
    model = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source], unlabeled=X[unlabeled])
    assert get_aligned_weight(model.report_) < 0.25
    assert model.score(X[test], y[test]) > 0.9


def test_labels_that_only_the_domain_explains_give_a_low_estimate():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(40), 20)
    X = rng.normal(size=(40, 5))[site] + 0.01 * rng.normal(size=(800, 5))
    assert MetaForestClassifier().fit(X, site % 2, domains=site).report_.accuracy < 0.7


@pytest.mark.parametrize("sizes", [[60, 60], [1500, 1, 2, 40], [6] * 300], ids=["two", "unequal", "hundreds"])
@pytest.mark.parametrize("has_unlabeled", [False, True])
def test_report_covers_every_domain(sizes, has_unlabeled):
    X, y, site = draw_sites(sizes)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(word=np.where(X[:, 1] > 1000, "high", None))
    frame.loc[::7, "c"] = np.nan
    report = MetaForestClassifier().fit(frame, y, domains=site, unlabeled=frame[:50] if has_unlabeled else None).report_
    accuracies = [domain.accuracy for domain in report.domains]
    assert sorted(domain.rows for domain in report.domains) == sorted(sizes)
    assert min(accuracies) <= report.accuracy <= max(accuracies)
    assert report.worst_accuracy == min(accuracies)
    assert report.pooled_worst_accuracy == min(domain.pooled_accuracy for domain in report.domains)
    assert report.accuracy_interval[0] <= report.accuracy <= report.accuracy_interval[1]
    assert sum(domain.weight for domain in report.domains) == pytest.approx(1)
    assert np.shape(report.mmd) == (len(sizes), len(sizes))


def test_strength_and_correlation_match_a_manual_calculation():
    # Raw margins by tree are (1, 1, 1, -1) and (1, 1, -1, 1): the vote's are (1, 1, 0, 0), with variance 1/4,
    # and each tree's own variance is 3/4.
    votes = np.array([[0, 0], [0, 0], [0, 1], [1, 0]])
    assert measure_strength([(np.ones(2), votes, np.zeros(4, int))], 2) == pytest.approx((0.5, 1 / 3, 1))


def draw_clusters(n_classes, sizes, seed=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    y, centers = rng.integers(n_classes, size=len(site)), 1.5 * rng.normal(size=(n_classes, 6))
    return centers[y] + 0.3 * rng.normal(size=(len(sizes), 6))[site] + rng.normal(size=(len(site), 6)), y, site


@pytest.mark.parametrize("n_classes", [2, 5])
def test_largest_domain_is_excluded_if_its_labels_are_swapped(n_classes):
    X, y, site = draw_clusters(n_classes, [400, 100, 100, 200])
    is_source = site < 3
    clean = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source])
    model = MetaForestClassifier().fit(
        X[is_source], np.where(site == 0, (y + 1) % n_classes, y)[is_source], domains=site[is_source]
    )
    assert [(warning.code, warning.sources) for warning in model.report_.warnings] == [("swapped_labels", ["0"])]
    assert not clean.report_.warnings
    assert model.report_.domains[0].weight == 0
    assert model.score(X[~is_source], y[~is_source]) > clean.score(X[~is_source], y[~is_source]) - 0.04


def test_unlabeled_rows_of_a_few_classes_do_no_harm():
    X, y, site = draw_clusters(9, [150] * 5 + [600])
    is_source, is_target = site < 5, (site == 5) & (y < 3)
    baseline = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source])
    adapted = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source], unlabeled=X[is_target])
    assert adapted.score(X[is_target], y[is_target]) >= baseline.score(X[is_target], y[is_target])
    assert get_aligned_weight(adapted.report_) == 0


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("incomplete_site", [0, 1])
@pytest.mark.parametrize("has_unlabeled", [False, True])
def test_two_domains_train_if_one_lacks_a_class(n_classes, incomplete_site, has_unlabeled):
    X, y, site = draw_clusters(n_classes, [150, 150, 400])
    is_source, is_target = (site < 2) & ((site != incomplete_site) | (y > 0)), site == 2
    unlabeled = X[is_target] if has_unlabeled else None
    model = MetaForestClassifier().fit(X[is_source], y[is_source], domains=site[is_source], unlabeled=unlabeled)
    assert len(model.report_.domains) == 2
    assert "swapped_labels" not in [warning.code for warning in model.report_.warnings]
    assert recall_score(y[is_target], model.predict(X[is_target]), average=None).min() > 0.75
