"""Requests and assertions that the tests of several resources share."""

import json
from uuid import uuid4

from core.model import dumps
from tests.service import assert_problem, assert_status, upload_table

CSV_HEADERS = {"Content-Type": "text/csv"}
JSON_HEADERS = {"Content-Type": "application/json"}
# For tests that do not depend on the model's accuracy.
FAST_PARAMS = {"variant": "paper", "n_trees": 2}


def make_unique_name(prefix="model"):
    return f"{prefix}-{uuid4().hex[:8]}"


def upload_reference(api, table, name="table.csv"):
    """Upload `table`, and return a reference to it for a request body."""
    return {"dataset": upload_table(api, table, name)}


def post_model(api, model, **form):
    """Upload a `Model` or a file's bytes, and return the response."""
    content = model if isinstance(model, bytes) else dumps(model)
    return api.post("/v1/models", files={"file": ("model.graftwood", content)}, data=form)


def upload_model(api, model, **form):
    """Upload a `Model` or a file's bytes, and return its id."""
    return assert_status(post_model(api, model, **form), 201)["id"]


def copy_model(api, reference, **form):
    """Download a model and upload it again. Return the id of the copy, which has no report and no data sets."""
    return upload_model(api, api.get(f"/v1/models/{reference}/file").content, **form)


def get_json(api, path, **query):
    return assert_status(api.get(path, params=query or None))


def convert_to_records(frame):
    return json.loads(frame.to_json(orient="records"))


def predict_frame(api, reference, frame):
    """Send `frame` as CSV, and return the predictions document."""
    path = f"/v1/models/{reference}/predict"
    return assert_status(api.post(path, content=frame.to_csv(index=False), headers=CSV_HEADERS))


def assert_error(response, code, *values, status=422, options=None, **details):
    """Assert a problem's status, `code`, `options` and `details`, and that its cause quotes each of `values`."""
    problem = assert_problem(response, status, code)
    assert options in (None, problem["options"]), problem
    assert {name: problem["details"].get(name) for name in details} == details, problem
    assert [value for value in values if value not in problem["cause"]] == [], problem
    return problem
