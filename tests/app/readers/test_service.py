"""Reader options and notations through HTTP, from upload to prediction."""

import io
import json

import numpy as np

from tests.service import assert_status, train_model, upload_table


def make_export(seed, yes, no, rows=80):
    rng = np.random.default_rng(seed)
    lines = ["cost;spo2;born;y", "(EUR);%;;"]
    for cost in rng.integers(1000, 9999, rows):
        label = yes if cost > 5000 else no
        lines.append(f"{cost / 1000:.3f};{rng.integers(80, 99)},5%;03/25/{rng.integers(40, 90)};{label}")
    return "\n".join([*lines, "1.000;90,5%;03/25/50;#NULL!", "Source: the ward's records\n"])


def test_prediction_is_equal_through_all_protocols(api):
    target, source = upload_table(api, make_export(0, "True", "False")), upload_table(api, make_export(1, "t", "f"))
    body = {"algorithm": "tlf", "label": "y", "target": {"dataset": target}, "sources": [{"dataset": source}]}
    model = train_model(api, body)
    predict = f"/v1/models/{model}/predict"

    clean = assert_status(api.post(predict, json={"rows": [{"cost": 8500, "spo2": 0.82, "born": "1945-03-25"}]}))
    assert (clean["classes"], clean["predictions"]) == (["False", "True"], ["True"])
    row = {"cost": "8.500", "spo2": "82", "born": "3/25/45"}
    assert assert_status(api.post(predict, json={"rows": [row]})) == clean
    for media_type, text in {
        "text/csv": "cost,spo2,born\n8.500,82%,3/25/45\n",
        "text/tab-separated-values": "cost\tspo2\tborn\n8.500\t82\t3/25/45\n",
        "application/x-ndjson": json.dumps(row),
    }.items():
        assert assert_status(api.post(predict, content=text, headers={"Content-Type": media_type})) == clean
    inputs = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in row.items()]
    outputs = assert_status(api.post(f"/v2/models/{model}/infer", json={"inputs": inputs}))["outputs"]
    assert next(output["data"] for output in outputs if output["name"] == "prediction") == ["True"]


def test_line_options_in_form_and_query(api):
    def count_rows(**arguments):
        file = {"file": ("t.csv", io.BytesIO(b"a,b\n1,2\n3,4\n5,6\n7,8\n"))}
        return assert_status(api.post("/v1/datasets", files=file, **arguments), 201)["rows"]

    assert (count_rows(data={"data_line": 3}), count_rows(params={"footer_lines": 2})) == (3, 2)


def test_upload_reports_encoding_and_accepts_override(api):
    def upload(**arguments):
        file = {
            "file": (
                "t.csv",
                ("city,y\n" + "".join(f"{city},1\n" for city in ["Москва", "Казань"] * 10)).encode("cp1251"),
            )
        }
        return assert_status(api.post("/v1/datasets", files=file, **arguments), 201)

    assert upload()["encoding"] == "windows-1251"
    assert upload(data={"encoding": "koi8-r"})["encoding"] == "koi8-r"
