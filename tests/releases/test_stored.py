"""Databases and model files of every released format still open and give the same responses."""

import gzip
import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import core
from core.model.file_format import FORMAT_VERSION
from tests.in_process import InProcessServer, create_inline_dbos_worker
from tests.service import assert_status, wait_for_job

RELEASES = sorted(Path(__file__).parent.glob("format-*"))
get_name = attrgetter("name")
for_each_release = pytest.mark.parametrize("release", RELEASES, ids=get_name)


def assert_contains(expected, actual, path):
    """Assert that `actual` equals `expected`, except that objects may have additional fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(value, actual[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected, abs=1e-6) if isinstance(expected, float) else expected), path


def test_current_format_version_has_fixture():
    assert f"format-{FORMAT_VERSION}" in [release.name for release in RELEASES]


@for_each_release
def test_stored_database_gives_same_responses_and_queued_job_runs(release, tmp_path):
    answers = json.loads((release / "answers.json").read_text())
    (tmp_path / "stored.db").write_bytes(gzip.decompress((release / "graftwood.db.gz").read_bytes()))
    with InProcessServer(f"sqlite:///{tmp_path / 'stored.db'}", with_worker=False) as server:
        for call in answers["calls"]:
            response = server.api.request(call["method"], call["path"], json=call["body"])
            assert_contains(call["answer"], assert_status(response), call["path"])
        with create_inline_dbos_worker(server):
            assert wait_for_job(server.api, answers["queued_job"])["status"] == "succeeded"


@pytest.mark.parametrize(
    "release", [release for release in RELEASES if (release / "model.graftwood").exists()], ids=get_name
)
def test_stored_model_file_gives_same_predictions(release):
    file = json.loads((release / "answers.json").read_text())["file"]
    model, rows = core.load(release / "model.graftwood"), pd.DataFrame(file["rows"])
    with pytest.warns(UserWarning, match="dull"):
        np.testing.assert_allclose(model.predict_proba(rows), file["probabilities"], atol=1e-6)
