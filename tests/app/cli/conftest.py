import contextlib
import io
import os
import sys
from typing import NamedTuple
from unittest import mock
from uuid import uuid4

import pytest

from app.cli import main
from tests.service import build_environment, make_clinic_table


class Output(NamedTuple):
    stdout: str
    stderr: str


@contextlib.contextmanager
def pipe_to_stdin(text):
    """Replace `sys.stdin` with a pipe that contains `text`, which must fit in the pipe's buffer."""
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "w") as writer:
        writer.write(text)
    with open(read_descriptor) as reader, mock.patch.object(sys, "stdin", reader):
        yield


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    for seed, (name, row_count) in enumerate({"north": 200, "south": 150, "target": 60, "test": 80}.items()):
        make_clinic_table(row_count, seed).to_csv(directory / f"{name}.csv", index=False)
    (directory / "new.csv").write_text("id,age,pain,pressure\nA,78,sharp,\nB,31,burning,120\n")
    return directory


@pytest.fixture(scope="session")
def run_cli(local_server, data_directory):
    """Run the command line in process, in `data_directory`, and assert its exit code. A string is split at spaces."""

    def run(arguments, *, exit_code=0, stdin="", stdout_encoding="utf-8", **settings):
        stdout, stderr = io.TextIOWrapper(io.BytesIO(), stdout_encoding, write_through=True), io.StringIO()
        actual_exit_code = 0
        with (
            contextlib.chdir(data_directory),
            mock.patch.dict(os.environ, build_environment(**{"url": local_server.url} | settings), clear=True),
            pipe_to_stdin(stdin),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            try:
                main(arguments.split() if isinstance(arguments, str) else arguments)
            except SystemExit as error:
                actual_exit_code = error.code
        assert actual_exit_code == exit_code, stderr.getvalue()
        return Output(stdout.buffer.getvalue().decode(), stderr.getvalue())

    return run


@pytest.fixture(scope="session")
def training_run(run_cli):
    """The name of a shared model, and the output of training it. The name needs escaping in a URL and in markup."""
    name = f"[b]Åre+{uuid4().hex[:8]}"
    return name, run_cli(f"train north.csv --target target.csv --test test.csv --label diagnosis --name {name}").stdout


@pytest.fixture(scope="session")
def model_name(training_run):
    return training_run[0]
