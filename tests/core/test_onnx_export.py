import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core import InputError, MetaForestClassifier, TLFClassifier, load, onnx_export
from core.columns import Column, Schema
from core.model import QUANTILE_LEVELS, ClassificationHead, Forest, LinearModel, Model, OperatingPoint, RegressionHead
from core.onnx_export import to_onnx
from tests.core.models import number_model, small_model, with_random_head
from tests.service import make_clinic_table

CATEGORIES = tuple(f"c{code}" for code in range(40))
THRESHOLDS = [-1.5, 0.0, 0.1, 1 + 1e-12, 1.7e9 + 0.5, np.inf]


def run_onnx(model, frame):
    """Return predictions, and probabilities or intervals, from ONNX Runtime, using only the file's metadata."""
    file = to_onnx(model)
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    names = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert names["classes"] == list(model.classes)
    feed = {
        "numeric": frame[names["numeric"]].to_numpy(float),
        "categorical": frame[names["categorical"]].fillna("").to_numpy(str),
    }
    return session.run(None, {key: value for key, value in feed.items() if names[key]})


def assert_matches_model(model, frame):
    predictions, probabilities = run_onnx(model, frame)
    expected = model.predict_proba(model.schema.encode(frame).X)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
    sorted_probabilities = np.sort(expected, axis=1)
    is_decisive = sorted_probabilities[:, -1] - sorted_probabilities[:, -2] > 1e-4
    assert (predictions == np.array(model.classes)[model.decide(expected)])[is_decisive].all()


def make_random_model(rng, inverse_temperature):
    """Build a forest with every kind of split, on categorical and numeric columns. Leaves often share scores."""
    nodes, roots = [], []
    for _ in range(rng.integers(1, 5)):
        roots.append(len(nodes))
        nodes.append(None)
        while None in nodes:
            node = nodes.index(None)
            column, missing_right = rng.integers(3), rng.random() < 0.5
            if rng.random() < 0.25 or len(nodes) - roots[-1] > 30:
                nodes[node] = (0, np.inf, node, False, 0)
                continue
            if column == 1 or rng.random() < 0.2:
                nodes[node] = (column, rng.choice(THRESHOLDS), len(nodes), missing_right, 0)
            else:
                bits = rng.choice([1, 2**31, 2**32 - 1, *rng.integers(1, 2**32, 3)])
                nodes[node] = (column, rng.choice([0, 5, 32]), len(nodes), missing_right, bits)
            nodes += [None, None]
    feature, threshold, left, missing_right, bits = zip(*nodes, strict=True)
    fractions = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0], [0.5, 0, 0.5]], np.float32)
    value = rng.choice(fractions, len(nodes))
    forest = Forest(
        n_features=3,
        roots=np.array(roots, np.int32),
        weights=rng.dirichlet(np.ones(len(roots))),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold, float),
        left=np.array(left, np.int32),
        missing_right=np.array(missing_right),
        category_bits=np.array(bits, np.uint32),
        value=value * rng.integers(-1, 2, (len(nodes), 1)).astype(np.float32) if inverse_temperature else value,
    )
    first, last = (Column(name=name, kind="categorical", categories=CATEGORIES) for name in "ac")
    model = Model(
        Schema(columns=(first, Column(name="b", kind="numeric"), last)),
        [forest],
        [1],
        ClassificationHead(("x", "y", "z"), inverse_temperature),
    )
    model.check()
    return model


def with_linear_part(model, rng):
    """Add linear terms of every kind, or none."""
    kind = rng.integers(4, size=rng.choice([0, 3, 12]))
    terms, on_category = len(kind), kind == 2
    linear = LinearModel(
        n_features=3,
        column=np.where(on_category, rng.choice([0, 2], terms), np.where(kind == 3, rng.integers(3), 1)),
        kind=kind,
        origin=np.where(on_category, rng.integers(40, size=terms), rng.normal(size=terms)),
        span=rng.choice([-2, 0.5, 1e9], terms),
        low=rng.choice([-np.inf, -1, 0], terms),
        high=rng.choice([0, 3], terms),
        fill=rng.normal(size=terms),
        center=np.zeros(terms),
        coef=rng.normal(size=(terms, 3)).clip(-1, 1) / 10,
        intercept=rng.normal(size=3) / 10,
    )
    return replace(model, components=[*model.components, linear], weights=[-0.7, 1.3])


def make_random_rows(rng):
    splits = np.array(THRESHOLDS[:-1])
    numbers = [*splits, *np.nextafter(splits, np.inf), *np.nextafter(splits, -np.inf), np.nan]
    texts = [*CATEGORIES, *["unseen", ""] * 4]
    return pd.DataFrame({name: rng.choice(numbers if name == "b" else texts, 400) for name in "abc"})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 12.0]))
