"""Exception classes that Graftwood raises for expected failures."""

from collections.abc import Iterable
from typing import Any


class GraftwoodError(Exception):
    """Base class of Graftwood's exceptions.

    The message states the cause, in terms that suit any client. The other fields let a client handle the error, or
    write its own advice, without parsing the message.

    Attributes:
        code: Stable identifier of the cause.
        options: Names of the request options or parameters that may resolve the error.
        advice: Suggested fix, for a programmer. It follows the message in `str(error)`.
        details: JSON values that depend on `code`, such as a limit or a column name.
    """

    code = "error"

    def __init__(
        self, *args: object, code: str | None = None, options: Iterable[str] = (), advice: str = "", **details: Any
    ) -> None:
        super().__init__(*args)
        self.code = code or self.code
        self.options = list(dict.fromkeys(options))
        self.advice = advice
        self.details = details

    def __str__(self) -> str:
        return f"{super().__str__()} {self.advice}".rstrip()

    @property
    def cause(self) -> str:
        """The message without the advice."""
        return str(self).removesuffix(self.advice).rstrip()


class InputError(GraftwoodError, ValueError):
    """Invalid data or parameters from the caller."""

    code = "invalid_input"

    def with_cause(self, cause: str, **details: Any) -> InputError:
        """Return a copy with the message `cause` and additional `details`, for a caller that has more context."""
        return InputError(cause, code=self.code, options=self.options, advice=self.advice, **self.details | details)


class ModelFormatError(GraftwoodError, ValueError):
    """A model file that is corrupt, or was written by a newer release."""

    code = "invalid_model_file"
