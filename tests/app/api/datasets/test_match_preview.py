"""The proposals of `datasets/match`, and its sampling of large data sets."""

import numpy as np
import pytest

from app.api.datasets import match_preview
from tests.app.api.helpers import upload_reference
from tests.hospitals import FOREIGN_COLUMN_NAMES, make_foreign_patients, make_patients
from tests.service import assert_status


def preview_match(api, body):
    return assert_status(api.post("/v1/datasets/match", json=body))


def make_job(api, source, target=None):
    target = make_patients(200, 0) if target is None else target
    references = {"sources": [upload_reference(api, source, "abroad.csv")], "target": upload_reference(api, target)}
    return {"algorithm": "tlf", "label": "diagnosis", **references}


def test_proposed_maps_resolve_all_mismatches(api):
    source = make_foreign_patients(500, 1)
    body = make_job(api, source.assign(diagnosis=source.diagnosis.map({"ill": "krank", "well": "gesund"})))
    match = preview_match(api, body)
    assert match["problem_info"]["code"] == "no_shared_label"
    maps = match["sources"][0]["proposed_maps"]
    assert maps["label_map"] == {"krank": "ill", "gesund": "well"}
    assert maps["column_map"] == {source_name: name for name, source_name in FOREIGN_COLUMN_NAMES.items()}
    assert all(pair["evidence"] for pair in match["sources"][0]["proposals"]["pairs"])

    body["sources"][0] |= maps
    match = preview_match(api, body)
    assert (match["problem"], match["warnings"]) == (None, [])
    assert len(match["sources"][0]["shared_columns"]) == 7
    assert match["sources"][0]["proposals"] == {"pairs": [], "labels": None}


def test_lacking_columns_without_target_come_from_other_sources(api):
    sources = [upload_reference(api, table) for table in (make_patients(300, 0), make_foreign_patients(300, 1))]
    first, second = preview_match(api, {"label": "diagnosis", "sources": sources})["sources"]
    assert set(first["lacking_columns"]) >= set(FOREIGN_COLUMN_NAMES.values())
    assert set(second["lacking_columns"]) >= set(FOREIGN_COLUMN_NAMES)
    assert second["proposed_maps"]["column_map"]["cholesterol_mmol"] == "chol"


def test_proposals_for_regression_with_target_domain(api):
    sites = make_patients(400, 0).assign(site=np.repeat(["here", "there"], 200))
    sources = [
        upload_reference(api, sites),
        upload_reference(api, make_foreign_patients(400, 1)) | {"single_domain": True},
    ]
    body = {"label": "weight", "task": "regression", "domain_column": "site", "target_domain": "here"}
    match = preview_match(api, body | {"sources": sources})
    assert (match["problem"], match["task"]) == (None, "regression")
    assert [source["proposed_maps"]["value_map"] for source in match["sources"]] == [{}, {"sex": {"m": "1", "f": "0"}}]


def test_preview_includes_data_warnings(api):
    tables = [table.assign(outcome=table.diagnosis) for table in (make_patients(300, 1), make_patients(100, 0))]
    assert [warning["code"] for warning in preview_match(api, make_job(api, *tables))["warnings"]] == ["label_copy"]


@pytest.fixture
def large_table(monkeypatch):
    """A table with ten times as many rows as a sample."""
    monkeypatch.setattr(match_preview, "MAX_SAMPLE_ROWS", 400)
    return make_patients(4000, 1)


def test_sample_keeps_rare_labels_and_reports_full_counts(api, large_table):
    large_table.loc[3000, "diagnosis"] = "rare"
    target = large_table.assign(diagnosis=large_table.diagnosis.where(large_table.index < 6))
    match = preview_match(api, make_job(api, large_table, target))
    assert match["problem"] is None
    counts = {label["label"]: label["rows"] for label in match["sources"][0]["labels"]}
    assert counts == dict(large_table.diagnosis.value_counts())
    assert match["notes"][-1] == match_preview.SAMPLE_NOTE


def test_invalid_cell_in_sample_is_located_in_file(api, large_table):
    table = large_table.astype({"age": object})
    table.loc[3100, "age"] = "old"
    assert "line 3102" in preview_match(api, make_job(api, table))["problem"].replace(",", "")
