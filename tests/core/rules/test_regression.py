"""Tests of a regressor's rules, explanations, paths and terms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from core import InputError, Predictor
from core.rules import Explainer, RuleSet, as_sql, as_text
from tests.core.models import number_model
from tests.core.rules.cases import apply_rules, evaluate_in_sqlite, find_deciding_rules, find_satisfied_rules


def make_patients(rows, seed, model):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 90, rows).astype(float), "town": rng.choice(["Åre", "Ely"], rows)})
    X = X.mask(rng.random(X.shape) < 0.1)
    return X, Predictor(model).predict(X) + rng.normal(0, 0.5, rows)


@pytest.fixture(scope="module", params=["plain", "log", "far from zero"])
def case(request):
    model = number_model(log_offset=1.0 if request.param == "log" else None)
    if request.param == "far from zero":
        model = replace(model, head=replace(model.head, bias=1e7))
    tables = {group: make_patients(200, seed, model) for seed, group in enumerate(("target", "source", "test"))}
    predictor = Predictor(model)
    return predictor, tables, predictor.explainer(*tables["target"], sources=[tables["source"]], test=tables["test"])


@pytest.mark.parametrize("filters", [{}, {"limit": 0}, {"limit": 30}, {"column": "town"}, {"min_support": 15}], ids=str)
def test_means_and_fidelity_match_reference_client(case, filters):
    predictor, tables, explainer = case
    rules = explainer.rules(**filters)
    listed, test = rules.model_dump(), tables["test"][0]
    for group, (X, y) in tables.items():
        decider = find_deciding_rules(listed, X)
        for index, evidence in enumerate([*(rule["evidence"] for rule in listed["rules"]), listed["default_evidence"]]):
            labels, counts = y[decider == index], evidence[group]
            assert (counts["support"], counts["correct"]) == (len(labels), None)
            assert counts["mean"] == (pytest.approx(labels.mean(), rel=1e-12) if len(labels) else None)
            assert counts["spread"] == (pytest.approx(labels.std(ddof=1)) if len(labels) > 1 else None)
    assert rules.fidelity == pytest.approx(max(0, r2_score(predictor.predict(test), apply_rules(listed, test))))
    assert evaluate_in_sqlite(as_sql(rules), test) == apply_rules(listed, test).tolist()


def test_default_list_is_faithful_and_round_trips(case):
    predictor, _, explainer = case
    rules = explainer.rules()
    assert rules.fidelity > 0.93
    assert all(rule.evidence.target.support + rule.evidence.source.support for rule in rules.rules)
    assert all(0 < len(rule.conditions) <= 4 and rule.spread >= 0 for rule in rules.rules)
    assert f"{rules.fidelity:.1%}" in as_text(rules)
    assert Explainer(predictor.model, RuleSet.loads(explainer.rule_set.dumps())).rules() == rules


def test_contributions_add_up_to_the_prediction(case):
    predictor, tables, explainer = case
    X = tables["test"][0]
    explanations = explainer.explain(X, top=1)
    sums = [entry.base_value + sum(entry.contributions.values()) + entry.rest for entry in explanations]
    assert (
        [entry.prediction for entry in explanations] == predictor.predict(X).tolist() == pytest.approx(sums, rel=1e-9)
    )
    assert [list(entry.interval) for entry in explanations] == predictor.predict_interval(X).tolist()
    assert [entry.column for entry in explainer.importances()] == ["age", "town"]


def test_hand_computed_contributions():
    (explanation,) = Predictor(number_model()).explainer().explain(pd.DataFrame({"age": [60], "town": "Ely"}))
    assert (explanation.prediction, explanation.base_value) == (9, 6.5)
    assert explanation.contributions == {"age": 2, "town": 0.5}


def test_paths_and_terms_add_up_to_the_scores():
    predictor = Predictor(number_model())
    explainer, (X, _) = predictor.explainer(), make_patients(30, 0, predictor.model)
    paths = [path.model_dump() for path in explainer.paths()]
    assert paths[0]["text"] == "if age > 50 then add 2"
    intercept, age, town = explainer.terms()
    assert (intercept.kind, age.kind, town.category) == ("intercept", "linear", "Ely")
    features = (((X.age - age.origin) / age.scale).clip(age.low, age.high).fillna(age.if_missing), X.town == "Ely")
    linear = intercept.coefficients[0] + features[0] * age.coefficients[0] + features[1] * town.coefficients[0]
    trees = [
        sum(paths[index]["weight"] * paths[index]["scores"][0] for index in find_satisfied_rules(paths, row))
        for row in X.to_dict("records")
    ]
    assert (linear + trees).tolist() == pytest.approx(predictor.predict(X))


def test_constant_model_has_no_rules():
    model = replace(number_model(), weights=[0, 0])
    predictor = Predictor(replace(model, head=replace(model.head, bias=0.1)))
    rules = predictor.explainer(*make_patients(200, 0, model)).rules()
    assert (rules.rules, rules.default, rules.fidelity) == ([], 0.1, 1)


@pytest.mark.parametrize("filters", [{"label": "1"}, {"min_confidence": 0.5}])
def test_class_filters_are_rejected(filters):
    with pytest.raises(InputError, check=lambda error: error.code == "not_a_classifier"):
        Predictor(number_model()).explainer().rules(**filters)


def test_rounded_rule_predictions_stay_within_floor_and_ceiling():
    model = number_model()
    model = replace(model, head=replace(model.head, floor=4.44444, ceiling=8.88888))
    rules = Predictor(model).explainer(*make_patients(200, 0, model)).rules(limit=30)
    predictions = [rules.default, *(rule.prediction for rule in rules.rules)]
    assert (min(predictions), max(predictions)) == (4.44444, 8.88888)
