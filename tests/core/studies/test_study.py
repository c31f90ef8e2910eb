"""Studies end to end, their splits and their summaries."""

import re

import numpy as np
import pandas as pd
import pytest

from core.errors import InputError
from core.evaluation import LabeledPredictions, compute_scores
from core.inputs import domain_inputs, transfer_inputs
from core.params import MetaForestParams, TLFParams
from core.problem import DomainProblem, LabeledData, TransferProblem
from core.studies.results import build_study_result
from core.studies.shapes import DomainsDesign, LabelsDesign, StudyRun
from core.studies.splits import count_min_test_rows, generate_domain_splits, generate_label_splits, resolve_label_counts
from core.studies.statistics import PooledPredictions
from core.studies.study import RELATED_ROWS_NOTE, SHARED_ROWS_NOTE, study_domains, study_labels
from tests.core.estimators.test_contract import make_patients


def test_resolve_label_counts_returns_sorted_distinct_counts():
    assert resolve_label_counts([0.9, 0.05, 2, 0.001, 0.999, 20, 0.5], 40) == [1, 2, 20, 36, 39]


@pytest.mark.parametrize(
    ("size", "row_count", "min_test_rows", "code", "options", "details"),
    [
        (40, 40, 1, "invalid_label_count", ["labels"], {"value": 40, "limit": 39}),
        (2.5, 40, 1, "invalid_label_count", ["labels"], {"value": 2.5, "limit": 39}),
        (0.5, 1, 1, "too_few_rows", [], {"row_count": 1}),
        (0.5, 8, 8, "no_test_rows", ["group_column", "order_column"], {}),
    ],
)
def test_resolve_label_counts_rejects_impossible_splits(size, row_count, min_test_rows, code, options, details):
    with pytest.raises(InputError) as error:
        resolve_label_counts([size], row_count, min_test_rows)
    assert (error.value.code, error.value.options, error.value.details) == (code, options, details)


def test_label_splits_are_nested_and_score_every_count_on_the_same_rows():
    problem = transfer_inputs(*make_patients(30)).problem
    splits = [
        (set(split.train.target.X[:, 0]), set(split.test.X[:, 0]))
        for split in generate_label_splits(problem, [5, 20], 3, 0)
    ]
    small, large, next_repeat = splits[:3]
    assert small[0] < large[0]
    assert small[1] == large[1]
    assert small[0] != next_repeat[0]
    assert [(len(train), len(test - train)) for train, test in (small, large)] == [(5, 10), (20, 10)]
    assert len(set.union(*(test for _, test in splits))) == 30