def test_random_forest_probabilities_match(seed, inverse_temperature):
    rng = np.random.default_rng(seed)
    assert_matches_model(make_random_model(rng, inverse_temperature), make_random_rows(rng))


@pytest.mark.parametrize("seed", range(12))
def test_trees_and_linear_terms_match_under_every_head(seed):
    rng = np.random.default_rng(seed)
    model, frame = with_linear_part(make_random_model(rng, 2.0), rng), make_random_rows(rng)
    X = model.schema.encode(frame).X
    assert_matches_model(model, frame)
    assert_matches_model(replace(model, head=replace(model.head, operating_point=OperatingPoint(1, 0.3))), frame)
    np.testing.assert_allclose(
        replace(model, components=model.components * 2, weights=[1, 2, -1.7, -0.7])
        .merge_components()
        .predict_scores(X),
        model.predict_scores(X),
        atol=1e-6,
    )

    forest, linear = model.components
    parts = [replace(forest, value=forest.value[:, :1]), replace(linear, coef=linear.coef[:, :1], intercept=[0.5])]
    model = replace(model, components=parts, head=RegressionHead([None, 2.0][seed % 2], QUANTILE_LEVELS - 0.5, 0.1))
    predictions, intervals = run_onnx(model, frame)
    np.testing.assert_allclose(predictions, model.predict(X), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(intervals, model.predict_interval(X), rtol=1e-5, atol=1e-5)


def test_hand_computed_predictions():
    frame = pd.DataFrame({"age": [50, 50.001, None, 20, 20, 20], "town": ["Åre", "Åre", "Åre", "Ely", "Rye", None]})
    predictions, probabilities = run_onnx(small_model(), frame)
    assert predictions.tolist() == ["well", "sick", "sick", "sick", "well", "well"]
    assert probabilities[:, 0].tolist() == [0, 1, 1, 0.75, 0, 0]


def test_costs_decide_class():
    frame = pd.DataFrame({"age": [20, 60], "town": "Ely"})
    assert run_onnx(small_model(costs=np.array([[0, 1.0], [10, 0]])), frame)[0].tolist() == ["well", "sick"]


def test_category_variants_and_missing_markers_match():
    model = small_model()
    town = Column(name="town", kind="categorical", categories=("7", "Ely"))
    forest = replace(model.merge_trees(), missing_right=np.array([True, True, False, False, False, False]))
    schema = Schema(columns=(model.schema.columns[0], town), missing_values=("-999", "unknown"))
    towns = ["ELY", "ely", "7.0", "NA", "NaN", "?", "Unknown", "-999", "Rye"]
    assert_matches_model(replace(model, components=[forest], schema=schema), pd.DataFrame({"age": 20, "town": towns}))
    assert run_onnx(replace(model, components=[forest], schema=schema), pd.DataFrame({"age": [-999], "town": "7"}))[
        0
    ] == ["sick"]


def test_dates_are_seconds_since_1970():
    model = small_model()
    schema = Schema(columns=(Column(name="day", kind="date"), model.schema.columns[1]))
    frame = pd.DataFrame({"day": [50, 51], "town": "Åre"})
    assert run_onnx(replace(model, schema=schema), frame)[0].tolist() == ["well", "sick"]


@pytest.mark.parametrize("variant", ["auto", "paper"])
@pytest.mark.parametrize("columns", [["pain", "age", "pressure"], ["age", "pressure"], ["pain"]])
def test_trained_models_match(variant, columns, tmp_path):
    source, target, new = make_clinic_table(200, 0), make_clinic_table(60, 1, shift=5), make_clinic_table(300, 2)
    new.loc[:20, "pain"], new.loc[20:40, "pain"] = None, "burning"
    sources = [(source[columns], source.diagnosis)]
    for estimator in (
        TLFClassifier(variant=variant, n_trees=10).fit(target[columns], target.diagnosis, sources=sources),
        MetaForestClassifier(variant=variant, n_trees=2).fit(source[columns], source.diagnosis),
    ):
        estimator.save(tmp_path / "model")
        assert_matches_model(load(tmp_path / "model").model, new[columns])


@pytest.mark.parametrize("seed", range(12))
def test_bounds_and_row_dependent_intervals_match(seed):
    rng = np.random.default_rng(seed)
    model = with_random_head(number_model(), rng)
    frame = pd.DataFrame({"age": rng.choice([0, 20, 55, 99, np.nan], 50), "town": rng.choice(["Åre", "Ely", ""], 50)})
    X = model.schema.encode(frame).X
    predictions, intervals = run_onnx(model, frame)
    np.testing.assert_allclose(predictions, model.predict(X), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(intervals, model.predict_interval(X), rtol=1e-5, atol=1e-5)


def test_model_above_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_BYTES", 100)
    with pytest.raises(InputError) as raised:
        to_onnx(small_model())
    assert (raised.value.code, raised.value.details["limit"]) == ("too_large_for_onnx", 100)
