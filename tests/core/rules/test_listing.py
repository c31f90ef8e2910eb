"""Tests that a filtered list reports what a client gets by applying it."""

import numpy as np
import pytest

from core.errors import InputError, ModelFormatError
from core.rules.explainer import Explainer
from core.rules.rule_set import RuleSet
from tests.core.rules.cases import apply_rules, assert_counts, find_deciding_rules, make_case

FILTERS = [
    {},
    {"limit": 0},
    {"limit": 3},
    {"limit": 1000},
    {"label": "it's 1"},
    {"column": "AGE"},
    {"max_conditions": 2},
    {"min_support": 15},
    {"min_confidence": 0.9, "evidence": "source"},
]


@pytest.mark.parametrize("filters", FILTERS, ids=str)
@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 9)])
def test_counts_and_fidelity_match_reference_client(seed, classes, filters):
    case = make_case(seed, classes)
    listed = case.explainer.rules(**filters).model_dump()
    for group, frame in case.tables.items():
        assert_counts(listed, group, frame)
    test = case.tables["test"]
    assert (listed["fidelity_on"], listed["fidelity_rows"]) == ("test", len(test))
    assert listed["fidelity"] == np.mean(apply_rules(listed, test) == case.predict(test))


def test_every_listed_rule_passes_the_filters():
    rules = make_case().explainer.rules
    assert {rule.prediction for rule in rules(label="IT'S 1").rules} == {"it's 1"}
    assert {"age" in [condition.column for condition in rule.conditions] for rule in rules(column="age").rules} == {
        True
    }
    assert max(len(rule.conditions) for rule in rules(max_conditions=3).rules) <= 3
    assert min(rule.evidence.target.support for rule in rules(min_support=15).rules) >= 15
    assert min(rule.evidence.test.confidence for rule in rules(min_confidence=0.9, evidence="test").rules) >= 0.9


def test_limit_keeps_highest_ranked_rules():
    lists = [make_case().explainer.rules(limit=limit) for limit in (0, 3, 10, 25)]
    assert [len(listed.rules) for listed in lists[:3]] == [0, 3, 10]
    assert 10 < len(lists[3].rules) <= 25
    assert {rule.text for rule in lists[1].rules} < {rule.text for rule in lists[2].rules}
    assert lists[0].fidelity + 0.1 < lists[1].fidelity < lists[2].fidelity


@pytest.mark.parametrize(
    ("filters", "code"),
    [({"label": "cat"}, "unknown_class"), ({"column": "hat"}, "unknown_column"), ({"limit": -1}, "invalid_limit")],
)
def test_invalid_filter_error_names_value(filters, code):
    with pytest.raises(InputError, match=str(*filters.values())) as raised:
        make_case().explainer.rules(**filters)
    assert raised.value.code == code


def test_a_source_is_counted_only_while_it_has_the_columns():
    case = make_case(absent="home town")
    listed = case.explainer.rules().model_dump()
    first = next(index for index, rule in enumerate(listed["rules"]) if "home town" in rule["text"])
    decider = find_deciding_rules({"rules": listed["rules"][:first]}, case.tables["source"])
    counts = [rule["evidence"]["source"] for rule in listed["rules"]]
    assert [count["support"] for count in counts[:first]] == [(decider == index).sum() for index in range(first)]
    assert {*counts[first:], listed["default_evidence"]["source"]} == {None}
    assert len(listed["notes"]) == 1


def test_rule_set_round_trip():
    case = make_case()
    stored = case.explainer.rule_set.dumps()
    assert Explainer(case.model, RuleSet.loads(stored)).rules() == case.explainer.rules()
    with pytest.raises(ModelFormatError, check=lambda error: error.code == "invalid_rule_set"):
        RuleSet.loads(stored[:-9])