@pytest.mark.parametrize("seed", range(30))
def test_label_splits_respect_groups_and_order(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(12, 60)
    groups, order = (rng.integers(8, size=rows) * 3 if is_set else None for is_set in (seed % 3, seed % 2))
    target = LabeledData(np.arange(rows)[:, None], np.zeros(rows), np.zeros(1, bool), groups=groups, order=order)
    counts = resolve_label_counts([0.1, 0.9], rows, count_min_test_rows(target))
    for split in generate_label_splits(TransferProblem(target, (), None, ()), counts, 4, seed):
        train, test = split.train.target, split.test
        assert len(train.y) == split.labels
        assert len(test.y) > 0
        assert not set(train.X[:, 0]) & set(test.X[:, 0])
        if groups is not None:
            assert not set(train.groups) & set(test.groups)
        elif order is not None:
            assert train.order.max() < test.order.min()


def test_domain_splits_exclude_test_domain_from_training():
    X, y = make_patients(30)
    problem = domain_inputs(X, y, np.arange(30) % 3, unlabeled=X).problem
    problem.rows.X[:, 0] = problem.domain_indices
    splits = list(generate_domain_splits(problem, 50, 0))
    assert [split.name for split in splits] == ["0", "1", "2"]
    for split in splits:
        assert set(split.test.X[:, 0]) == {int(split.name)}
        assert split.train.rows.X[:, 0].tolist() == [
            int(split.train.domain_names[index]) for index in split.train.domain_indices
        ]
        assert split.train.unlabeled is None
    assert len(list(generate_domain_splits(problem, 2, 0))) == 2


def test_domain_splits_exclude_groups_of_test_domain():
    rows = LabeledData(np.zeros((4, 1)), np.zeros(4), np.zeros(1, bool), groups=np.array([7, 7, 8, 9]))
    first, *_ = generate_domain_splits(DomainProblem(rows, np.array([0, 1, 2, 2]), ("a", "b", "c"), None, ()), 50, 0)
    assert (first.train.domain_names, first.train.rows.groups.tolist()) == (("c",), [8, 9])


def test_inferred_groups_prevent_leakage_between_repeated_visits():
    rng = np.random.default_rng(0)
    visits = np.repeat(rng.normal(size=(40, 8)), 4, axis=0) + rng.normal(0, 0.05, (160, 8))
    inputs = transfer_inputs(visits, np.repeat(rng.integers(2, size=40), 4))  # no column predicts the label
    result = study_labels(inputs, LabelsDesign(labels=[0.75], repeats=4, methods=["target_only"]))
    assert result.points[0].scores[0].mean < 0.75
    assert RELATED_ROWS_NOTE in result.notes


def make_study_result(rows, accuracies):
    """Build a result for 10, 20 and 30 labels, where each run predicts the first `accuracy * rows` rows correctly."""
    runs, pooled, y = [], {}, np.zeros(rows, int)
    for labels, accuracy in zip((10, 20, 30), accuracies, strict=True):
        predictions = LabeledPredictions(y, (np.arange(rows) >= accuracy * rows).astype(int), classes=("a", "b"))
        scores = dict(compute_scores(predictions))
        runs.append(StudyRun(labels=labels, split="1", method="auto", test_rows=rows, rows_in_training=0, **scores))
        pooled[labels, "auto"] = PooledPredictions(1, by_domain=False)
        pooled[labels, "auto"].add(predictions, np.arange(rows))
    return build_study_result(runs, pooled, "accuracy")


@pytest.mark.parametrize(
    ("rows", "accuracies", "enough_labels", "significant_gains", "summary_numbers"),
    [
        (400, [0.6, 0.8, 0.805], 20, [True, False], ["20"]),
        (400, [0.6, 0.7, 0.8], None, [True, True], ["20", "10.0"]),
        (400, [0.6, 0.6, 0.8], None, [True, True], ["20", "20.0"]),  # a plateau before a later gain
        (25, [0.6, 0.84, 0.84], None, [True, False], ["10", "24.0", "20"]),
        (25, [0.8, 0.8, 0.8], None, [False, False], ["20"]),
        (6, [1, 1, 1], None, [None, None], ["6"]),
    ],
)
def test_enough_labels_requires_narrow_intervals(rows, accuracies, enough_labels, significant_gains, summary_numbers):
    result = make_study_result(rows, accuracies)
    assert result.enough_labels == enough_labels
    assert [gain.interval and gain.interval[0] > 0 for gain in result.gains] == significant_gains
    # The first sentence has two accuracies and two label counts. Intervals are in parentheses.
    assert re.findall(r"\d+(?:\.\d)?", re.sub(r"\(.*?\)", "", result.summary))[4:] == summary_numbers


def test_regression_study_uses_rmse():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(260, 2)), columns=["dose", "age"])
    y = 1e9 + 10 * X.dose + np.repeat([20, 0], 130)
    inputs = transfer_inputs(X[:130], y[:130], sources=[(X[130:], y[130:])], task="regression")
    design = LabelsDesign(labels=[3, 80], repeats=2, methods=["target_only", "source_only", "paper"])
    result = study_labels(inputs, design)
    target_only, source = result.points[1].scores
    assert (result.metric, target_only.mean_rank, result.points[1].comparisons[0].wins) == ("rmse", 1, 2)
    assert target_only.mean < 3 < 18 < source.mean < 22
    assert result.gains[0].interval[0] > 0
    assert "`paper`" in " ".join(result.notes)
    with pytest.raises(InputError) as error:
        study_labels(inputs, LabelsDesign(metric="log_loss"))
    assert (error.value.code, error.value.options) == ("metric_task_mismatch", ["metric"])


