"""A common interface to data frames, arrays and Arrow tables, which copies numeric columns in blocks."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from core.columns.column import UNKNOWN_DECIMAL_FORMAT, DecimalFormat
from core.columns.dates import parse_iso_dates
from core.columns.normalization import quote_values
from core.errors import InputError
from core.utils import Floats, Ints

BLOCK_CELLS = 2**23
TILE_COLUMNS = 128
MAX_SMALL_TABLE_ROWS = 64
MAX_SMALL_TABLE_CELLS = 2**15
CONVERSION_BATCH_SIZE = 4096
MAGNITUDE_SAMPLE_ROWS = 1_000


class FactorizedColumn(NamedTuple):
    """A column as distinct values and codes. Row i is `values[codes[i]]`. The last value is None, for empty cells."""

    values: Sequence[Any]
    codes: Ints

    def count_rows(self) -> Ints:
        """Return the row count of each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def find_first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


class LazyArrowValues(Sequence[Any]):
    """An Arrow array that converts values to Python on access, since kind inference needs only a sample of them."""

    def __init__(self, values: pa.Array) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index].as_py()

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), CONVERSION_BATCH_SIZE):
            yield from self._values[start : start + CONVERSION_BATCH_SIZE].to_pylist()


class Table(ABC):
    """A read-only table whose columns are addressed by position. Without `names`, they are called x0, x1, ..."""

    ambiguous_columns: frozenset[int] = frozenset()
    """Positions of the columns whose decimal format is ambiguous."""

    def __init__(self, row_count: int, column_count: int, names: Sequence[str] | None) -> None:
        self.row_count, self.column_count, self.has_names = row_count, column_count, names is not None
        self.names = _make_positional_names(column_count) if names is None else tuple(names)
        self._factorized: dict[int, FactorizedColumn] = {}

    def check_unique_names(self, title: str) -> None:
        if self.has_names and len(set(self.names)) < self.column_count:
            duplicates = [name for name, count in Counter(self.names).items() if count > 1]
            raise InputError(
                f"Duplicate column names in {title}: {quote_values(duplicates)}.",
                code="duplicate_columns",
                advice="Rename or remove the duplicates.",
            )

    def factorize(self, position: int) -> FactorizedColumn:
        if position not in self._factorized:
            self._factorized[position] = self._factorize(position)
        return self._factorized[position]

    def get_numbers(self, position: int) -> Floats:
        """Return a column for which `is_numeric` is true."""
        out = np.empty((self.row_count, 1))
        self.copy_numbers([position], out)
        return out[:, 0]

    def is_declared_categorical(self, position: int) -> bool:
        return False

    def get_dates(self, position: int) -> Floats | None:
        """Return the timestamps of a column of a date type or in ISO 8601. Other dates are parsed per cell."""
        return None

    def get_durations(self, position: int) -> pa.Array | pa.ChunkedArray | None:
        """Return the column if it has a duration type."""
        return None

    def get_decimal_format(self, position: int) -> DecimalFormat:
        """Return the decimal format that was detected for the column in its file."""
        return UNKNOWN_DECIMAL_FORMAT

    def has_leading_zeros(self, position: int) -> bool:
        """Return whether any number in the column has leading zeros, so that it could be a code."""
        return False

    def get_max_magnitude(self, position: int) -> float | None:
        """Return the approximate maximum magnitude of a numeric column, or None if that is expensive to compute."""
        return self._max_magnitudes.get(position)

    @cached_property
    def _max_magnitudes(self) -> dict[int, float]:
        positions = [position for position in range(self.column_count) if self.is_numeric(position)]
        if not (positions and self.row_count):
            return {}
        sample = self._sample_rows(1 + self.row_count // MAGNITUDE_SAMPLE_ROWS)
        numbers = np.empty((sample.row_count, len(positions)))
        sample.copy_numbers(positions, numbers)
        return dict(zip(positions, np.fmax.reduce(np.abs(numbers), initial=0).tolist(), strict=True))

    def _sample_rows(self, step: int) -> Table:
        """Return every `step`-th row, or all rows if the subclass cannot slice."""
        return self

    def to_small_array(self, numbers_only: bool, all_columns: bool) -> np.ndarray | None:
        """Return all cells as one array if that is faster than accessing each column, and otherwise None."""
        return None

    @abstractmethod
    def is_numeric(self, position: int) -> bool:
        """Return whether the column is known to contain only numbers and missing values."""

    @abstractmethod
    def copy_numbers(self, positions: Sequence[int], out: Floats, out_indices: Sequence[int] | None = None) -> None:
        """Copy the numeric columns at `positions` to the columns `out_indices` of `out`, by default all of them."""

    @abstractmethod
    def _factorize(self, position: int) -> FactorizedColumn: ...


class BlockTable(Table):
    """A table that is copied in blocks of rows, to avoid a temporary copy of the whole table."""

    def copy_numbers(self, positions: Sequence[int], out: Floats, out_indices: Sequence[int] | None = None) -> None:
        is_all_columns = len(positions) == self.column_count and list(positions) == list(range(self.column_count))
        step = max(1, BLOCK_CELLS // len(positions))
        for start in range(0, self.row_count, step):
            rows = slice(start, start + step)
            block = self._get_block(
                rows if step < self.row_count else None, None if is_all_columns else list(positions)
            )
            # A data frame's block is column-major. Transposing it in tiles keeps the working set in the CPU cache.
            tile_width = len(positions) if block.flags.c_contiguous else TILE_COLUMNS
            for tile_start in range(0, len(positions), tile_width):
                columns = slice(tile_start, tile_start + tile_width)
                out[rows, columns if out_indices is None else out_indices[columns]] = block[:, columns]

    @abstractmethod
    def _get_block(self, rows: slice | None, positions: list[int] | None) -> Any: ...


class ArrayTable(BlockTable):
    """A dense or sparse numeric array."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.shape[0], array.shape[1], None)
        self._array = array

    def is_numeric(self, position: int) -> bool:
        return True

    def get_max_magnitude(self, position: int) -> float | None:
        return None

    def to_small_array(self, numbers_only: bool, all_columns: bool) -> np.ndarray | None:
        is_small = self.row_count * self.column_count <= MAX_SMALL_TABLE_CELLS
        return self._get_block(None, None) if numbers_only and is_small else None

    def _get_block(self, rows: slice | None, positions: list[int] | None) -> Any:
        block = self._array if rows is None else self._array[rows]
        block = block if positions is None else block[:, positions]
        return block.toarray() if sparse.issparse(block) else block

    def _factorize(self, position: int) -> FactorizedColumn:
        return factorize_values(self.get_numbers(position))


class FrameTable(BlockTable):
    """A pandas data frame."""

    def __init__(self, frame: pd.DataFrame) -> None:
        columns = frame.columns
        super().__init__(len(frame.index), len(columns), _get_frame_names(columns))
        self._frame = frame

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self._frame.dtypes.tolist()

    def is_numeric(self, position: int) -> bool:
        return self._dtypes[position].kind in "biuf"

    def get_dates(self, position: int) -> Floats | None:
        if isinstance(self._dtypes[position], pd.PeriodDtype):
            return parse_iso_dates(pa.array(self._frame.iloc[:, position].dt.start_time))
        return parse_iso_dates(pa.array(self._frame.iloc[:, position])) if self._dtypes[position].kind == "M" else None

    def get_durations(self, position: int) -> pa.Array | pa.ChunkedArray | None:
        return pa.array(self._frame.iloc[:, position]) if self._dtypes[position].kind == "m" else None

    def _sample_rows(self, step: int) -> Table:
        return FrameTable(self._frame.iloc[::step])

    def to_small_array(self, numbers_only: bool, all_columns: bool) -> np.ndarray | None:
        is_short = self.row_count <= MAX_SMALL_TABLE_ROWS
        if numbers_only and (is_short or (all_columns and self.row_count * self.column_count <= MAX_SMALL_TABLE_CELLS)):
            cells = self._frame.to_numpy()
            if cells.dtype.kind in ("biufO" if is_short else "biuf"):
                return cells
        return self._frame.to_numpy(object) if is_short else None

    def is_declared_categorical(self, position: int) -> bool:
        return isinstance(self._dtypes[position], pd.CategoricalDtype)

    def _get_block(self, rows: slice | None, positions: list[int] | None) -> Any:
        block = self._frame if rows is None else self._frame.iloc[rows]
        block = block if positions is None else block.take(positions, axis=1)
        return block.to_numpy(np.float64)

    def _factorize(self, position: int) -> FactorizedColumn:
        return factorize_values(self._frame.iloc[:, position])


class ArrowTable(Table):
    """An Arrow table, or a polars frame converted to one."""

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.num_rows, table.num_columns, table.column_names)
        self._table = _cast_to_supported_types(table)

    @cached_property
    def _types(self) -> list[pa.DataType]:
        return self._table.schema.types

    def is_numeric(self, position: int) -> bool:
        return is_number_type(self._types[position])

    def get_dates(self, position: int) -> Floats | None:
        return parse_iso_dates(self._table.column(position))

    def get_durations(self, position: int) -> pa.Array | pa.ChunkedArray | None:
        return self._table.column(position) if pa.types.is_duration(self._types[position]) else None

    def is_declared_categorical(self, position: int) -> bool:
        return pa.types.is_dictionary(self._types[position])

    def _sample_rows(self, step: int) -> Table:
        return ArrowTable(self._table.take(np.arange(0, self.row_count, step)))

    def copy_numbers(self, positions: Sequence[int], out: Floats, out_indices: Sequence[int] | None = None) -> None:
        start, columns = 0, slice(None) if out_indices is None else out_indices
        for batch in self._table.select(positions).to_batches(BLOCK_CELLS // len(positions)):
            if batch.num_rows:
                out[start : start + batch.num_rows, columns] = batch.to_tensor(null_to_nan=True).to_numpy()
            start += batch.num_rows

    def _factorize(self, position: int) -> FactorizedColumn:
        return factorize_arrow(self._table.column(position))


@lru_cache(maxsize=8)
def _make_positional_names(column_count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(column_count))


def _get_frame_names(columns: pd.Index) -> Sequence[str] | None:
    """Return the column labels as strings, or None if none of them is a string."""
    labels = columns.array
    if isinstance(labels, pd.arrays.ArrowStringArray) and not (texts := pa.array(labels)).null_count and len(texts):
        return texts.to_pylist()  # several times faster than pandas' `tolist`
    names = columns.tolist()
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else None


def _cast_to_supported_types(table: pa.Table) -> pa.Table:
    """Cast half floats and polars' string views, which many Arrow functions do not support."""
    for position, data_type in enumerate(table.schema.types):
        if pa.types.is_float16(data_type):
            target_type = pa.float32()
        elif pa.types.is_string_view(data_type):
            target_type = pa.large_string()
        elif pa.types.is_dictionary(data_type) and pa.types.is_string_view(data_type.value_type):
            target_type = pa.dictionary(data_type.index_type, pa.large_string())
        else:
            continue
        table = table.set_column(position, table.field(position).name, table.column(position).cast(target_type))
    return table


def is_number_type(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type)


def factorize_values(values: Any) -> FactorizedColumn:
    """Factorize a NumPy array or a pandas series."""
    try:
        codes, uniques = pd.factorize(values)
    except TypeError as error:
        # scikit-learn's estimator checks require the phrase "argument must be a string ... number".
        raise InputError(
            f"Each cell's argument must be a string, a number or a date ({error}).", code="not_a_scalar"
        ) from error
    return FactorizedColumn([*uniques.tolist(), None], np.where(codes < 0, len(uniques), codes))


def factorize_arrow(values: pa.ChunkedArray) -> FactorizedColumn:
    if pa.types.is_null(values.type):
        return FactorizedColumn([None], np.zeros(len(values), np.int32))
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    encoded = pc.dictionary_encode(values).combine_chunks()
    uniques = pa.concat_arrays([encoded.dictionary, pa.nulls(1, values.type)])
    codes = encoded.indices.fill_null(len(uniques) - 1) if encoded.null_count else encoded.indices
    is_large = len(uniques) > CONVERSION_BATCH_SIZE
    return FactorizedColumn(LazyArrowValues(uniques) if is_large else uniques.to_pylist(), codes.to_numpy())


def as_table(data: Any) -> Table:
    """Wrap a data frame, an Arrow table, a sparse matrix or a 2D array-like as a `Table`."""
    if isinstance(data, pd.DataFrame):
        return FrameTable(data)
    if isinstance(data, Table):
        return data
    if hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(pa.table(data))
    array = data.tocsr() if sparse.issparse(data) else np.asarray(data)
    # scikit-learn's estimator checks require the phrases in these two messages.
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, got the shape {array.shape}. Reshape your data.",
            code="invalid_shape",
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.", code="complex_data")
    if array.dtype.kind in "biuf":
        return ArrayTable(array)
    return FrameTable(
        pd.DataFrame(np.asarray(data, dtype=object) if array.dtype.kind == "U" else array).infer_objects()
    )
