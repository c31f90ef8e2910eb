"""Download, upload and ONNX export of models."""

import pickle
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import core
from core.columns import Column, Schema
from core.model import ClassificationHead
from core.model.file_format import dumps, pack_container, unpack_container
from tests.app.api.helpers import (
    assert_error,
    get_json,
    make_unique_name,
    post_model,
    predict_frame,
    upload_model,
    upload_reference,
)
from tests.core.models import small_model
from tests.service import assert_status, make_clinic_table, train_model

ROWS = make_clinic_table(50, seed=7)
SERVING_MANUAL = Path(__file__).parents[4] / "docs/serving.md"


def test_downloaded_model_predicts_identically_on_another_server(api, clinic_model, each_database_api):
    expected, other_api = predict_frame(api, clinic_model, ROWS), each_database_api
    download = api.get(f"/v1/models/{clinic_model}/file")
    assert download.headers["x-model-id"] == clinic_model

    response = post_model(other_api, download.content, label="diagnosis")
    copy, path = assert_status(response, 201), response.headers["location"]
    assert get_json(other_api, path) == copy
    assert predict_frame(other_api, copy["id"], ROWS) == expected | {"model_id": copy["id"]}
    assert other_api.get(f"{path}/file").content == download.content
    assert get_json(other_api, f"{path}/rules")["rules"]
    evaluation = assert_status(other_api.post(f"{path}/evaluate", json=upload_reference(other_api, ROWS)))
    assert evaluation["accuracy"] == np.mean(expected["predictions"] == ROWS.diagnosis)


def test_downloaded_model_predicts_identically_in_python(api, clinic_model, tmp_path):
    (tmp_path / "model").write_bytes(api.get(f"/v1/models/{clinic_model}/file").content)
    expected = predict_frame(api, clinic_model, ROWS)["probabilities"]
    assert core.load(tmp_path / "model").predict_proba(ROWS).tolist() == expected


def test_onnx_predictions_match_server(api, clinic_model):
    session = onnxruntime.InferenceSession(api.get(f"/v1/models/{clinic_model}/onnx").content)
    inputs = {"numeric": ROWS[["age", "pressure"]].to_numpy(float), "categorical": ROWS[["pain"]].to_numpy(str)}
    predictions, probabilities = session.run(None, inputs)
    expected = predict_frame(api, clinic_model, ROWS)
    assert predictions.tolist() == expected["predictions"]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)


def test_manual_onnx_example_preserves_category_named_none(api, tmp_path, monkeypatch):
    rows = make_clinic_table(200).replace({"sharp": "None", "mild": ""})
    sources = [upload_reference(api, part) for part in (rows[:100], rows[100:])]
    model = train_model(api, {"algorithm": "meta_forest", "label": "diagnosis", "sources": sources})
    example = SERVING_MANUAL.read_text("utf-8").partition("## ONNX")[2].partition("```python")[2].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    Path("digits.onnx").write_bytes(api.get(f"/v1/models/{model}/onnx").content)
    Path("examples").mkdir()
    rows.to_csv("examples/new.csv", index=False)
    exec(example, namespace := {})
    np.testing.assert_allclose(namespace["probabilities"], predict_frame(api, model, rows)["probabilities"], atol=1e-5)


def test_uploaded_version_goes_live_only_when_promoted(api):
    name, cost_sensitive = make_unique_name(), small_model(costs=np.array([[0, 1.0], [10, 0]]))

    def predict_live():
        body = {"rows": [{"age": 20, "town": "Ely"}]}
        return assert_status(api.post(f"/v1/models/{name}/predict", json=body))["predictions"]

    assert assert_status(post_model(api, small_model(), name=name), 201)["live"]
    assert predict_live() == ["sick"]
    assert not assert_status(post_model(api, cost_sensitive, name=name), 201)["live"]
    assert predict_live() == ["sick"]
    assert assert_status(post_model(api, cost_sensitive, name=name, promote=True), 201)["version"] == 3
    assert predict_live() == ["well"]


def test_content_disposition_escapes_model_name(api):
    model_id = upload_model(api, small_model(), name='Åre "x";')
    assert api.get(f"/v1/models/{model_id}/file").headers["content-disposition"] == (
        f"attachment; filename=\"{model_id}.graftwood\"; filename*=UTF-8''%C3%85re%20%22x%22%3B-1.graftwood"
    )


def test_control_characters_in_classes_are_stored(each_database_api):
    model = replace(small_model(), head=ClassificationHead(("a\0", "\n")))
    model_id = upload_model(each_database_api, model, label="y\0")
    assert get_json(each_database_api, f"/v1/models/{model_id}")["classes"] == ["a\0", "\n"]


def make_file_with_invalid_child_index():
    children = small_model().merge_trees().left.astype("<i4").tobytes()
    payload = unpack_container(dumps(small_model()))
    assert children in payload
    return pack_container(payload.replace(children, struct.pack("<i", 10**9) + children[4:]))


@pytest.mark.parametrize(
    ("content", "defect"),
    [
        (b"", None),
        (pickle.dumps({"a": 1}), None),
        (dumps(small_model())[:-3], "checksum"),
        (make_file_with_invalid_child_index(), "tree"),
    ],
    ids=["empty", "pickle", "truncated", "invalid child with valid checksum"],
)
def test_invalid_model_file_is_rejected_and_not_stored(api, content, defect):
    name = make_unique_name()
    details = assert_error(post_model(api, content, name=name), "invalid_model_file")["details"]
    assert defect in details["defect"] if defect else details == {}
    assert get_json(api, "/v1/models", name=name)["total"] == 0


def test_upload_enforces_column_limit(api):
    model = small_model()
    added_columns = tuple(Column(name=f"x{number}", kind="numeric") for number in range(20_000))
    components = [replace(model.merge_trees(), n_features=20_002)]
    wide_model = replace(model, components=components, schema=Schema(columns=model.schema.columns + added_columns))
    assert_error(post_model(api, wide_model), "too_many_columns", "20,002", status=413, limit=20_000)
