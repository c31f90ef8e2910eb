"""Submitting, polling, listing and deleting jobs."""

import json

import pytest

from tests.app.api.helpers import FAST_PARAMS, JSON_HEADERS, assert_error, get_json
from tests.service import assert_status, make_clinic_job, submit_job, wait_for_job

UNKNOWN_ID = "dataset_" + "0" * 24


@pytest.fixture(scope="module")
def fast_job(each_database_api):
    return make_clinic_job(each_database_api, params=FAST_PARAMS)


@pytest.mark.parametrize("algorithm", ["tlf", "meta_forest"])
@pytest.mark.parametrize("params", [{"variant": "auto"}, FAST_PARAMS], ids=["auto", "paper"])
def test_job_produces_model_that_predicts(api, algorithm, params):
    response = api.post("/v1/jobs", json=make_clinic_job(api, algorithm, params=params))
    accepted = assert_status(response, 202)
    assert (accepted["status"], accepted["progress"], accepted["model_id"]) == ("queued", 0, None)

    job = get_json(api, response.headers["location"], wait=180)
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["created_at"] < job["started_at"] < job["finished_at"]
    rows = [{"age": 79, "pain": "sharp", "pressure": 130}, {"age": 31, "pain": "mild", "pressure": None}]
    predicted = assert_status(api.post(f"/v1/models/{job['model_id']}/predict", json={"rows": rows}))
    assert predicted["predictions"] == ["ill", "well"]
    assert get_json(api, f"/v1/models/{job['model_id']}/metrics")["algorithm"] == algorithm


@pytest.mark.parametrize(
    ("change", "code", "values", "expected"),
    [
        ({"target": {"dataset": UNKNOWN_ID}}, "dataset_not_found", [UNKNOWN_ID], {"status": 404}),
        ({"label": "outcome"}, "column_not_found", [], {"column": "outcome", "options": ["label"]}),
        ({"algorithm": "boosting"}, "invalid_field", ["'boosting'", "'meta_forest'"], {}),
        ({"algorithm": "meta_forest"}, "invalid_field", [], {"fields": ["meta_forest.target"]}),
        ({"sources": []}, "invalid_field", [], {"fields": ["tlf.sources"]}),
        ({"parms": {}}, "invalid_field", [], {"fields": ["tlf.parms"]}),
        ({"params": {"n_trees": 10**9}}, "invalid_field", [], {"fields": ["tlf.params.n_trees"]}),
        ({"params": {"costs": {"sick": {"well": 5}}}}, "unknown_class", ["'sick'"], {}),
        ({"name": "a/b"}, "invalid_field", [], {"fields": ["tlf.name"]}),
        ({"name": "clinic:2"}, "invalid_field", [], {"fields": ["tlf.name"]}),
        ({"name": "model_" + "a" * 24}, "invalid_field", [], {"fields": ["tlf.name"]}),
    ],
)
def test_invalid_job_is_rejected_and_not_stored(api, clinic_job, change, code, values, expected):
    total = get_json(api, "/v1/jobs")["total"]
    assert_error(api.post("/v1/jobs", json=clinic_job | change), code, *values, **expected)
    assert get_json(api, "/v1/jobs")["total"] == total


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"], ids=["nul", "surrogate"])
@pytest.mark.parametrize("field", ["name", "label", "exclude", "missing_values"])
def test_nul_and_surrogates_cause_no_server_error(each_database_api, fast_job, field, text):
    content = json.dumps(fast_job | {field: text if field in ("name", "label") else [text]})
    response = each_database_api.post("/v1/jobs", content=content, headers=JSON_HEADERS)
    if (field, text) == ("missing_values", "a\0b"):
        assert wait_for_job(each_database_api, assert_status(response, 202)["id"])["status"] == "succeeded"
    else:
        assert_status(response, 422)


def test_list_jobs_paginates_newest_first(each_database_api, fast_job):
    api = each_database_api
    job_ids = [submit_job(api, fast_job) for _ in range(3)]
    wait_for_job(api, job_ids[-1])
    page = get_json(api, "/v1/jobs", limit=2, offset=1)
    assert [job["id"] for job in page["items"]] == [job_ids[1], job_ids[0]]
    assert page["total"] == len(get_json(api, "/v1/jobs", limit=1000)["items"])
    succeeded = get_json(api, "/v1/jobs", status="succeeded")["items"]
    assert {job["status"] for job in succeeded} == {"succeeded"}
    assert succeeded[0]["id"] == job_ids[-1]
    assert get_json(api, "/v1/jobs", status="queued") == {"items": [], "total": 0}
    assert_error(api.get("/v1/jobs?limit=0"), "invalid_field", fields=["limit"])


def test_cancel_and_delete_of_finished_job_keep_model(each_database_api, fast_job):
    api = each_database_api
    job = wait_for_job(api, submit_job(api, fast_job))
    path = f"/v1/jobs/{job['id']}"
    assert assert_status(api.post(f"{path}/cancel")) == job
    assert_status(api.delete(path), 204)
    assert_error(api.get(path), "job_not_found", job["id"], status=404)
    assert get_json(api, f"/v1/models/{job['model_id']}")["job_id"] == job["id"]
