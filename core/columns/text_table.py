"""The `Table` implementation for the unparsed cells of a file."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from core.columns.arrow_numbers import (
    MAX_SHORT_COLUMN_ROWS,
    contains_any,
    has_leading_zeros,
    parse_numbers,
    parse_plain_numbers,
)
from core.columns.column import UNKNOWN_DECIMAL_FORMAT, DecimalFormat, DecimalMark
from core.columns.dates import parse_iso_dates
from core.columns.table import FactorizedColumn, Table, factorize_arrow
from core.utils import Floats


class TextTable(Table):
    """A table whose raw cells come from `get_column(position)`.

    Args:
        categorical: Positions of the columns that the file declares as categorical.
        numeric: Positions of the numeric columns, if known from a stored profile.
        max_magnitudes: The maximum magnitudes of those columns, by position.
    """

    def __init__(
        self,
        names: Sequence[str],
        row_count: int,
        get_column: Callable[[int], pa.Array],
        decimal_formats: Mapping[int, DecimalFormat],
        categorical: Collection[int] = (),
        numeric: Collection[int] | None = None,
        max_magnitudes: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(row_count, len(names), names)
        self.get_column = get_column
        self._decimal_formats, self._categorical, self._numeric = decimal_formats, categorical, numeric
        self._stored_magnitudes = max_magnitudes or {}
        formats = decimal_formats.items()
        self._comma_columns = {position for position, format_ in formats if format_.decimal == "comma"}
        self.ambiguous_columns = frozenset(position for position, format_ in formats if format_.is_ambiguous)
        self._parsed: dict[int, Floats | None] = {}

    def clear_cache(self) -> None:
        """Release the parsed and factorized columns."""
        self._parsed.clear()
        self._factorized.clear()

    def preparse_numbers(self, positions: Collection[int]) -> None:
        """Parse the columns of a short table in one Arrow call, whose overhead equals about 1,000 cells."""
        if self.row_count > MAX_SHORT_COLUMN_ROWS:
            return
        point_columns = {
            position: cells for position in positions if isinstance(cells := self.get_column(position), pa.StringArray)
        }
        comma_columns = {
            position: point_columns.pop(position) for position in point_columns.keys() & self._comma_columns
        }
        groups: dict[DecimalMark, dict[int, pa.StringArray]] = {"point": point_columns, "comma": comma_columns}
        for decimal, columns in groups.items():
            if columns and (numbers := parse_plain_numbers(pa.concat_arrays(columns.values()), decimal)) is not None:
                self._parsed.update(zip(columns, numbers.reshape(len(columns), self.row_count), strict=True))

    def is_numeric(self, position: int) -> bool:
        if position in self._categorical:
            return False
        if self._numeric is not None:
            return position in self._numeric
        if position not in self._parsed:
            cells = self.get_column(position)
            # The value of a percentage or a duration depends on the notation of the model's column.
            has_unit = pa.types.is_duration(cells.type) or (
                pa.types.is_string(cells.type) and contains_any(cells, b"%")
            )
            self._parsed[position] = None if has_unit else parse_numbers(cells, self._get_decimal_mark(position))
        return self._parsed[position] is not None

    def to_small_array(self, numbers_only: bool, all_columns: bool) -> np.ndarray | None:
        columns = [numbers for numbers in map(self._parsed.get, range(self.column_count)) if numbers is not None]
        is_parsed = len(columns) == self.column_count and not (self._categorical or self.ambiguous_columns)
        return np.array(columns).T if numbers_only and is_parsed else None

    def is_declared_categorical(self, position: int) -> bool:
        return position in self._categorical

    def get_numbers(self, position: int) -> Floats:
        numbers = self._parsed.get(position)
        if numbers is None:
            numbers = parse_numbers(self.get_column(position), self._get_decimal_mark(position))
        assert numbers is not None
        return numbers

    def copy_numbers(self, positions: Sequence[int], out: Floats, out_indices: Sequence[int] | None = None) -> None:
        out_indices = range(len(positions)) if out_indices is None else out_indices
        for position, out_index in sorted(zip(positions, out_indices, strict=True)):
            out[:, out_index] = self.get_numbers(position)

    def get_dates(self, position: int) -> Floats | None:
        return parse_iso_dates(self.get_column(position))

    def get_durations(self, position: int) -> pa.Array | None:
        return cells if pa.types.is_duration((cells := self.get_column(position)).type) else None

    def get_decimal_format(self, position: int) -> DecimalFormat:
        return self._decimal_formats.get(position, UNKNOWN_DECIMAL_FORMAT)

    def has_leading_zeros(self, position: int) -> bool:
        if self._numeric is not None:
            return False
        return pa.types.is_string((cells := self.get_column(position)).type) and has_leading_zeros(cells)

    def get_max_magnitude(self, position: int) -> float | None:
        return self._stored_magnitudes.get(position)

    def _factorize(self, position: int) -> FactorizedColumn:
        return factorize_arrow(pa.chunked_array([self.get_column(position)]))

    def _get_decimal_mark(self, position: int) -> DecimalMark:
        return "comma" if position in self._comma_columns else "point"
