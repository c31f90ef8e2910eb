"""Start-up, usage errors and error output."""

import socket
import subprocess
import sys

import pytest

from tests.service import GRAFTWOOD_EXECUTABLE, assert_problem

HEAVY_LIBRARIES = {"numpy", "pandas", "numba", "sklearn", "pyarrow", "fastapi", "sqlalchemy", "pydantic"}


def get_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", GRAFTWOOD_EXECUTABLE, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["train"], ["serve"], ["demo"]])
def test_help_imports_no_third_party_library(command):
    modules = get_imported_modules(*command, "--help")
    assert "app.cli.parser" in modules
    assert not modules & {*HEAVY_LIBRARIES, "httpx", "rich"}


@pytest.mark.parametrize(
    "command", [["jobs"], ["match", "north.csv", "south.csv", "--label", "diagnosis", "--exclude", "pain"]]
)
def test_client_command_imports_no_heavy_library(local_server, data_directory, monkeypatch, command):
    monkeypatch.chdir(data_directory)
    modules = get_imported_modules(*command, "--url", local_server.url)
    assert "httpx" in modules
    assert not modules & HEAVY_LIBRARIES


@pytest.mark.parametrize(
    "arguments",
    ["", "train a.csv --label y --param x", "jobs --cancel", "jobs --url nowhere", "models \udcff"],
)
def test_usage_error_exits_2(run_cli, arguments):
    assert run_cli(arguments, exit_code=2).stderr


def test_port_out_of_range_is_rejected(run_cli, local_server):
    port = int(local_server.url.rpartition(":")[2])
    assert "--url" in run_cli(f"jobs --url http://127.0.0.1:{port + 2**16}", exit_code=2).stderr


def test_unencodable_output_is_escaped(run_cli, model_name):
    assert run_cli(f"models {model_name}", stdout_encoding="ascii").stdout.startswith(r"[b]\xc5re+")


def test_unreachable_server_exits_3_without_printing_password(run_cli):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{unlistening_socket.getsockname()[1]}"
        stderr = run_cli("jobs", exit_code=3, url=url).stderr
    assert "graftwood serve" in stderr
    assert "hunter2" not in stderr


@pytest.mark.parametrize("reference", ["..", "a?limit=1", "a#b", "a b"])
def test_reference_is_escaped_as_one_path_segment(run_cli, reference):
    stderr = run_cli(["models", reference], exit_code=1).stderr
    assert repr(reference) in stderr
    assert "[model_not_found]" in stderr


def test_error_shows_server_message_and_code(run_cli, local_server):
    problem = assert_problem(local_server.api.get("/v1/jobs/unknown"), 404, "job_not_found")
    assert run_cli("jobs unknown", exit_code=1).stderr == f"graftwood: {problem['detail']} [job_not_found]\n"
