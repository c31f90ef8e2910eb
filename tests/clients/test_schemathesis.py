"""Valid and invalid requests generated from the OpenAPI document, sent to a server that has real data."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.in_process import InProcessServer
from tests.service import Server, assert_status, make_clinic_job, submit_job, wait_for_job

SEED = os.environ.get("SCHEMATHESIS_SEED", "0")
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance"
)


def populate_server(api):
    """Create resources, and return Schemathesis settings that use their ids, so that requests get past the 404."""
    body = make_clinic_job(api, name="clinic")
    job = wait_for_job(api, submit_job(api, body))
    evaluation = assert_status(api.post("/v1/models/clinic/evaluate", json=body["target"]))
    study = assert_status(
        api.post("/v1/studies", json=make_clinic_job(api, labels=[10], repeats=2, methods=["pooled"])), 202
    )
    wait_for_job(api, study["id"])
    datasets = [dataset["id"] for dataset in assert_status(api.get("/v1/datasets"))["items"]]
    constants = {
        "path.model": job["model_id"],
        "path.name": "clinic",
        "path.version": "1",
        "path.job_id": job["id"],
        "path.study_id": study["id"],
        "path.dataset": datasets[0],
        "path.evaluation_id": evaluation["id"],
        "query.wait": 0,
        "body.rows[*].age": 50,
        "body.rows[*].pain": "mild",
        "body.rows[*].pressure": 120,
    }
    dictionaries = {"datasets": datasets, "label": ["diagnosis"], "columns": ["age", "pain", "pressure"]}
    dictionary_names = {
        f"body.{location}dataset": "datasets" for location in ("", "sources[*].", "target.", "test.", "unlabeled.")
    }
    dictionary_names |= {f"body.{location}": "columns" for location in ("exclude[*]", "include[*]", "inputs[*].name")}
    dictionary_names["body.label"] = "label"
    lines = [f"dictionaries.{name}.values = {json.dumps(values)}" for name, values in dictionaries.items()]
    lines += [f'parameters."{location}" = {json.dumps(value)}' for location, value in constants.items()]
    lines += [
        f'parameters."{location}" = {{ dictionary = "{name}", probability = 0.9 }}'
        for location, name in dictionary_names.items()
    ]
    return "\n".join(lines)


def run_schemathesis(server, phases, example_count, directory):
    (directory / "schemathesis.toml").write_text(populate_server(server.api))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--header", "Authorization: Bearer key", "--checks", CHECKS, "--seed", SEED, "--phases", phases]
    command += ["--max-examples", str(example_count), "--generation-database", "none", "--suppress-health-check", "all"]
    environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):  # DELETE removes the resources, so is last
        run = subprocess.run([*command, methods], cwd=directory, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


def assert_real_ids_were_used(requests):
    succeeded = {request["path"].rpartition("/")[2] for request in requests if request["status"] == 200}
    assert succeeded >= {"metrics", "onnx", "importances"}


def test_short_run_finds_no_server_error_or_schema_violation(create_database, tmp_path, caplog):
    caplog.set_level(logging.INFO, "app")
    with InProcessServer(create_database(), api_key="key") as server:
        run_schemathesis(server, "fuzzing", 5, tmp_path)
    assert [record for record in caplog.records if record.exc_info] == [], "a job raised an unexpected exception"
    assert_real_ids_were_used(record.fields for record in caplog.records if record.msg == "request")


@pytest.mark.slow
def test_full_run_finds_no_server_error_or_schema_violation(database_url, tmp_path):
    with Server(database_url, api_key="key") as server:
        run_schemathesis(server, "examples,coverage,fuzzing", 100, tmp_path)
        assert [line for line in server.log.splitlines() if '"trace":' in line] == [], "a job raised an exception"
        assert_real_ids_were_used(server.get_events("request"))
