"""Uploading, reading, renaming and deleting data sets."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from app.storage import tiles
from tests.app.api.helpers import assert_error, get_json
from tests.in_process import InProcessServer
from tests.service import assert_status, upload_table, wait_until

TABLE = """id,age,city,seen,nothing
1,30,Köln,2024-01-01,
2,50,KÖLN,2024-01-02,
3,NA,Köln,2024-01-03,
4,40,?,2024-01-04,
5,40,Bern,2024-01-05,
"""
FILE_PART_HEADER = b'--B\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\n'


def post_table(api, content, name="table.csv", **keywords):
    return api.post("/v1/datasets", files={"file": (name, content)}, **keywords)


def test_upload_returns_profile(api):
    dataset = assert_status(post_table(api, TABLE, "C:\\exports\\Ward 7.csv.gz"), 201)
    assert dataset.items() >= {"name": "Ward 7", "rows": 5, "delimiter": "comma", "encoding": "utf-8"}.items()
    assert [(column["name"], column["kind"], column["missing"]) for column in dataset["columns"]] == [
        ("id", "id", 0),
        ("age", "numeric", 1),
        ("city", "categorical", 1),
        ("seen", "date", 0),
        ("nothing", "empty", 5),
    ]
    _, age, city, seen, _ = dataset["columns"]
    assert (age["min"], age["mean"], age["max"], seen["latest"]) == (30, 40, 50, "2024-01-05")
    assert city["top"] == [{"value": "Köln", "rows": 3}, {"value": "Bern", "rows": 1}]


def test_get_list_and_delete_dataset(each_database_api):
    api = each_database_api
    response = post_table(api, TABLE)
    dataset, path = assert_status(response, 201), response.headers["location"]
    assert get_json(api, path) == dataset
    assert [item["id"] for item in get_json(api, "/v1/datasets", limit=1)["items"]] == [dataset["id"]]
    assert get_json(api, f"{path}/rows", limit=2)["rows"][1:] == [["2", "50", "KÖLN", "2024-01-02", None]]
    assert_status(api.delete(path), 204)
    assert_error(api.get(path), "dataset_not_found", dataset["id"], status=404)


def test_rename_removes_unprintable_characters(each_database_api):
    api = each_database_api
    path = f"/v1/datasets/{upload_table(api, TABLE)}"
    assert assert_status(api.patch(path, json={"name": " wards\0 "}))["name"] == "wards"
    assert_error(api.patch(path, json={"name": " "}), "empty_name", options=["name"])
    assert get_json(api, path)["name"] == "wards"


def test_column_values_are_counted_most_frequent_first(api):
    path = f"/v1/datasets/{upload_table(api, 'site,age\n7,30\n12,31\n,32\n12,33\n')}/values"
    values = [{"value": "12", "rows": 2}, {"value": "7", "rows": 1}]
    assert get_json(api, path, column="site") == {"values": values, "distinct": 2}
    assert get_json(api, path, column="site", limit=1) == {"values": values[:1], "distinct": 2}
    assert_error(api.get(path, params={"column": "nope"}), "column_not_found", options=["column"], column="nope")


def test_nul_characters_and_infinities_are_stored(each_database_api):
    content = "a\0b,x.y,x\nc\0d,inf,1\ne,1e300,2\n" + "f,3,3\n" * 100
    dataset = assert_status(post_table(each_database_api, content, data={"name": "n\0ame"}), 201)
    column = dataset["columns"][1]
    assert (dataset["name"], column["max"]) == ("name", 3)
    assert "line 2: 'inf'" in column["problem"]
    assert dataset["warnings"] == [column["problem"]]
    assert get_json(each_database_api, f"/v1/datasets/{dataset['id']}") == dataset


@pytest.mark.parametrize("location", ["data", "params"])
def test_options_are_accepted_in_form_or_query(api, location):
    content = 'a,b\n"1,234",x\n'
    assert_error(post_table(api, content), "ambiguous_decimal_mark", options=["decimal"])
    dataset = assert_status(post_table(api, content, **{location: {"decimal": "comma", "name": "doses"}}), 201)
    assert (dataset["name"], dataset["columns"][0]["max"]) == ("doses", 1.234)
    assert_error(post_table(api, content, **{location: {"decimal": "dot"}}), "invalid_field", fields=["decimal"])


def test_query_overrides_only_its_own_options(api):
    response = post_table(api, 'a,b\n"1,234",x\n', data={"decimal": "comma", "name": "form"}, params={"name": "query"})
    dataset = assert_status(response, 201)
    assert (dataset["name"], dataset["columns"][0]["max"]) == ("query", 1.234)


def test_plain_numbers_normalizes_only_numeric_columns(api):
    path = f"/v1/datasets/{upload_table(api, 'dose;code;n\n1.000;1,5;7\n1.000,5;A;8\n2;B;9\n')}/rows"
    assert get_json(api, path)["rows"][0] == ["1.000", "1,5", "7"]
    assert get_json(api, path, plain_numbers=True)["rows"][0] == ["1000", "1,5", "7"]


def test_profile_is_unchanged_when_table_exceeds_retained_bytes(api, monkeypatch):
    content = "a,b\n" + "".join(f"{number}.5,w{number % 7}\n" for number in range(200_000))

    def upload_and_describe():
        dataset = assert_status(post_table(api, content), 201)
        values = get_json(api, f"/v1/datasets/{dataset['id']}/values", column="a")
        return dataset["rows"], dataset["columns"], dataset["warnings"], values

    expected = upload_and_describe()
    for name in ("MAX_RETAINED_BYTES", "BLOCK_BYTES"):
        monkeypatch.setattr(tiles, name, 1000)
    assert upload_and_describe() == expected


def test_failed_uploads_leave_no_dataset_or_temporary_file(create_database, tmp_path, monkeypatch):
    def list_open_temporary_files():
        """Temporary files are unlinked, so they are visible only as file descriptors."""
        paths = map(os.path.realpath, Path("/proc/self/fd").glob("*"))
        return [path for path in paths if path.startswith(str(tmp_path))]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = "a,b\n" + "1,2\n" * 1_500_000
    with InProcessServer(create_database(), with_worker=False, max_upload_bytes=8_000_000) as server:
        api = server.api
        assert_error(post_table(api, rows + "1,2,3\n"), "ragged_rows")
        assert_error(post_table(api, rows * 2), "too_large", status=413, limit=8_000_000)
        with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
            connection.sendall(
                b"POST /v1/datasets HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 7000000\r\n"
                b"Content-Type: multipart/form-data; boundary=B\r\n\r\n" + FILE_PART_HEADER + rows.encode()
            )
            if Path("/proc/self/fd").exists():
                wait_until(list_open_temporary_files, 10)
        wait_until(lambda: not list_open_temporary_files(), 10)
        assert get_json(api, "/v1/datasets")["total"] == 0
        assert upload_table(api, rows)
        wait_until(lambda: not list_open_temporary_files(), 10)


def test_form_without_closing_boundary_is_not_stored(api):
    total = get_json(api, "/v1/datasets")["total"]
    headers = {"Content-Type": "multipart/form-data; boundary=B"}
    assert_error(
        api.post("/v1/datasets", content=FILE_PART_HEADER + b"a,b\n1,2\n3,4", headers=headers), "invalid_field"
    )
    assert get_json(api, "/v1/datasets")["total"] == total
