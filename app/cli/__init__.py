"""The `graftwood` command. Third-party libraries are imported only when a subcommand needs them."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import NoReturn

from app.cli.errors import EXIT_BROKEN_PIPE, EXIT_INTERRUPTED, CommandError, UsageError
from app.cli.output import escape_control_characters
from app.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> None:
    """Run the subcommand in `argv` (default: `sys.argv`), and convert its errors to exit codes."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        pkgutil.resolve_name(arguments.handler)(arguments)
        sys.stdout.flush()
    except CommandError as error:
        _exit_with_error(str(error), error.exit_code)
    except UnicodeEncodeError:
        _exit_with_error("An argument is not valid Unicode. Check the terminal's encoding.", UsageError.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails again
        sys.exit(EXIT_BROKEN_PIPE)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        _exit_with_error(message, CommandError.exit_code)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    print(f"graftwood: {escape_control_characters(message)}", file=sys.stderr)
    sys.exit(exit_code)
