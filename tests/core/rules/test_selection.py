"""Tests of which rules are selected, and on which rows."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from core.columns import Column, Schema
from core.errors import InputError
from core.estimators.predictor import Predictor
from core.learners.forest.grower import grow_forest
from core.model import Ensemble
from core.rules.explainer import Explainer
from core.rules.known_rows import KnownRows, LabeledRows, split_known_rows
from core.rules.listing import NO_CHECK_NOTE, NO_ROWS_NOTE
from core.rules.selection import choose_rules
from tests.core.models import small_model
from tests.core.rules.cases import apply_rules, make_case


def select_rules(model, known, **filters):
    return Explainer(model, choose_rules(model, known)).rules(**filters)


def make_age_town_rows(rows=400):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(20, 80, rows), rng.integers(0, 2, rows)]).astype(float)
    X[::10, 0] = np.nan
    return X


def test_small_tree_is_recovered_exactly():
    listed = select_rules(small_model(), KnownRows(unlabeled=make_age_town_rows()))
    assert (listed.fidelity, listed.fidelity_on, listed.fidelity_rows) == (1, "unlabeled", 100)
    assert (listed.default, [rule.text for rule in listed.rules]) in [
        ("sick", [f"if age <= 50 and town {towns} then well"]) for towns in ("in {Åre}", "not in {Ely}")
    ]


def test_rules_follow_cost_sensitive_predictions():
    listed = select_rules(small_model(costs=np.array([[0, 1], [9, 0]])), KnownRows(unlabeled=make_age_town_rows()))
    assert listed.fidelity == 1
    assert [rule.text for rule in listed.rules] in (["if age <= 50 then well"], ["if (age > 50 or missing) then sick"])


def test_constant_model_has_no_rules():
    X = make_age_town_rows()
    listed = select_rules(small_model(), KnownRows(unlabeled=X[X[:, 0] > 55]))
    assert (listed.rules, listed.default, listed.fidelity) == ([], "sick", 1)


@pytest.mark.parametrize(
    ("seed", "classes", "max_rules", "fidelity"), [(0, 2, 15, 0.88), (1, 3, 15, 0.75), (2, 9, 18, 0.4)]
)
def test_lists_are_short_distinct_and_faithful(seed, classes, max_rules, fidelity):
    listed = make_case(seed, classes).explainer.rules()
    assert len({rule.text for rule in listed.rules}) == len(listed.rules) <= max_rules
    assert listed.fidelity > fidelity
    for rule in listed.rules:
        assert (
            0
            < len({(condition.column, condition.op.removeprefix("not ")) for condition in rule.conditions})
            == len(rule.conditions)
            <= 4
        )


def test_thresholds_have_fewest_possible_digits():
    case = make_case()
    conditions = [
        condition
        for rule in case.explainer.rules(limit=30).rules
        for condition in rule.conditions
        if isinstance(condition.value, float)
    ]
    assert conditions
    for condition in conditions:
        values = np.concatenate([case.tables[group][condition.column] for group in ("target", "source")])
        places = next(places for places in range(-12, 18) if round(condition.value, places) == condition.value)
        step = 10.0 ** (1 - places)
        for rounder in {np.floor(condition.value / step) * step, np.ceil(condition.value / step) * step} - {0}:
            assert (values <= round(rounder, places - 1)).sum() != (values <= condition.value).sum()


def test_selection_is_seeded_and_independent_of_test_rows():
    case = make_case()
    fewer = LabeledRows.from_all_columns(case.known.test.X[:50], case.known.test.y[:50])
    assert choose_rules(case.model, replace(case.known, test=fewer), 0).rules == case.explainer.rule_set.rules


@pytest.mark.parametrize(
    ("change", "origin"),
    [
        (lambda known: {"unlabeled": known.test.X}, "unlabeled"),
        (lambda known: {}, "target"),
        (lambda known: {"test": known.target}, "target"),
        (lambda known: {"target": None}, "source"),
    ],
)
def test_check_rows_are_excluded_from_selection(change, origin):
    known = make_case().known
    rows = split_known_rows(replace(known, **{"test": None} | change(known)), 5, 1000, np.random.default_rng(0))
    assert rows.check_origin == origin
    assert len(rows.check) >= 75
    assert not {row.tobytes() for row in rows.check} & {row.tobytes() for row in [*rows.target, *rows.source]}


def test_a_source_in_other_units_does_not_measure_the_fidelity():
    known = make_case().known
    target = LabeledRows.from_all_columns(known.target.X[:24], known.target.y[:24])
    origins = [
        split_known_rows(KnownRows(target=target, sources=[source]), 5, 1000, np.random.default_rng(0)).check_origin
        for source in (known.test, known.test._replace(X=known.test.X * [9, 900, 1, 9, 1]))
    ]
    assert origins == ["source", "target"]


def test_too_few_rows_leave_the_fidelity_unknown():
    listed = select_rules(
        small_model(), KnownRows(target=LabeledRows.from_all_columns(make_age_town_rows(6), np.arange(6) % 2))
    )
    assert listed.fidelity is listed.fidelity_on is None
    assert listed.notes == [NO_CHECK_NOTE]


def test_rules_without_rows_have_note_and_no_evidence():
    case = make_case()
    listed, test = select_rules(case.model, KnownRows()), case.tables["test"]
    assert listed.fidelity is None
    assert listed.notes == [NO_ROWS_NOTE]
    assert {counts for rule in listed.rules for _, counts in rule.evidence} == {None}
    assert np.mean(apply_rules(listed.model_dump(), test) == case.predict(test)) > 0.75
    with pytest.raises(InputError, check=lambda error: error.code == "no_evidence_rows"):
        select_rules(case.model, KnownRows(), min_support=1)


def test_check_rows_are_also_removed_from_sources():
    target = make_case().known.target
    rows = split_known_rows(KnownRows(target=target, sources=[target]), 5, 1000, np.random.default_rng(0))
    assert (len(rows.check), len(rows.target), len(rows.source)) == (75, 225, 225)


def test_chance_duplicates_in_test_rows_still_measure_fidelity():
    X = make_age_town_rows(2000)
    listed = select_rules(
        small_model(), KnownRows(unlabeled=X[:1000], test=LabeledRows.from_all_columns(X[1000:], np.zeros(1000, int)))
    )
    assert (listed.fidelity_on, listed.fidelity_rows) == ("test", 1000)


@pytest.mark.parametrize("kind", ["numeric", "date"])
@pytest.mark.parametrize("threshold", [-np.inf, -1e308, 0, 1e308, np.inf])
def test_any_threshold_in_a_model_file_can_be_read(kind, threshold):
    model = small_model()
    model.merge_trees().threshold[0] = threshold
    model = replace(model, schema=Schema(columns=(Column(name="age", kind=kind), model.schema.columns[1])))
    explainer = Explainer(model, choose_rules(model, KnownRows()))
    assert explainer.rules().default in model.classes
    assert len(explainer.paths()) == 4


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 9)])
def test_every_default_rule_decides_real_rows(seed, classes):
    case = make_case(seed, classes)
    listed = case.explainer.rules()
    assert all(rule.evidence.target.support + rule.evidence.source.support for rule in listed.rules)
    assert case.explainer.rules(limit=len(listed.rules)) == listed


def test_iris_gets_a_short_list_that_is_as_faithful_as_a_long_one():
    X, y = load_iris(return_X_y=True, as_frame=True)
    forest = grow_forest(X.to_numpy(), y.to_numpy(), n_classes=3, n_trees=50, seed=0)
    schema = Schema(columns=tuple(Column(name=name, kind="numeric") for name in X))
    model = Ensemble.from_forest(forest, ("0", "1", "2")).with_schema(schema)
    explainer = Predictor(model).explainer(X, y)
    short, long = explainer.rules(), explainer.rules(limit=15)
    assert len(short.rules) <= 6 < len(long.rules)
    assert all(rule.evidence.target.support for rule in short.rules)
    agreement = [
        np.mean(apply_rules(rule_list.model_dump(), X) == Predictor(model).predict(X)) for rule_list in (short, long)
    ]
    assert agreement[0] >= agreement[1] - 0.02
