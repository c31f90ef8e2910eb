"""Parsing of cells, numbers and dates; column kinds; schemas; and encoding to float64."""

from core.columns.arrow_numbers import (
    classify_number_forms,
    concat_cell_bytes,
    contains_any,
    format_unambiguous_number,
    get_cell_offsets,
    looks_like_number,
    normalize_numbers,
    parse_numbers,
)
from core.columns.cells import MAX_MAGNITUDE, MISSING_TOKENS, CellError, MissingValues, is_error_cell, to_number
from core.columns.century import infer_first_year
from core.columns.column import Column
from core.columns.dates import DATE_PATTERN, EPOCH, AmbiguousDateError, extract_years, format_date, parse_date
from core.columns.description import build_date_column, build_numeric_columns
from core.columns.durations import format_duration, parse_duration
from core.columns.encoding import UNSEEN_CODE, Encoded, Encoder, UnseenValues, format_unseen_warnings
from core.columns.labels import (
    Labels,
    cast_label_like,
    get_class_names,
    make_non_numeric_label_error,
    map_labels,
    sort_classes,
)
from core.columns.notation import DecimalFormat, DecimalMark, Notation
from core.columns.numbers import DECIMAL_COMMA_PATTERN, DECIMAL_POINT_PATTERN, parse_number
from core.columns.placement import (
    AMBIGUOUS_DATES_REASON,
    ColumnResolver,
    ResolvedColumn,
    TrainingTable,
    find_columns,
    to_column_name,
)
from core.columns.schema import Schema
from core.columns.spelling import (
    Vocabulary,
    format_value,
    match_names,
    merge_equivalent_values,
    quote_values,
    to_exact_key,
    to_loose_key,
    to_name_key,
)
from core.columns.table import FactorizedColumn, Table, as_table, is_number_type, parse_iso_dates
from core.columns.task import resolve_task
from core.columns.text_table import TextTable
from core.columns.type_inference import ColumnAnalysis, infer_date_order
from core.columns.unusable import UNUSABLE_REASONS, find_unusable_reason
from core.columns.value_map import RecodedTable, UnitConversion, parse_unit_conversion

__all__ = [
    "AMBIGUOUS_DATES_REASON",
    "DATE_PATTERN",
    "DECIMAL_COMMA_PATTERN",
    "DECIMAL_POINT_PATTERN",
    "EPOCH",
    "MAX_MAGNITUDE",
    "MISSING_TOKENS",
    "UNSEEN_CODE",
    "UNUSABLE_REASONS",
    "AmbiguousDateError",
    "CellError",
    "Column",
    "ColumnAnalysis",
    "ColumnResolver",
    "DecimalFormat",
    "DecimalMark",
    "Encoded",
    "Encoder",
    "FactorizedColumn",
    "Labels",
    "MissingValues",
    "Notation",
    "RecodedTable",
    "ResolvedColumn",
    "Schema",
    "Table",
    "TextTable",
    "TrainingTable",
    "UnitConversion",
    "UnseenValues",
    "Vocabulary",
    "as_table",
    "build_date_column",
    "build_numeric_columns",
    "cast_label_like",
    "classify_number_forms",
    "concat_cell_bytes",
    "contains_any",
    "extract_years",
    "find_columns",
    "find_unusable_reason",
    "format_date",
    "format_duration",
    "format_unambiguous_number",
    "format_unseen_warnings",
    "format_value",
    "get_cell_offsets",
    "get_class_names",
    "infer_date_order",
    "infer_first_year",
    "is_error_cell",
    "is_number_type",
    "looks_like_number",
    "make_non_numeric_label_error",
    "map_labels",
    "match_names",
    "merge_equivalent_values",
    "normalize_numbers",
    "parse_date",
    "parse_duration",
    "parse_iso_dates",
    "parse_number",
    "parse_numbers",
    "parse_unit_conversion",
    "quote_values",
    "resolve_task",
    "sort_classes",
    "to_column_name",
    "to_exact_key",
    "to_loose_key",
    "to_name_key",
    "to_number",
]
