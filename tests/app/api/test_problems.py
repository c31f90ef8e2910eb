"""Problem documents, and the errors that every route shares."""

import pickle
import re

import pytest

from app.errors import build_error_info
from core.errors import InputError
from tests.app.api.helpers import JSON_HEADERS, assert_error, get_json


def test_detail_is_cause_followed_by_advice(api):
    problem = assert_error(api.get("/v1/nowhere"), "route_not_found", status=404)
    assert problem["cause"]
    assert "/docs" in problem["advice"]
    assert problem["detail"] == f"{problem['cause']} {problem['advice']}"


def test_invalid_field_is_listed_in_details(api):
    assert_error(api.get("/v1/models", params={"limit": "many"}), "invalid_field", fields=["limit"], options=[])


def test_malformed_json_body_is_invalid_field(api):
    assert_error(api.post("/v1/jobs", content="{'a': 1}", headers=JSON_HEADERS), "invalid_field", "JSON")


def test_form_body_error_names_required_content_type(api):
    assert_error(api.post("/v1/jobs", data={"algorithm": "tlf"}), "invalid_field", "application/json", fields=["body"])


def test_error_fields_survive_with_cause_and_pickling():
    error = InputError("Two marks.", code="ambiguous", options=["decimal"], advice="Set it.", column="x\ud800")
    info = build_error_info(pickle.loads(pickle.dumps(error.with_cause("Two marks in a.csv.", line=3))))
    assert dict(info) == {
        "code": "ambiguous",
        "cause": "Two marks in a.csv.",
        "advice": "Set it.",
        "options": ["decimal"],
        "details": {"column": "x?", "line": 3},
    }


def test_options_are_not_parsed_from_message():
    assert InputError("Column `decimal` is empty.", code="empty", advice="Set `sheet`.").options == []


def test_every_operation_rejects_unknown_query_parameter(api):
    paths = get_json(api, "/openapi.json")["paths"]
    problems = {
        (method, path): api.request(method, re.sub(r"\{\w+\}", "1", path), params={"typo": 1}).json()
        for path, operations in paths.items()
        for method in operations
    }
    expected = (422, "unknown_parameter", {"parameters": ["typo"]})
    assert len(problems) > 50
    assert {
        operation: problem
        for operation, problem in problems.items()
        if tuple(map(problem.get, ("status", "code", "details"))) != expected
    } == {}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/models/any/predict?decimal=comma&threshold=0.3"),
        ("POST", "/v1/models/any/predict/file?echo=id&threshold=0.3"),
        ("GET", "/v1/models?limit=1&threshold"),
    ],
)
def test_only_unknown_query_parameters_are_reported(api, method, path):
    assert_error(api.request(method, path), "unknown_parameter", "'threshold'", parameters=["threshold"])


def test_web_page_accepts_any_query_parameter(api):
    assert api.get("/?utm_source=mail").status_code == 200
