"""The whole main job through a client that openapi-typescript generates, compiled in strict mode."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.service import build_environment, make_clinic_table


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed.")
def test_the_main_job(sqlite_server, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_bytes(sqlite_server.api.get("/openapi.json").content)
    make_clinic_table(200, seed=0).to_csv(tmp_path / "source.csv", index=False)
    make_clinic_table(60, seed=1).to_csv(tmp_path / "target.csv", index=False)
    for command in (["ci", "--ignore-scripts", "--no-audit"], ["run", "generate"], ["start"]):
        settings = build_environment(url=sqlite_server.url, api_key="unused")
        run = subprocess.run(["npm", *command], cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr

    results = json.loads(run.stdout.splitlines()[-1])
    assert results.pop("refusal") == 404
    assert {name: result["trainedOn"] for name, result in results.items()} == {"tlf": 1, "meta_forest": 2}
    for result in results.values():
        assert (result["predictions"], result["csvLines"]) == (["ill", "well"], 61)
        assert "age" in result["ruleColumns"]
