"""Tests that model files round-trip, and that invalid ones are rejected before they reach a kernel."""

import hashlib
import json
import pickle
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import core
from core.errors import ModelFormatError
from core.model import ClassificationHead, Forest, OperatingPoint
from core.model.file_format import (
    FORMAT_VERSION,
    MAGIC,
    MAX_UNPACKED_BYTES,
    PREFIX,
    SIZE,
    dumps,
    loads,
    pack_container,
    unpack_container,
)
from core.model.integrity import MAX_DEPTH
from tests.core.models import number_model, small_model

STORED = dumps(small_model())
THRESHOLDED = replace(
    small_model(), head=ClassificationHead(("sick", "well"), 2.5, np.array([[0, 5.0], [1, 0]]), OperatingPoint(0, 0.2))
)
HEAD = {"task": "classification", "classes": ["sick", "well"], "inverse_temperature": 0, "has_costs": False}


def raises_defect(defect):
    return pytest.raises(ModelFormatError, check=lambda error: defect in error.details["defect"])


def dump_unchecked(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("core.model.Model.check", lambda model: None)
        return dumps(model)


def with_header(**changes):
    content = unpack_container(STORED)
    end = SIZE.size + SIZE.unpack_from(content)[0]
    text = json.dumps(json.loads(content[SIZE.size : end]) | changes).encode()
    return pack_container(SIZE.pack(len(text)) + text + content[end:])


def with_sizes(**sizes):
    return with_header(components=[{"kind": "forest", "weight": 1, "sizes": sizes}])


def with_body(body, version=FORMAT_VERSION):
    return PREFIX.pack(MAGIC, version, hashlib.sha256(body).digest()) + body


@pytest.mark.parametrize("model", [THRESHOLDED, number_model(), number_model(log_offset=0.5)])
def test_round_trip_preserves_every_field(model):
    loaded = loads(dumps(model))
    for old, new in zip([*model.components, model.head], [*loaded.components, loaded.head], strict=True):
        for field in fields(old):
            np.testing.assert_array_equal(getattr(new, field.name), getattr(old, field.name), strict=True)
    assert (loaded.schema, loaded.weights) == (model.schema, model.weights)
    assert dumps(loaded) == dumps(model)


def test_loaded_model_predicts_on_data_frame(tmp_path):
    (tmp_path / "model.graftwood").write_bytes(STORED)
    predictor = core.load(tmp_path / "model.graftwood")
    frame = pd.DataFrame({"town": ["Ely", "Åre", "Åre", "Oz"], "extra": 1, "age": [50, 50, None, 3]})
    with pytest.warns(UserWarning, match="'town'.*'Oz'"):
        assert predictor.predict(frame).tolist() == ["sick", "well", "sick", "well"]
    assert predictor.predict_proba(frame[:1]).tolist() == [[0.75, 0.25]]


def test_every_truncation_and_bit_flip_is_rejected():
    for index in range(len(STORED)):
        for corrupted in (STORED[:index], STORED[:index] + bytes([STORED[index] ^ 1]) + STORED[index + 1 :]):
            with pytest.raises(ModelFormatError):
                loads(corrupted)


@pytest.mark.parametrize(
    ("stored", "defect"),
    [
        (with_body(SIZE.pack(100) + STORED[PREFIX.size + SIZE.size :]), "cannot be unpacked"),
        (with_body(SIZE.pack(100_000) + STORED[PREFIX.size + SIZE.size :]), "cannot be unpacked"),
        (pack_container(b""), "empty"),
        (pack_container(SIZE.pack(2**60)), "header is too large"),
        (pack_container(SIZE.pack(100_000) + b"[" * 100_000), "header cannot be read"),
        (with_sizes(trees=2, nodes=-6), "header cannot be read"),
        (with_sizes(trees=2), "header cannot be read"),
        (with_sizes(trees=2, nodes=10**30), "size that its header states"),
        (with_header(head=HEAD | {"classes": ["sick", "sick"]}), "classes repeat"),
        (with_header(inputs={"columns": []}), "columns"),
        (with_header(head=HEAD | {"inverse_temperature": -1}), "inverse temperature"),
        (with_header(head=HEAD | {"inverse_temperature": float("nan")}), "inverse temperature"),
        (with_header(head=HEAD | {"operating_point": {"label": 2, "threshold": 0.5}}), "operating point"),
        (with_header(importances=[1]), "importances"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_file_is_rejected_with_its_defect(stored, defect):
    with raises_defect(defect):
        loads(stored)


@pytest.mark.parametrize(
    ("array", "index", "value", "defect"),
    [
        ("roots", 0, 1, "out of order"),
        ("roots", 1, 6, "out of order"),
        ("roots", 1, -1, "out of order"),
        ("left", 1, 0, "outside its tree"),
        ("left", 1, 4, "outside its tree"),
        ("left", 1, 2**31 - 1, "outside its tree"),
        ("left", 2, 3, "no parent, or two"),
        ("feature", 0, 2, "no column"),
        ("feature", 4, -1, "no column"),
        ("threshold", 0, np.nan, "not a number"),
        ("threshold", 5, 0, "leave a leaf"),
        ("missing_right", 5, True, "leave a leaf"),
        ("category_bits", 5, 1, "leave a leaf"),
        ("category_bits", 0, 1, "no category"),
        ("threshold", 1, -1, "no category"),
        ("threshold", 1, 0.5, "no category"),
        ("weights", 1, 0.5, "add up to 1"),
        ("weights", 1, np.nan, "between 0 and 1"),
        ("value", 2, [2, -1], "between 0 and 1"),
    ],
)
def test_invalid_forest_is_neither_dumped_nor_loaded(array, index, value, defect, monkeypatch):
    model = small_model()
    getattr(model.merge_trees(), array)[index] = value
    with raises_defect(defect):
        dumps(model)
    with raises_defect(defect):
        loads(dump_unchecked(model, monkeypatch))


@pytest.mark.parametrize(
    ("array", "index", "value", "defect"),
    [
        ("column", 0, 2, "no column"),
        ("column", 0, -1, "no column"),
        ("kind", 0, 4, "no known kind"),
        ("span", 0, 0, "range is empty"),
        ("low", 0, np.nan, "range is empty"),
        ("origin", 1, 2, "no category"),
        ("coef", 0, np.inf, "out of range"),
        ("fill", 1, np.nan, "out of range"),
    ],
)
def test_invalid_linear_model_is_not_loaded(array, index, value, defect, monkeypatch):
    model = number_model()
    getattr(model.components[1], array)[index] = value
    with raises_defect(defect):
        loads(dump_unchecked(model, monkeypatch))


def test_with_missing_as_imputes_in_every_component():
    model, fill_values = number_model(), np.array([70.0, 1.0])
    rows = np.array([[np.nan, np.nan], [np.nan, 0], [20, np.nan]])
    assert (
        model.with_missing_as(fill_values).predict(rows).tolist()
        == model.predict(np.where(np.isnan(rows), fill_values, rows)).tolist()
    )
    assert model.with_missing_as(np.full(2, np.nan)).predict(rows).tolist() == model.predict(rows).tolist()


def test_tree_depth_limit():
    def make_chain_model(depth):
        node = np.arange(2 * depth + 1, dtype=np.int32)
        splits, zeros = (node % 2 == 0) & (node < 2 * depth), np.zeros_like(node)
        threshold, value = np.where(splits, 0, np.inf), np.full((len(node), 2), 0.5)
        forest = Forest(2, zeros[:1], np.ones(1), zeros, threshold, node + splits, zeros > 0, zeros, value)
        return replace(small_model(), components=[forest])

    assert loads(dumps(make_chain_model(MAX_DEPTH))).merge_trees().apply(np.ones((1, 2))).tolist() == [[2 * MAX_DEPTH]]
    with raises_defect(str(MAX_DEPTH)):
        dumps(make_chain_model(MAX_DEPTH + 1))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(0, len(unpack_container(STORED)) - 1), st.integers(0, 255), min_size=1, max_size=2))
def test_mutated_file_with_valid_checksum_is_rejected_or_valid(changes):
    content = bytearray(unpack_container(STORED))
    for index, byte in changes.items():
        content[-1 - index] = byte
    with suppress(ModelFormatError):
        forest, X = (
            loads(pack_container(bytes(content))).merge_trees(),
            np.array([[1, 1], [99, 0], [np.nan, np.nan], [1, -1]]),
        )
        assert forest.is_leaf[forest.apply(X)].all()
        assert forest.predict_scores(X).sum(axis=1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("stored", "details"),
    [
        (pickle.dumps(small_model()), {}),
        (with_body(STORED[PREFIX.size :], FORMAT_VERSION + 1), {"format_version": FORMAT_VERSION + 1}),
        (with_body(SIZE.pack(2**40) + STORED[PREFIX.size + SIZE.size :]), {"size": 2**40, "limit": MAX_UNPACKED_BYTES}),
    ],
    ids=["pickle", "newer format", "too large"],
)
def test_unsupported_file_is_rejected(stored, details):
    with pytest.raises(ModelFormatError) as raised:
        loads(stored)
    assert (raised.value.code, raised.value.details) == ("invalid_model_file", details)
