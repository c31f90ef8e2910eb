"""Admission control: small requests with a high cost are rejected, queued or canceled."""

import gzip
import json
import logging
import socket
import time
from dataclasses import replace

import numpy as np
import pytest

from core.model import ClassificationHead, Forest, Model
from tests.app.api.helpers import CSV_HEADERS, assert_error, upload_model
from tests.core.models import small_model
from tests.in_process import InProcessServer
from tests.service import assert_status, wait_until


def make_csv(row_count):
    return b"age,town\n" + b"1,Ely\n" * row_count


@pytest.fixture(scope="module")
def api(create_database):
    """A client of a server with `small`, `wide` with 1,000 classes, and `slow` with 20,000 trees."""
    small = small_model()
    forest, head = small.merge_trees(), ClassificationHead(tuple(map(str, range(1000))))
    wide = replace(small, components=[replace(forest, value=np.full((6, 1000), 0.001))], head=head)
    slow = replace(small, components=[Forest.from_weighted_sum([forest] * 10_000, np.full(10_000, 1e-4))])
    with InProcessServer(create_database(), with_worker=False, max_prediction_values=10**8) as server:
        for name, model in {"wide": wide, "slow": slow, "small": small}.items():
            upload_model(server.api, model, name=name)
            assert_status(server.api.get(f"/v2/models/{name}/ready"))
        yield server.api


@pytest.fixture
def predicted_chunks(api, monkeypatch):
    """The row count of each chunk that a model predicts during the test."""
    row_counts, predict_scores = [], Model.predict_scores

    def record_chunk(model, X, *arguments, **keywords):
        row_counts.append(len(X))
        return predict_scores(model, X, *arguments, **keywords)

    monkeypatch.setattr(Model, "predict_scores", record_chunk)
    return row_counts


def post_csv(api, name, content):
    return api.post(f"/v1/models/{name}/predict", content=content, headers=CSV_HEADERS)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_too_many_rows_are_rejected_before_any_prediction(api, predicted_chunks, is_compressed):
    body = gzip.compress(make_csv(2_000_000), 1) if is_compressed else make_csv(150_000)
    for response in (post_csv(api, "wide", body), api.post("/v1/models/wide/predict/file", files={"file": body})):
        assert_error(response, "too_many_rows", status=413, limit=100_000)
    assert predicted_chunks == []


def test_tree_count_reduces_row_limit(api):
    assert_error(
        post_csv(api, "slow", gzip.compress(make_csv(2_000_001), 1)), "too_many_rows", status=413, limit=2_000_000
    )


def test_long_work_does_not_block_short_work_and_stops_on_disconnect(api, predicted_chunks, caplog):
    path, body = "/v1/models/slow:1/predict", gzip.compress(make_csv(2_000_000), 1)  # takes minutes

    def get_finished_statuses():
        requests = [record.fields for record in caplog.records if record.msg == "request"]
        return [fields["status"] for fields in requests if fields["path"] == path]

    caplog.set_level(logging.INFO, "app")
    head = f"POST {path} HTTP/1.1\r\nHost: {api.base_url.netloc.decode()}\r\nContent-Length: {len(body)}\r\n\r\n"
    connections = [socket.create_connection((api.base_url.host, api.base_url.port)) for _ in range(4)]
    try:
        for connection in connections:
            connection.sendall(head.encode() + body)
        wait_until(lambda: len(predicted_chunks) > 10)
        result = assert_status(post_csv(api, "small", make_csv(10_000)))
        assert (len(result["predictions"]), get_finished_statuses()) == (10_000, [])
    finally:
        for connection in connections:
            connection.close()
    wait_until(lambda: len(get_finished_statuses()) == 4)
    assert get_finished_statuses() == [400] * 4


def test_restart_in_next_tier_gives_same_result(api):
    one, many = (assert_status(post_csv(api, "slow", make_csv(row_count))) for row_count in (1, 2000))
    assert many["probabilities"] == one["probabilities"] * 2000


@pytest.mark.parametrize(
    ("count", "status", "code"), [(300_000, 422, "invalid_field"), (1_300_000, 413, "too_many_values")]
)
@pytest.mark.parametrize("field", ["inputs", "outputs"])
def test_many_empty_tensors_are_rejected_cheaply(api, field, count, status, code):
    body, start = json.dumps({field: [{}] * count}), time.process_time()
    assert_error(api.post("/v2/models/small/infer", content=body), code, status=status)
    assert time.process_time() - start < 1
