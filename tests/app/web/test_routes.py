"""The static files and their routes. These tests need no browser."""

import re
from graphlib import CycleError, TopologicalSorter

import pytest

from app.web.routes import INDEX_PATH, STATIC_DIRECTORY
from tests.service import assert_problem

SCRIPT_DIRECTORY = STATIC_DIRECTORY / "js"


@pytest.fixture
def api(local_server):
    return local_server.api


@pytest.mark.parametrize("path", ["/", "/static/icon.svg"])
def test_content_security_policy_allows_only_same_origin(api, path):
    policy = dict(part.split(" ", 1) for part in api.get(path).headers["content-security-policy"].split("; "))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}


def test_no_static_file_references_external_host():
    texts = [path.read_text(encoding="utf-8") for path in (INDEX_PATH, *STATIC_DIRECTORY.rglob("*.*"))]
    assert set(re.findall(r"https?://[^\s\"']+", "\n".join(texts))) == {"http://www.w3.org/2000/svg"}


def test_scripts_are_revalidated(api):
    response = api.get("/static/js/main.js")
    assert response.headers["content-type"].startswith("text/javascript")
    assert response.headers["cache-control"] == "no-cache"
    assert api.get("/static/js/main.js", headers={"If-None-Match": response.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["", "js", "nothing.js", "..%2Froutes.py", "a%00b", "a" * 500])
def test_invalid_static_path_returns_404(api, path):
    assert_problem(api.get(f"/static/{path}"), 404, "route_not_found")


def read_import_graph(directory):
    """Map each module under `directory` to the modules that it imports or re-exports."""
    specifier = re.compile(r"""\b(?:from|import)\s*\(?["'](\.[^"']+)["']""")
    return {
        path.resolve(): {(path.parent / name).resolve() for name in specifier.findall(path.read_text(encoding="utf-8"))}
        for path in directory.rglob("*.js")
    }


def test_modules_have_no_import_cycle():
    graph = read_import_graph(SCRIPT_DIRECTORY)
    entry_point = list(TopologicalSorter(graph).static_order())[-1]  # raises CycleError, which lists the cycle
    assert entry_point.name == "main.js"
    assert set(graph) - set().union(*graph.values()) == {entry_point}  # every other module is imported


def test_import_cycle_is_detected(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "a.js").write_text('import {\n  b,\n} from "./api/b.js";')
    (tmp_path / "api" / "b.js").write_text('export { c } from "./c.js";')
    (tmp_path / "api" / "c.js").write_text('import "../a.js";')
    with pytest.raises(CycleError):
        TopologicalSorter(read_import_graph(tmp_path)).prepare()
