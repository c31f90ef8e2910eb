"""Each installation method, into an empty environment. A clone contains only committed files."""

import shutil
import subprocess
import sys

import pytest

from tests.app.cli.test_demo import assert_demo_output
from tests.install.readme import CHECKOUT, SET_UP
from tests.service import build_environment

pytestmark = pytest.mark.slow
needs_git = pytest.mark.skipif(
    not (shutil.which("git") and (CHECKOUT / ".git").exists()), reason="This is not a git checkout."
)


def run_command(*command, cwd):
    inherited = {name: value for name, value in build_environment().items() if name not in ("PYTHONPATH", "MAKEFLAGS")}
    return subprocess.check_output(command, cwd=cwd, env=inherited, text=True)


def assert_works_once_installed(requirement, directory):
    python, constraints = directory / "env" / "bin" / "python", CHECKOUT / "constraints.txt"
    run_command(sys.executable, "-m", "venv", "env", cwd=directory)
    run_command(python, "-m", "pip", "install", "--quiet", "--constraint", constraints, requirement, cwd=directory)
    assert_demo_output(run_command(python.with_name("graftwood"), "demo", cwd=directory))
    package = run_command(python, "-c", "import app, core.onnx_export; print(*app.__path__)", cwd=directory).strip()
    assert (directory / package).is_relative_to(directory.resolve())
    assert (directory / package / "web" / "static" / "js").is_dir()


@needs_git
def test_first_readme_command_in_fresh_clone(tmp_path):
    run_command("git", "clone", "--quiet", CHECKOUT, tmp_path, cwd=tmp_path)
    assert SET_UP.splitlines() == ["make demo", "make test"]
    assert_demo_output(run_command("make", "demo", cwd=tmp_path))
    assert run_command("git", "status", "--short", cwd=tmp_path) == ""


def test_install_from_wheel(tmp_path):
    run_command(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", CHECKOUT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("graftwood-*.whl")
    assert_works_once_installed(wheel, tmp_path)


@needs_git
def test_install_from_git_url(tmp_path):
    assert_works_once_installed(f"git+{CHECKOUT.as_uri()}", tmp_path)
