"""Machine-readable output and warnings. This module does not import rich, which would slow a script's commands."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from app.cli.errors import CommandError
from app.cli.options import render_options

_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in [*range(0x20), *range(0x7F, 0xA0)] if chr(code) not in "\n\t"}


def escape_control_characters(text: str) -> str:
    """Escape the characters that a terminal would interpret, which a label or a column name can contain."""
    return text.translate(_CONTROL_ESCAPES)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_warnings(warnings: Iterable[str], prefix: str = "") -> None:
    for warning in warnings:
        print(escape_control_characters(f"warning: {prefix}{render_options(warning)}"), file=sys.stderr)


def is_terminal(path: Path | None) -> bool:
    """Return whether output for `path`, where None is standard output, goes to a terminal."""
    return path is None and sys.stdout.isatty()


def write_output(chunks: Iterable[bytes], path: Path | None) -> None:
    """Write `chunks` to `path`, or to standard output if it is None. A regular file is replaced atomically."""
    if path is None:
        sys.stdout.buffer.writelines(chunks)
    elif path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file:
            file.writelines(chunks)
    else:
        _replace_file(path.resolve(), chunks)


def _replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    temporary_path = path.with_name(f".graftwood-{os.getpid()}.partial")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                temporary_path.chmod(path.stat().st_mode)
            file.writelines(chunks)
        temporary_path.replace(path)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)
