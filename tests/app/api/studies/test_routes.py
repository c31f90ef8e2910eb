"""Submitting, exporting and deleting studies."""

import io

import pandas as pd
import pytest

from tests.app.api.helpers import assert_error, get_json, upload_reference
from tests.service import START_TIMEOUT, assert_status, make_clinic_job, make_clinic_table, wait_for_job


def test_study_result_is_returned_as_json_and_csv(api):
    body = make_clinic_job(api, labels=[0.1, 30], repeats=2, methods=["auto", "paper", "pooled"])
    response = api.post("/v1/studies", json=body)
    study_id, path = assert_status(response, 202)["id"], response.headers["Location"]
    assert_status(api.delete(f"/v1/datasets/{body['target']['dataset']}"), 204)

    study = get_json(api, path, wait=START_TIMEOUT)
    assert (study["status"], study["progress"], study["model_id"]) == ("succeeded", 1, None), study["error"]
    points = study["result"]["points"]
    assert [point["labels"] for point in points] == [6, 30]
    assert points[1]["scores"][0]["mean"] > 0.75
    studies = get_json(api, "/v1/studies")["items"]
    assert (studies[0]["id"], studies[0]["request"]["target"]["dataset"]) == (study_id, body["target"]["dataset"])
    assert {item["kind"] for item in studies} == {"study"}

    def export_records(table):
        text = api.get(f"{path}/export", params={"table": table}).text
        return pd.read_csv(io.StringIO(text), dtype={"split": str}).replace(float("nan"), None).to_dict("records")

    assert export_records("runs") == study["result"]["runs"]
    for table in ("scores", "comparisons"):
        assert export_records(table) == [{"labels": point["labels"], **row} for point in points for row in point[table]]

    assert_status(api.delete(path), 204)
    assert_error(api.get(path), "study_not_found", study_id, status=404)


def test_domain_study_escapes_formulas_in_export(api):
    source = upload_reference(api, make_clinic_table(120).assign(site=["=1+1", "north", "south"] * 40))
    body = {"algorithm": "meta_forest", "label": "diagnosis", "domain_column": "site", "params": {"rounds": 2}}
    study = assert_status(api.post("/v1/studies", json=body | {"sources": [source]}), 202)
    wait_for_job(api, study["id"])
    runs = pd.read_csv(io.StringIO(api.get(f"/v1/studies/{study['id']}/export").text))
    assert runs["split"].unique().tolist() == ["'=1+1", "north", "south"]
    assert runs["method"].tolist() == ["auto", "paper", "pooled"] * 3


@pytest.mark.parametrize(
    ("fields", "code", "values", "expected"),
    [
        ({"labels": [60]}, "invalid_label_count", ["60"], {"options": ["labels"]}),
        ({"repeats": 101}, "invalid_field", [], {"fields": ["tlf.repeats"]}),
        ({"metric": "rmse"}, "metric_task_mismatch", [], {"options": ["metric"]}),
        ({"methods": ["best"]}, "invalid_field", [], {"fields": ["tlf.methods.0"]}),
        ({"label": "outcome"}, "column_not_found", [], {"column": "outcome"}),
        ({"test": {"dataset": "any"}}, "invalid_field", [], {"fields": ["tlf.test"]}),
        ({"params": {"class_weight": {"sick": 2}}}, "unknown_class", ["'sick'"], {}),
        ({"target": {"dataset": "unknown"}}, "dataset_not_found", ["'unknown'"], {"status": 404}),
    ],
)
def test_invalid_study_is_rejected_at_submission(api, clinic_job, fields, code, values, expected):
    assert_error(api.post("/v1/studies", json=clinic_job | fields), code, *values, **expected)


def test_canceled_study_has_no_result(api, clinic_job):
    study_id = assert_status(api.post("/v1/studies", json=clinic_job | {"repeats": 100}), 202)["id"]
    path = f"/v1/studies/{study_id}"
    assert_error(api.delete(path), "job_unfinished", status=409)
    assert_status(api.post(f"/v1/jobs/{study_id}/cancel"))
    assert get_json(api, path)["result"] is None
    assert_error(api.get(f"{path}/export"), "no_study_result", status=409, job_status="canceled")


def test_training_job_is_not_found_as_study(api, clinic_model):
    path = f"/v1/studies/{get_json(api, f'/v1/models/{clinic_model}')['job_id']}"
    assert_error(api.get(path), "study_not_found", status=404)
    assert_error(api.delete(path), "study_not_found", status=404)
