"""The `serve` and `worker` commands."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from app.cli.errors import CommandError
from app.server import run
from core.errors import GraftwoodError


def run_serve(arguments: Namespace) -> None:
    with _convert_errors():
        run.run_server(
            arguments.host, arguments.port, with_worker=not arguments.no_worker, processes=arguments.processes
        )


def run_worker(_: Namespace) -> None:
    with _convert_errors():
        run.run_worker()


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except GraftwoodError as error:
        raise CommandError(str(error)) from error