def test_study_labels_measures_gain_from_labels_and_source():
    progress_values = []
    inputs = transfer_inputs(*make_patients(200), sources=[make_patients(seed=1, ill_from=45)])
    result = study_labels(
        inputs, LabelsDesign(labels=[1, 0.5], repeats=2), progress=lambda done, _: progress_values.append(done)
    )
    few_label_scores, many_label_scores = (
        {score.method: score.mean for score in point.scores} for point in result.points
    )
    assert list(few_label_scores) == ["auto", "paper", "source_only", "target_only", "pooled"]
    assert (
        few_label_scores["target_only"]
        < 0.6
        < 0.7
        < few_label_scores["source_only"]
        < 0.87
        < many_label_scores["target_only"]
    )
    assert many_label_scores["auto"] > few_label_scores["auto"] + 0.05
    assert result.enough_labels is None
    assert result.gains[-1].interval[0] > 0
    assert result.notes[-1] == SHARED_ROWS_NOTE
    assert {(run.labels, run.test_rows, run.rows_in_training) for run in result.runs} == {(1, 100, 0), (100, 100, 0)}
    assert few_label_scores["source_only"] == many_label_scores["source_only"]
    pooled = result.points[1].pooled[0]
    assert pooled.accuracy == pytest.approx(many_label_scores["auto"])
    assert 0.5 < pooled.auc_interval[0] < pooled.auc
    assert sum(calibration_bin.rows for calibration_bin in pooled.calibration) == 200
    assert progress_values == pytest.approx(np.linspace(0, 1, 21))


def test_study_labels_skips_baselines_without_shared_columns():
    X, y = make_patients(seed=1)
    inputs = transfer_inputs(*make_patients(40), sources=[(X.add_prefix("old_"), y)])
    design, params = LabelsDesign(labels=[1, 20], repeats=1), TLFParams(class_weight="balanced", gaps="mean")
    result = study_labels(inputs, design, params)
    assert [score.method for score in result.points[0].scores] == ["auto", "paper", "target_only"]
    assert result.points[1].scores[0].mean == pytest.approx(result.runs[3].balanced_accuracy)
    assert "`pooled`" in " ".join(result.notes)
    assert result == study_labels(inputs, design, params, threads=2)


def test_study_labels_removes_target_duplicates_from_source():
    X, y = make_patients(100)
    inputs = transfer_inputs(X[:40], y[:40], sources=[(X, y)])
    result = study_labels(inputs, LabelsDesign(labels=[10], repeats=1, methods=["pooled"]))
    assert [warning.code for warning in result.warnings] == ["repeated_rows"]
    assert result.runs[0].rows_in_training == 0


def test_study_domains_reports_train_test_overlap():
    X, y = make_patients(200)
    inputs = domain_inputs(pd.concat([X, X]), np.tile(y, 2), np.repeat([0, 1], 200))
    result = study_domains(inputs, DomainsDesign(methods=["pooled"]))
    assert [run.rows_in_training for run in result.runs] == [200, 200]
    assert "100% " in result.summary


def test_study_domains_names_worst_domain():
    X, y = make_patients(400)
    domains = np.repeat(["east", "north", "odd", "west"], 100)
    y = np.where(domains == "odd", np.where(y == "ill", "well", "ill"), y)
    result = study_domains(domain_inputs(X, y, domains), DomainsDesign(), MetaForestParams(rounds=3, n_trees=5))
    assert [(run.split, run.method) for run in result.runs[:4]] == [
        ("east", "auto"),
        ("east", "paper"),
        ("east", "pooled"),
        ("north", "auto"),
    ]
    assert all(run.accuracy < 0.3 for run in result.runs if run.split == "odd")
    assert "(odd)" in result.summary
    assert result.enough_labels is None
