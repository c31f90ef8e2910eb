"""The whole main job through a client that openapi-python-client generates."""

import importlib
import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.service import make_clinic_table


@pytest.fixture(scope="module")
def sdk(sqlite_server, tmp_path_factory):
    """`call` has every operation by its id, and `models` the types."""
    folder = tmp_path_factory.mktemp("sdk")
    programs = Path(sys.executable).parent
    (folder / "openapi.json").write_bytes(sqlite_server.api.get("/openapi.json").content)
    generate = [programs / "openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none"]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([*generate, "--fail-on-warning"], cwd=folder, env=environment, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        package = importlib.import_module("graftwood_client")
        client = package.AuthenticatedClient(sqlite_server.url, "unused", httpx_args={"trust_env": False})

        def operation(path):
            module = importlib.import_module(f"graftwood_client.api.{path.parent.name}.{path.stem}")
            return lambda *path, **options: module.sync_detailed(*path, client=client, **options).parsed

        call = {path.stem: operation(path) for path in folder.glob("graftwood_client/api/*/[a-z]*.py")}
        file = importlib.import_module("graftwood_client.types").File
        with client:
            yield SimpleNamespace(
                call=SimpleNamespace(**call),
                models=importlib.import_module("graftwood_client.models"),
                file=lambda content: file(io.BytesIO(content), "table.csv"),
            )


def upload(sdk, table):
    body = sdk.models.DatasetUpload(file=sdk.file(table.to_csv(index=False).encode()))
    dataset = sdk.call.upload_dataset(body=body)
    assert dataset.rows == len(table)
    return dataset.id


def train(sdk, body):
    job = sdk.call.get_job(sdk.call.create_job(body=body).id, wait=180)
    assert job.status is sdk.models.JobStatus.SUCCEEDED, job.error
    return job.model_id


@pytest.fixture(scope="module")
def tables(sdk):
    return [upload(sdk, make_clinic_table(rows, seed)) for seed, rows in enumerate((200, 60, 80))]


@pytest.fixture(scope="module")
def model(sdk, tables):
    types, (source, target, test) = sdk.models, tables
    body = types.TLFJob(
        algorithm="tlf",
        label="diagnosis",
        sources=[types.SourceRef(source)],
        target=types.DatasetRef(target),
        test=types.DatasetRef(test),
        params=types.TLFParams(random_state=3, gaps=types.GapHandling.MEAN),
    )
    return train(sdk, body)


def test_every_operation_is_generated(sdk, sqlite_server):
    paths = sqlite_server.api.get("/openapi.json").json()["paths"].values()
    assert set(vars(sdk.call)) == {operation["operationId"] for path in paths for operation in path.values()}


def test_tlf_from_upload_to_rules(sdk, tables, model):
    call, types = sdk.call, sdk.models
    assert call.get_model(model).params["random_state"] == 3
    report = call.get_metrics(model)
    assert isinstance(report, types.TransferReport)
    assert report.accuracy_interval[0] <= report.accuracy <= report.accuracy_interval[1]
    assert call.evaluate_model(model, body=types.EvaluationRequest(tables[2])).accuracy == report.test.accuracy > 0.75

    rows = [{"age": 78, "pain": "sharp", "pressure": None}, {"age": 31, "pain": "mild", "pressure": 120.5}]
    body = types.PredictRequest.from_dict({"rows": rows})
    assert call.predict(model, body=body).predictions == ["ill", "well"]
    assert [row.prediction for row in call.explain(model, body=body).explanations] == ["ill", "well"]
    file = types.PredictUpload(file=sdk.file(b"id,age,pain,pressure\nA,78,sharp,\n"), echo=["id", "age"])
    assert call.predict_file(model, body=file).splitlines()[1].startswith("A,78,ill,")
    tensor = types.InputTensor("x", [1, 3], types.Datatype.BYTES, data=[[78, "sharp", None]])
    assert call.infer(model, body=types.InferenceRequest([tensor])).outputs[0].data == ["ill"]

    rules = call.get_rules(model, limit=3).rules
    assert {types.Operator.ABOVE, types.Operator.AT_MOST} & {each.op for rule in rules for each in rule.conditions}
    assert rules[0].text in call.export_rules(model, limit=3)
    assert call.get_importances(model).importances[0].column == "age"


def test_a_meta_forest_has_its_own_types(sdk, tables):
    types = sdk.models
    sources = [types.SourceRef(table) for table in tables]
    params = types.MetaForestParams(variant=types.MetaForestParamsVariant.PAPER, rounds=2, n_trees=2)
    model = train(sdk, types.MetaForestJob(algorithm="meta_forest", label="diagnosis", sources=sources, params=params))
    report = sdk.call.get_metrics(model)
    assert isinstance(report, types.DomainsReport)
    assert [domain.rows for domain in report.domains] == [200, 60, 80]


def test_a_model_goes_out_and_in_as_a_file(sdk, model):
    copy = sdk.call.upload_model(
        body=sdk.models.ModelUpload(file=sdk.file(sdk.call.download_model(model).payload.read()))
    )
    assert copy.classes == ["ill", "well"]
    assert sdk.call.list_models(name=copy.name).total == 1
    assert sdk.call.delete_model(copy.id) is None


def test_a_refusal_is_a_problem(sdk):
    problem = sdk.call.get_model("nobody")
    assert isinstance(problem, sdk.models.Problem)
    assert (problem.status, "'nobody'" in problem.detail) == (404, True)
