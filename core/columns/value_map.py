"""A source's `value_map` and `unit_map`, which convert its values to the target's codes and units."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from core.columns.cells import to_number
from core.columns.column import DecimalFormat
from core.columns.normalization import Vocabulary, format_value, quote_values
from core.columns.table import FactorizedColumn, Table
from core.errors import InputError
from core.utils import Floats


class UnitConversion(NamedTuple):
    """An affine map: the target's value is `scale` times the source's value, plus `offset`."""

    scale: float
    offset: float = 0.0


def parse_unit_conversion(entry: Any, column: object) -> UnitConversion:
    """Parse an entry of `unit_map`: a scale, a (scale, offset) pair, or a mapping with those keys."""
    if isinstance(entry, Mapping) and entry.keys() <= {"scale", "offset"}:
        entry = entry.get("scale", 1), entry.get("offset", 0)
    parts = [to_number(part) for part in (entry if isinstance(entry, tuple | list) else (entry, 0))]
    numbers = [part for part in parts if part is not None and isfinite(part)]
    if len(parts) != 2 or len(numbers) != 2 or not numbers[0]:
        raise InputError(
            f"The `unit_map` entry for {quote_values([column])} must be a finite, nonzero scale with an optional "
            f"offset, got {quote_values([entry])}.",
            code="invalid_unit_map",
            options=["unit_map"],
        )
    return UnitConversion(*numbers)


class RecodedTable(Table):
    """A view of `table` with values replaced by `value_maps`, by column position. A replacement of None is missing."""

    def __init__(self, table: Table, value_maps: Mapping[int, Mapping[Any, Any]]) -> None:
        super().__init__(table.row_count, table.column_count, table.names if table.has_names else None)
        invalid = [table.names[position] for position, entry in value_maps.items() if not isinstance(entry, Mapping)]
        if invalid:
            raise InputError(
                f"The `value_map` entry for {quote_values(invalid)} must map source values to target values.",
                code="invalid_value_map",
                options=["value_map"],
            )
        self._table, self._value_maps, self.ambiguous_columns = table, value_maps, table.ambiguous_columns

    def is_numeric(self, position: int) -> bool:
        return position not in self._value_maps and self._table.is_numeric(position)

    def is_declared_categorical(self, position: int) -> bool:
        return position not in self._value_maps and self._table.is_declared_categorical(position)

    def get_dates(self, position: int) -> Floats | None:
        return None if position in self._value_maps else self._table.get_dates(position)

    def get_durations(self, position: int) -> Any:
        return None if position in self._value_maps else self._table.get_durations(position)

    def get_decimal_format(self, position: int) -> DecimalFormat:
        return self._table.get_decimal_format(position)

    def get_max_magnitude(self, position: int) -> float | None:
        return self._table.get_max_magnitude(position)

    def copy_numbers(self, positions: Sequence[int], out: Floats, out_indices: Sequence[int] | None = None) -> None:
        self._table.copy_numbers(positions, out, out_indices)

    def find_unused_keys(self) -> dict[str, list[Any]]:
        """Return the keys of the value maps that match no cell, by column name."""
        unused_keys = {}
        for position, value_map in self._value_maps.items():
            used = set(self._match_keys(position))
            if keys := [key for index, key in enumerate(value_map) if index not in used]:
                unused_keys[self.names[position]] = keys
        return unused_keys

    def _match_keys(self, position: int) -> list[int]:
        """Return the index among the value map's keys, or -1, of each distinct value of the column."""
        keys = Vocabulary([format_value(key) for key in self._value_maps[position]])
        return [-1 if value is None else keys.get_code(value) for value in self._table.factorize(position).values]

    def _factorize(self, position: int) -> FactorizedColumn:
        column = self._table.factorize(position)
        if position not in self._value_maps:
            return column
        replacements = [None if value is None else format_value(value) for value in self._value_maps[position].values()]
        matches = zip(column.values, self._match_keys(position), strict=True)
        return FactorizedColumn([value if index < 0 else replacements[index] for value, index in matches], column.codes)
