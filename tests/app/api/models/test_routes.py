"""Names, versions, records and reports of models."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.app.api.helpers import FAST_PARAMS, assert_error, copy_model, get_json, make_unique_name, upload_model
from tests.core.models import small_model
from tests.in_process import InProcessServer
from tests.service import assert_status, make_clinic_job, make_clinic_table, train_model

BODY = {"rows": [{"age": 70, "pain": "sharp", "pressure": 120, "town": "Ely"}]}


@pytest.fixture
def name():
    return make_unique_name("Klinik Süd")


def post_row(api, reference):
    return api.post(f"/v1/models/{reference}/predict", json=BODY)


def get_serving_id(api, reference):
    return assert_status(post_row(api, reference))["model_id"]


def read_held_out(api, reference):
    response = api.get(f"/v1/models/{reference}/held-out")
    assert response.headers["content-type"].startswith("text/csv"), response.text
    return pd.read_csv(io.BytesIO(response.content))


def test_new_version_goes_live_only_when_promoted(each_database_api, name):
    api = each_database_api
    job = make_clinic_job(api, name=name, params=FAST_PARAMS)
    first, second = (train_model(api, job) for _ in range(2))
    assert [get_serving_id(api, name + suffix) for suffix in ("", ":1", ":2")] == [first, first, second]

    assert assert_status(api.post(f"/v1/models/{name}:2/promote"))["live"]
    assert get_serving_id(api, name) == second

    third = train_model(api, job | {"promote": True})
    assert get_serving_id(api, name) == third
    versions = get_json(api, "/v1/models", name=name)["items"]
    assert [(model["version"], model["live"]) for model in versions] == [(3, True), (2, False), (1, False)]


def test_deleting_live_version_promotes_nothing_and_reuses_no_number(each_database_api, name):
    api = each_database_api
    first, second = (upload_model(api, small_model(), name=name) for _ in range(2))
    assert get_serving_id(api, name) == get_serving_id(api, first) == first
    assert_error(api.delete(f"/v1/models/{name}"), "model_id_required", model_id=first)

    assert_status(api.delete(f"/v1/models/{first}"), 204)
    assert_error(post_row(api, name), "no_live_version", name, status=404)
    assert_error(post_row(api, first), "model_not_found", first, status=404)

    assert_status(api.delete(f"/v1/models/{second}"), 204)
    third = upload_model(api, small_model(), name=name)
    assert get_serving_id(api, name) == get_serving_id(api, f"{name}:3") == third


def test_model_keeps_provenance_after_datasets_are_deleted(each_database_api):
    api = each_database_api
    job = make_clinic_job(api, params=FAST_PARAMS | {"random_state": 7})
    model_id = train_model(api, job)
    for reference in (job["sources"][0], job["target"]):
        assert_status(api.delete(f"/v1/datasets/{reference['dataset']}"), 204)

    model = get_json(api, f"/v1/models/{model_id}")
    assert (model["algorithm"], model["label"], model["classes"]) == ("tlf", "diagnosis", ["ill", "well"])
    assert [column["name"] for column in model["columns"]] == ["age", "pain", "pressure"]
    assert model["params"].items() >= (job["params"] | {"gaps": "native"}).items()
    assert [(use["role"], use["rows"]) for use in model["datasets"]] == [("source", 200), ("target", 60)]
    assert model["libraries"]["numpy"] == np.__version__
    assert get_serving_id(api, model["name"]) == model_id
    assert get_json(api, f"/v1/models/{model_id}/rules")["rules"]


def test_default_report_has_interval_and_baselines(api, clinic_model):
    assert get_json(api, f"/v1/models/{clinic_model}")["params"]["variant"] == "auto"
    report = get_json(api, f"/v1/models/{clinic_model}/metrics")
    assert report["accuracy_interval"][0] <= report["accuracy"] <= report["accuracy_interval"][1]
    assert set(report["baselines"]) >= {"majority", "pooled", "target_only", "no_source"}


@pytest.mark.parametrize("reference", ["nobody", "nobody:1", "a:0", "a:" + "9" * 30, "model_" + "0" * 24, "%00", "%ff"])
def test_unknown_model_is_client_error(each_database_api, reference):
    status, code = (422, "nul_character") if reference == "%00" else (404, "model_not_found")
    for suffix in ("", "/metrics", "/schema"):
        assert_error(each_database_api.get(f"/v1/models/{reference}{suffix}"), code, status=status)


def test_held_out_predictions_reproduce_report_metrics(api, clinic_model):
    table, report = read_held_out(api, clinic_model), get_json(api, f"/v1/models/{clinic_model}/metrics")
    assert table.label.tolist() == make_clinic_table(60, seed=1, shift=5).diagnosis[table.row].tolist()
    is_ill, weights = table.label == "ill", table.get("weight")
    accuracy = metrics.accuracy_score(table.label, table.prediction, sample_weight=weights)
    assert report["accuracy"] == pytest.approx(accuracy)
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(is_ill, table.probability_ill), abs=1e-3)
    log_loss = metrics.log_loss(is_ill, table.probability_ill, sample_weight=weights)
    assert report["log_loss"] == pytest.approx(log_loss, abs=1e-5)


def test_held_out_predictions_of_meta_forest_have_domains(api):
    model_id = train_model(api, make_clinic_job(api, "meta_forest"))
    assert sorted(read_held_out(api, model_id).domain.value_counts()) == [60, 200]


def test_uploaded_model_has_no_report_or_held_out_predictions(api, clinic_model):
    path = f"/v1/models/{copy_model(api, clinic_model)}"
    assert_error(api.get(f"{path}/held-out"), "no_held_out_predictions", status=404)
    assert_error(api.get(f"{path}/metrics"), "no_training_report", status=404)


def test_predict_key_cannot_read_model_contents(create_database):
    with InProcessServer(create_database(), with_worker=False, api_key="f" * 32, predict_key="p" * 32) as server:
        api = server.api
        path = f"/v1/models/{upload_model(api, small_model())}"
        api.headers["Authorization"] = f"Bearer {'p' * 32}"
        assert_status(api.post(f"{path}/predict", json=BODY))
        assert_error(api.post(f"{path}/explain", json=BODY), "predict_only_key", status=403)
        for suffix in ("held-out", "file", "onnx", "rules", "rules/export", "rules/paths", "importances"):
            assert_error(api.get(f"{path}/{suffix}"), "predict_only_key", status=403)
