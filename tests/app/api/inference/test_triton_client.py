"""Compatibility with NVIDIA's unmodified client for the Open Inference Protocol."""

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

parametrize_encoding = pytest.mark.parametrize("is_binary", [True, False], ids=["binary", "json"])


@pytest.fixture
def client(inference_server):
    with InferenceServerClient(inference_server.url.removeprefix("http://")) as client:
        yield client


def make_tensor(name, values, is_binary=True):
    return InferInput(name, values.shape, np_to_triton_dtype(values.dtype)).set_data_from_numpy(values, is_binary)


def get_strings(result, name):
    return [text.decode() if isinstance(text, bytes) else text for text in result.as_numpy(name)]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    readiness = [client.is_model_ready(*model) for model in [("towns",), ("towns", "2"), ("towns", "3"), ("nobody",)]]
    assert readiness == [True, True, False, False]
    assert client.get_model_metadata("towns", "2") == client.get_model_metadata("towns")
    assert client.get_model_metadata("towns") == {
        "name": "towns",
        "versions": ["1", "2"],
        "platform": "graftwood_forest",
        "inputs": [
            {"name": "age", "datatype": "FP64", "shape": [-1]},
            {"name": "town", "datatype": "BYTES", "shape": [-1]},
        ],
        "outputs": [
            {"name": "prediction", "datatype": "BYTES", "shape": [-1]},
            {"name": "probabilities", "datatype": "FP64", "shape": [-1, 2]},
            {"name": "classes", "datatype": "BYTES", "shape": [2]},
        ],
    }


@parametrize_encoding
def test_infer_with_one_tensor_per_column(client, is_binary):
    inputs = [
        make_tensor("town", np.array([["Åre"], ["Ely"], ["Åre"], ["Rye"]], object), is_binary),
        make_tensor("age", np.array([20, 20, np.nan, 20]), is_binary),
    ]
    result = client.infer("towns", inputs, request_id="42")
    assert get_strings(result, "prediction") == ["well", "sick", "sick", "well"]
    assert get_strings(result, "classes") == ["sick", "well"]
    assert result.as_numpy("probabilities").tolist() == [[0, 1], [0.75, 0.25], [1, 0], [0, 1]]
    response = result.get_response()
    assert (response["id"], response["model_name"], response["model_version"]) == ("42", "towns", "1")
    assert "'Rye'" in response["parameters"]["warnings"]
    assert get_strings(client.infer("towns", inputs, model_version="2"), "prediction") == [
        "well",
        "well",
        "sick",
        "well",
    ]


@parametrize_encoding
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8", "uint16"])
def test_infer_with_one_tensor_for_all_columns(client, is_binary, dtype):
    rows = np.tile(np.array([[20, 0], [20, 1], [60, 0], [50, 0]], dtype), (1000, 1))
    outputs = [InferRequestedOutput("probabilities", is_binary), InferRequestedOutput("prediction", not is_binary)]
    result = client.infer("numbers", [make_tensor("input-0", rows, is_binary)], outputs=outputs)
    assert result.as_numpy("probabilities")[:, 0].tolist() == [0, 0.75, 1, 0] * 1000
    assert get_strings(result, "prediction") == ["well", "sick", "sick", "well"] * 1000
    assert result.as_numpy("classes") is None


def test_client_exception_has_status_and_message(client):
    with pytest.raises(InferenceServerException, match=r"^\[422\] .*'town'"):
        client.infer("towns", [make_tensor("age", np.array([20.0]))])
    with pytest.raises(InferenceServerException, match=r"^\[404\] .*'nobody'"):
        client.get_model_metadata("nobody")
