"""Tests of the reports that are built from out-of-fold predictions."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from core.evaluation.summary import build_summary, format_number, format_percent
from core.evaluation.validation import PairedTest, Validation
from core.meta_forest.reporting import build_domains_report
from core.meta_forest.strength import Strength
from core.problem import DomainProblem, LabeledData, Source, TransferProblem
from core.tlf.reporting import build_source_report, build_transfer_report

CLASSES = ("no", "yes")


def to_two_columns(probability):
    return np.column_stack([1 - probability, probability])


def make_rows(y):
    return LabeledData(np.random.default_rng(0).normal(size=(len(y), 2)), y, np.zeros(2, bool))


def make_validation(y, model, other, unit=None, test=("helped", "no_source"), **fields):
    rows = np.arange(len(y))
    baselines = dict.fromkeys(["target_only", "pooled", "no_source"], other)
    unit = rows if unit is None else unit
    return Validation(rows, y, unit, unit % 5, model, baselines, PairedTest(*test), {"one": other}, **fields)


def build_tlf_report(validation, classes=CLASSES, y=None):
    target = make_rows(validation.y if y is None else y)
    source = Source(X=target.X, y=target.y, categorical=target.categorical, column_indices=np.arange(2), name="north")
    problem = TransferProblem(target, (source,), None, classes)
    return build_transfer_report(
        problem, validation, {"one": 0.5, "untested": 0.5}, [build_source_report(source, 1, 0, 0)]
    )


def build_meta_forest_report(validation, classes=CLASSES):
    names = tuple(f"site {index}" for index in range(validation.unit.max() + 1))
    problem = DomainProblem(make_rows(validation.y), validation.unit, names, None, classes)
    return build_domains_report(problem, validation, {"one": 1}, np.ones(len(names)), Strength(), 0)


def make_binary_outputs(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    y = (np.arange(rows) % 3 == 0).astype(int)
    return y, to_two_columns(expit(rng.normal(4 * y - 2))), to_two_columns(expit(rng.normal(y - 1)))


def extract_numbers(text):
    return re.findall(r"[<>]?\d+(?:\.\d+)?%?", text)


def get_warning_codes(report):
    return [warning.code for warning in report.warnings]


def test_classification_report_scores_baselines_sources_and_candidates():
    y, model, other = make_binary_outputs()
    losses = metrics.log_loss(y, model), metrics.log_loss(y, other)
    report = build_tlf_report(make_validation(y, model, other, sources={"north": other}))
    assert report.auc == pytest.approx(metrics.roc_auc_score(y, model[:, 1]))
    assert (report.unit, report.units, get_warning_codes(report)) == ("row", 80, [])
    for scores in (report.baseline_scores["no_source"], report.sources[0].scores, report.candidates[0]):
        assert scores.log_loss == pytest.approx(losses[1])
    base_rate = report.baseline_scores["majority"]
    assert (base_rate.auc, base_rate.brier) == pytest.approx((0.5, y.var()))
    assert report.baselines["majority"] == pytest.approx(1 - y.mean())
    assert extract_numbers(report.summary)[:2] == [f"{loss:.3f}" for loss in losses]
    assert next(iter(report.model_dump())) == "warnings"


def test_regression_report_scores_mean_baseline():
    y, noise = np.random.default_rng(0).normal(100, 10, (2, 60))
    report = build_tlf_report(make_validation(y, y + (noise - 100) / 4, noise), ())
    assert list(report.baselines) == ["mean", "target_only", "pooled", "no_source"]
    assert report.baselines["mean"] == pytest.approx(y.std())
    assert report.r2 == pytest.approx(1 - (report.rmse / report.baselines["mean"]) ** 2)
    assert report.candidates[0].rmse == pytest.approx(metrics.root_mean_squared_error(y, noise))
    compared = report.rmse, report.baselines["no_source"]
    assert (report.verdict_basis.value, report.verdict_basis.baseline_value) == compared
    assert extract_numbers(report.summary)[:2] == list(map(format_number, compared))
    assert (report.accuracy, get_warning_codes(report)) == (None, [])
    assert get_warning_codes(build_tlf_report(make_validation(y, noise, noise), ())) == ["worse_than_mean"]


def test_intervals_count_groups():
    y, model, other = make_binary_outputs(20)
    duplicate_rows = np.repeat(np.arange(20), 4)
    original = build_tlf_report(make_validation(y, model, other))
    grouped = build_tlf_report(
        make_validation(
            y[duplicate_rows], model[duplicate_rows], other[duplicate_rows], duplicate_rows, inferred_groups=True
        )
    )
    assert grouped.accuracy_interval == pytest.approx(original.accuracy_interval)
    assert (grouped.rows, grouped.unit, grouped.units, get_warning_codes(grouped)) == (
        80,
        "group",
        20,
        ["related_rows"],
    )


@pytest.mark.parametrize("classes", [CLASSES, ()])
def test_single_label_gives_no_estimate(classes):
    y = np.zeros(20, int if classes else float)
    outputs = to_two_columns(y + 0.01) if classes else y
    report = build_tlf_report(make_validation(y, outputs, outputs), classes)
    assert (report.accuracy, report.accuracy_interval, report.rmse, report.verdict) == (None, None, None, "unknown")
    assert get_warning_codes(report) == ["one_label"]
    assert "%" not in report.summary


@pytest.mark.parametrize(
    ("positive_count", "predict", "expected"),
    [
        (20, lambda y: 0.05 + 0.2 * y, []),
        (20, lambda y: 0.15 - 0.05 * y, ["one_class_predicted"]),
        (90, lambda y: 0.05 + 0.2 * y, ["one_class_predicted"]),
        (20, lambda y: 0.6 + 0.2 * y, ["one_class_predicted"]),
        (20, lambda y: np.random.default_rng(0).random(200) * 0.6, ["worse_than_majority"]),
        (20, lambda y: np.where(np.arange(200) == 199, 0.55, 0.05 + 0.2 * y), []),
        (20, lambda y: np.where(np.arange(200) < 50, 0.8, 0.2), []),
    ],
    ids=["rare outcome", "uninformative", "balanced", "rare class only", "noise", "one false positive", "high recall"],
)
def test_model_without_accuracy_gain_warns_only_if_it_is_defective(positive_count, predict, expected):
    y = (np.arange(200) < positive_count).astype(int)
    outputs = to_two_columns(predict(y))
    report = build_tlf_report(make_validation(y, outputs, outputs))
    assert get_warning_codes(report) == expected
    assert extract_numbers(report.summary)[-1] == format_percent(report.baselines["majority"])


def test_summary_names_the_only_predicted_class_of_a_rare_outcome():
    y = (np.arange(200) < 20).astype(int)
    report = build_tlf_report(make_validation(y, to_two_columns(0.05 + 0.2 * y), to_two_columns(y * 0.5)))
    assert "'no'" in report.summary


def test_meta_forest_scores_are_consistent():
    y, model, other = make_binary_outputs(300)
    domain = np.repeat([0, 1, 2], [250, 30, 20])
    model[domain == 2] = other[domain == 2]
    report = build_meta_forest_report(make_validation(y, model, other, domain))
    assert report.accuracy == pytest.approx(np.trace(report.confusion_matrix) / 300)
    assert report.accuracy == pytest.approx(
        np.average([entry.accuracy for entry in report.domains], weights=[25, 3, 2])
    )
    assert report.worst_accuracy == report.domains[2].scores.accuracy == report.domains[2].pooled_accuracy
    assert format_number(report.log_loss) in report.summary


def test_domain_scores_use_only_scored_rows():
    y, domain = np.arange(60.0), np.arange(60) % 3
    full = make_validation(y, y + 1 + domain, y + 5, domain)
    rows = np.flatnonzero(domain > 0)[::-1]
    scored = replace(make_validation(y[rows], full.model[rows], y[rows] + 5, domain[rows] - 1), rows=rows)
    problem = DomainProblem(make_rows(y), domain, ("a", "b", "c"), None, ())
    report = build_domains_report(problem, scored, {}, np.ones(3), Strength(), 0)
    assert [entry.scores and entry.scores.rmse for entry in report.domains] == [None, 2, 3]
    assert (report.worst_rmse, report.pooled_worst_rmse, report.worst_accuracy) == (3, 5, None)


@pytest.mark.parametrize(("value", "text"), [(0, "0"), (0.41234, "0.412"), (123456.7, "123,457"), (2e-9, "2e-09")])
def test_format_number_keeps_significant_digits(value, text):
    assert format_number(value) == text


def test_importance_weights_apply_to_every_score():
    y, model, other = make_binary_outputs()
    model[:8] = model[:8, ::-1]
    weight = np.where(y, 2.5, 0.25) / np.where(y, 2.5, 0.25).mean()
    unweighted, report = (build_tlf_report(make_validation(y, model, other, weight=entry)) for entry in (None, weight))
    assert report.accuracy == pytest.approx(metrics.accuracy_score(y, model.argmax(axis=1), sample_weight=weight))
    assert report.log_loss == pytest.approx(metrics.log_loss(y, model, sample_weight=weight))
    assert report.candidates[0].log_loss == pytest.approx(metrics.log_loss(y, other, sample_weight=weight))
    assert report.baselines["majority"] == pytest.approx(np.average(y, weights=weight))
    correct = np.diag(report.confusion_matrix) @ [entry.weight for entry in report.per_class]
    assert report.accuracy == pytest.approx(correct / 80)
    assert np.ptp(report.accuracy_interval) > np.ptp(unweighted.accuracy_interval)
    assert format_percent(report.accuracy) in report.summary


def test_summary_explains_gain_from_noise_sources():
    y, model, other = make_binary_outputs()
    default, noise = (
        build_tlf_report(make_validation(y, model, other, test=("no_effect", "no_source", None, is_noise)))
        for is_noise in (False, True)
    )
    assert (noise.summary, noise.notes) != (default.summary, default.notes)


@pytest.mark.parametrize("seed", range(24))
def test_verdict_and_summary_quote_only_reported_scores(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=60)
    classes, verdict = [CLASSES, ()][seed % 2], ["helped", "hurt", "no_effect"][seed % 3]
    outputs = [y + rng.normal(-0.5, rng.uniform(0.2, 1), 60) for _ in range(2)]
    if classes:
        outputs = [to_two_columns(expit(rng.choice([1, 30]) * margin)) for margin in outputs]
    weight = rng.dirichlet(np.ones(60)) * 60 if seed % 4 < 2 else None
    validation = make_validation(y if classes else y * 1.0, *outputs, test=(verdict, "no_source"), weight=weight)
    report = build_tlf_report(validation, classes)

    basis, baseline = report.verdict_basis, report.baseline_scores["no_source"]
    assert (basis.value, basis.baseline_value) == (getattr(report, basis.metric), getattr(baseline, basis.metric))
    is_contradicted = verdict == ("hurt" if basis.value < basis.baseline_value else "helped")
    assert report.verdict == ("no_effect" if is_contradicted else verdict)
    table = [
        value
        for scores in (report, *report.baseline_scores.values())
        for name in ("accuracy", "accuracy_interval", "log_loss", "rmse", "rmse_interval")
        for value in np.atleast_1d(getattr(scores, name))
        if value is not None
    ]
    allowed = {"90%", *map(format_percent, table), *(format_number(value, n) for value in table for n in (3, 4, 5))}
    assert set(extract_numbers(build_summary(report))) <= allowed


def test_summary_states_accuracy_that_contradicts_verdict():
    y = np.arange(100) % 2
    calibrated = to_two_columns(np.where(np.arange(100) < 80, 0.1 + 0.8 * y, 0.6 - 0.2 * y))
    overconfident = to_two_columns(np.where(np.arange(100) < 90, y, 1 - y).astype(float))
    report = build_tlf_report(make_validation(y, calibrated, overconfident))
    assert (report.verdict, report.verdict_basis.metric) == ("helped", "log_loss")
    assert extract_numbers(build_summary(report))[2:4] == ["80%", "90%"]


def test_verdict_can_compare_two_baselines():
    y, good, poor = make_binary_outputs()
    validation = make_validation(y, good, good, test=("hurt", "target_only", "pooled"))
    report = build_tlf_report(replace(validation, baselines={**validation.baselines, "pooled": poor}))
    losses = [report.baseline_scores[name].log_loss for name in ("pooled", "target_only")]
    assert (report.verdict, report.verdict_basis.tested) == ("hurt", "pooled")
    assert [report.verdict_basis.value, report.verdict_basis.baseline_value] == losses
    assert extract_numbers(build_summary(report))[:2] == list(map(format_number, losses))


def test_format_percent_never_rounds_to_certainty():
    assert [format_percent(entry) for entry in (0, 0.004, 0.5, 0.996, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
