"""Every error that the source constructs must name its cause with a `code`."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def get_name(node):
    return getattr(node, "id", getattr(node, "attr", None))


def find_error_classes(trees):
    """Return the names of `GraftwoodError` and of all its subclasses in `trees`."""
    classes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    names = {"GraftwoodError"}
    while subclasses := {node.name for node in classes if names & set(map(get_name, node.bases))} - names:
        names |= subclasses
    return names


def find_errors_without_code(trees):
    """Return `path:line` for each error that is constructed without `code=`, or raised as a bare class."""
    error_classes = find_error_classes(trees.values())

    def lacks_code(node):
        if isinstance(node, ast.Raise):
            return get_name(node.exc) in error_classes
        is_error = isinstance(node, ast.Call) and get_name(node.func) in error_classes
        return is_error and all(keyword.arg != "code" for keyword in node.keywords)

    return [f"{path}:{node.lineno}" for path, tree in trees.items() for node in ast.walk(tree) if lacks_code(node)]


def test_checker_finds_errors_without_code():
    source = """
class ChildError(GraftwoodError): ...
class GrandchildError(ChildError): ...
raise ChildError
raise ChildError("message", code="cause")
raise ValueError("message")
raise errors.GrandchildError("message", options=["name"])
"""
    assert find_errors_without_code({"example.py": ast.parse(source)}) == ["example.py:4", "example.py:7"]


def test_every_error_has_code():
    paths = [path for package in ("app", "core") for path in sorted((ROOT / package).rglob("*.py"))]
    trees = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in paths}
    assert find_errors_without_code(trees) == []
