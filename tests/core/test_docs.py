"""The manual's examples give correct results, and its links resolve."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import core
from tests.in_process import InProcessServer
from tests.service import GRAFTWOOD_EXECUTABLE, assert_status, build_environment

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_examples(page_name, language):
    blocks = CODE_BLOCK.findall((ROOT / "docs" / page_name).read_text("utf-8"))
    return "\n".join(code for block_language, code in blocks if block_language == language)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_python_examples_train_accurate_models(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(read_examples("python.md", "python"), variables := {})
    output = capsys.readouterr().out
    model, X_new, area = variables["model"], variables["X_new"], variables["area"]

    assert model.score(X_new, variables["y"][X_new.index]) > 0.85
    assert variables["general"].report_.worst_accuracy > 0.85
    assert variables["regressor"].score(variables["features"][300:], area[300:]) > 0.85
    assert len(variables["by_site"].report_.sources) == 3
    rules = variables["explainer"].rules().rules
    assert rules
    assert all(rule.text in output and rule.conditions[0].column in X_new for rule in rules)
    np.testing.assert_array_equal(core.load("clinic.graftwood").predict_proba(X_new), model.predict_proba(X_new))


def test_study_example_returns_learning_curve(capsys):
    exec(read_examples("studies.md", "python"), variables := {})
    result = variables["result"]
    assert capsys.readouterr().out == f"{result.summary}\n"
    assert [point.labels for point in result.points] == [10, 100]
    assert [score.method for score in result.points[1].scores] == ["auto", "target_only"]
    assert min(score.mean for score in result.points[1].scores) > 0.85


def test_guide_commands_train_predict_and_export(create_database, tmp_path):
    script = f'graftwood() {{ "{GRAFTWOOD_EXECUTABLE}" "$@"; }}\n{read_examples("guide.md", "sh")}'
    with InProcessServer(create_database()) as server:
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=build_environment(url=server.url), check=True)
        models = assert_status(server.api.get("/v1/models"))["items"]
    versions = sorted((model["name"], model["version"]) for model in models)
    assert versions == [("anywhere", 1), ("diabetes", 1), ("digits", 1), ("digits", 2)]
    directory = tmp_path / "examples"
    rows, predictions = (pd.read_csv(directory / name) for name in ("new.csv", "predictions.csv"))
    assert predictions["envelope"].tolist() == rows["envelope"].tolist()
    assert predictions["prediction"].astype(str).tolist() == list(
        core.load(directory / "digits.graftwood").predict(rows)
    )
    assert (directory / "digits.onnx").stat().st_size > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
