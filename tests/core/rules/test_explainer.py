"""Tests of contributions, importances and tree paths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from core.estimators.predictor import Predictor
from core.model import ClassificationHead, Ensemble, Forest
from core.model.contributions import compute_contributions
from core.rules.explainer import Explainer
from core.rules.known_rows import KnownRows
from core.rules.selection import choose_rules
from core.rules.structure import list_paths
from tests.core.models import small_model
from tests.core.rules.cases import find_satisfied_rules, make_case, make_people_table


def test_hand_computed_contributions():
    model = small_model()
    rows = pd.DataFrame({"age": [30, None], "town": ["Ely", "Ely"]})
    young, unknown = Explainer(model, choose_rules(model, KnownRows())).explain(rows)
    assert (young.prediction, young.base_rate, young.probability) == ("sick", 0.5, 0.75)
    assert list(young.contributions.items()) == [("town", 0.5), ("age", -0.25)]
    assert unknown.contributions == {"age": 0.5, "town": 0}


def test_binary_softmax_scales_contributions_uniformly():
    model, X = replace(small_model(), head=ClassificationHead(("sick", "well"), 3.0)), np.array([[30.0, 1.0]])
    attribution = compute_contributions(model, X, model.predict_scores(X), np.array([0]))
    change = expit(3 * (0.75 - 0.25)) - 0.5
    assert attribution.contributions[0] == pytest.approx([-change, 2 * change])


def test_column_supporting_another_class_contributes_negatively():
    forest = Forest(
        n_features=2,
        roots=np.array([0, 3], np.int32),
        weights=np.array([0.5, 0.5]),
        feature=np.array([0, 0, 0, 1, 0, 0], np.int32),
        threshold=np.array([0, np.inf, np.inf] * 2),
        left=np.array([1, 1, 2, 4, 4, 5], np.int32),
        missing_right=np.zeros(6, bool),
        category_bits=np.zeros(6, np.uint32),
        value=np.array([[0, 0, 0], [0, 0, 0], [2, 0, 0], [0, 0, 0], [0, 0, 0], [0, 1, 0]], np.float32),
    )
    model, X = Ensemble([forest], [1], ClassificationHead(("a", "b", "c"), 4.0)), np.ones((1, 2))
    supporting, opposing = compute_contributions(model, X, model.predict_scores(X), np.array([0])).contributions[0]
    assert opposing < 0 < supporting


@pytest.mark.parametrize("label", [None, "it's 0"])
@pytest.mark.parametrize("top", [None, 0, 2])
@pytest.mark.parametrize(("seed", "classes", "inverse_temperature"), [(0, 2, 0.0), (1, 3, 6.0), (2, 9, 300.0)])
def test_contributions_sum_to_probability(seed, classes, inverse_temperature, top, label):
    case = make_case(seed, classes, inverse_temperature)
    frame, rules = case.tables["test"][:60], case.explainer.rules().model_dump()["rules"]
    explanations = case.explainer.explain(frame, label, top)
    assert [explanation.prediction for explanation in explanations] == case.predict(frame).tolist()
    probabilities = Predictor(case.model).predict_proba(frame)
    for explanation, row, expected in zip(explanations, frame.to_dict("records"), probabilities, strict=True):
        amounts = list(explanation.contributions.values())
        assert explanation.explained == (label or explanation.prediction)
        assert explanation.probability == expected[case.model.classes.index(explanation.explained)]
        assert abs(explanation.base_rate + sum(amounts) + explanation.rest - explanation.probability) < 1e-12
        assert amounts == sorted(amounts, key=abs, reverse=True)
        assert len(amounts) == (5 if top is None else top)
        assert [rule.position - 1 for rule in explanation.rules] == find_satisfied_rules(rules, row)


def test_noise_column_has_lowest_importance():
    importances = make_case().explainer.importances()
    assert (importances[0].column, importances[-1].column) == ("age", "noise")
    assert sum(item.importance for item in importances) == pytest.approx(1)


def test_hand_computed_paths():
    paths, total = list_paths(small_model(), 0, 10)
    assert total == 4
    assert [(path.tree, path.text) for path in paths] == [
        (0, "if (age > 50 or missing) then sick"),
        (0, "if age <= 50 and (town not in {Ely} or missing) then well"),
        (0, "if age <= 50 and town in {Ely} then sick"),
        (1, "always sick"),
    ]


def test_satisfied_paths_sum_to_probabilities():
    model, frame = make_case().model, make_people_table(25, 99)
    frame.loc[::5, "home town"] = "never seen"
    total = list_paths(model, 0, 0)[1]
    paths = [path.model_dump() for offset in range(0, total, 777) for path in list_paths(model, offset, 777)[0]]
    with pytest.warns(UserWarning, match="never seen"):
        probabilities = Predictor(model).predict_proba(frame)
    assert len(paths) == total
    for row, expected in zip(frame.to_dict("records"), probabilities, strict=True):
        satisfied = [paths[index] for index in find_satisfied_rules(paths, row)]
        assert [path["tree"] for path in satisfied] == list(range(40))
        assert sum(path["weight"] * np.array(path["scores"]) for path in satisfied) == pytest.approx(expected)
