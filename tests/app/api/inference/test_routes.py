"""The Open Inference Protocol over plain HTTP."""

import json
import struct

import pytest

from tests.app.api.helpers import assert_error, convert_to_records, upload_model
from tests.core.models import small_model
from tests.in_process import InProcessServer
from tests.service import assert_status, make_clinic_table

pytestmark = pytest.mark.usefixtures("inference_server")


def make_tensor(name, shape, data, datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def post_tensors(api, model, *inputs):
    return api.post(f"/v2/models/{model}/infer", json={"inputs": inputs})


def get_outputs(response):
    return {output["name"]: output["data"] for output in assert_status(response)["outputs"]}


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        ("numbers", [("x", [3, 2], [20, 1, None, 0, 20, None])]),
        ("numbers", [("x", [3, 2], [[20, 1], [None, 0], [20, None]])]),
        ("numbers", [("x", [3, 2], ["20", "1", "", "0", "20", "NA"], "BYTES")]),
        ("numbers", [("size", [3, 1], [[1], [0], [None]]), ("AGE", [3], [20, None, 20])]),
        ("numbers", [("age", [3, 1], [20, None, 20]), ("size", [3, 1], [1, 0, None])]),
        ("towns", [("x", [3, 2], [[20, "Ely"], [None, "Åre"], [20, None]], "BYTES")]),
        ("towns", [("id", [3], [1, 2, 3]), ("age", [3], [2, 60, 2]), ("town", [3], ["Ely", 0, 1])]),
    ],
)
def test_all_tensor_layouts_give_same_predictions(api, model, inputs):
    assert get_outputs(post_tensors(api, model, *(make_tensor(*fields) for fields in inputs))) == {
        "prediction": ["sick", "sick", "well"],
        "probabilities": [0.75, 0.25, 1, 0, 0, 1],
        "classes": ["sick", "well"],
    }


def test_predictions_match_v1_route(api, clinic_model):
    rows = convert_to_records(make_clinic_table(1000, seed=3).drop(columns="diagnosis"))
    expected = assert_status(api.post(f"/v1/models/{clinic_model}/predict", json={"rows": rows}))
    tensor = make_tensor("x", [1000, 3], [list(row.values()) for row in rows], "BYTES")
    outputs = get_outputs(post_tensors(api, clinic_model, tensor))
    assert outputs["prediction"] == expected["predictions"]
    assert outputs["probabilities"] == [probability for row in expected["probabilities"] for probability in row]


@pytest.mark.parametrize("model", ["numbers", "towns"])
def test_zero_rows_give_empty_predictions(api, model):
    assert get_outputs(post_tensors(api, model, make_tensor("x", [0, 2], [])))["prediction"] == []


@pytest.mark.parametrize(
    ("inputs", "code", "values"),
    [
        ([], "invalid_field", ["inputs:"]),
        ([("x", [1, 3], [1, 2, 3])], "invalid_shape", ["[1, 3]", "[n, 2]", "'age', 'size'"]),
        ([("x", [2], [1, 2])], "missing_columns", ["'age'", "'size'"]),
        ([("x", [2, 2], [1, 2, 3])], "data_shape_mismatch", ["[2, 2]"]),
        ([("x", [2, 2], [[1, 2, 3], [4]])], "data_shape_mismatch", ["[2, 2]"]),
        ([("x", [2, 2], [1, 2, [3], 4])], "not_a_number", ["'age'", "row 2"]),
        ([("x", [1, 2], [1, "big"])], "not_a_number", ["'size'", "row 1", "'big'"]),
        ([("x", [1, 2], [1, 10**400])], "number_out_of_range", ["'size'", "row 1"]),
        ([("x", [-1, 2], [1, 2])], "invalid_field", ["inputs.0.shape.0"]),
        ([("x", [1, 2], [1, 2], "COMPLEX")], "invalid_field", ["inputs.0.datatype"]),
        ([("x", [1, 2], None)], "invalid_tensor_data", ["'x'"]),
        ([("age", [1], [1]), ("size", [2], [1, 2])], "invalid_shape", ["'size'", "[2]"]),
        ([("age", [1], [1]), ("age", [1], [1])], "duplicate_inputs", ["'age'"]),
    ],
)
def test_invalid_tensors_are_rejected(api, inputs, code, values):
    problem = assert_error(post_tensors(api, "numbers", *(make_tensor(*fields) for fields in inputs)), code, *values)
    assert problem["error"] == problem["detail"]
    assert code != "missing_columns" or "[rows, 2]" in problem["advice"]


@pytest.mark.parametrize(
    ("datatype", "content", "size", "code", "details"),
    [
        ("FP64", bytes(15), 15, "binary_size_mismatch", {}),
        ("FP64", bytes(8), 16, "binary_size_mismatch", {}),
        ("FP64", bytes(20), 16, "trailing_binary_data", {"byte_count": 4}),
        ("BYTES", struct.pack("<II", 0, 99), 8, "binary_size_mismatch", {}),
        ("BYTES", struct.pack("<I", 0), 4, "binary_size_mismatch", {}),
        ("BYTES", struct.pack("<IIB", 0, 1, 0xFF), 9, "invalid_utf8", {}),
    ],
)
def test_invalid_binary_data_is_rejected(api, datatype, content, size, code, details):
    tensor = {"name": "x", "shape": [1, 2], "datatype": datatype, "parameters": {"binary_data_size": size}}
    text = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(text))}
    assert_error(api.post("/v2/models/numbers/infer", content=text + content, headers=headers), code, **details)


@pytest.mark.parametrize(
    ("content", "headers", "code"),
    [
        (b"{", {}, "invalid_json"),
        (b"[" * 5000, {}, "invalid_json"),
        (b"[]", {}, "invalid_field"),
        (b"{}", {"Inference-Header-Content-Length": "-1"}, "invalid_header"),
    ],
    ids=["truncated", "deep", "array", "header"],
)
def test_malformed_body_is_rejected(api, content, headers, code):
    assert_error(api.post("/v2/models/numbers/infer", content=content, headers=headers), code)


def test_oversized_shape_is_rejected_without_data(api):
    response = post_tensors(api, "numbers", make_tensor("x", [10**9, 2], []))
    assert_error(response, "too_many_values", status=413, limit=10_000_000)


def test_predict_key_and_json_limit_apply(create_database):
    settings = {"api_key": "full", "predict_key": "limited", "max_json_bytes": 1000}
    with InProcessServer(create_database(), with_worker=False, **settings) as server:
        api = server.api
        upload_model(api, small_model(), name="m")
        api.headers["Authorization"] = "Bearer limited"
        for path in ("", "/models/m", "/models/m/ready", "/models/m/versions/1", "/models/m/versions/1/ready"):
            assert_status(api.get(f"/v2{path}"))
        outputs = get_outputs(post_tensors(api, "m/versions/1", make_tensor("x", [1, 2], [60, "Ely"])))
        assert outputs["prediction"] == ["sick"]
        assert_error(api.post("/v2/models/m/infer", content=b" " * 1001), "too_large", status=413, limit=1000)
