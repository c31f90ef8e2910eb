"""Detection of each column's decimal mark from all rows of a file."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from app.readers.table_file import TableFile
from core.columns import (
    DecimalFormat,
    DecimalMark,
    classify_number_forms,
    concat_cell_bytes,
    make_ambiguous_decimal_error,
)

PROBE_ROWS = 32
MARK_BYTES: dict[DecimalMark, bytes] = {"point": b".", "comma": b","}


@dataclass
class ColumnEvidence:
    """The evidence from the scanned cells of one column.

    Attributes:
        implied_marks: The marks that unambiguous numbers imply.
        ambiguous_cells: For each mark, the row and text of the first number in which it could also mark thousands.
    """

    implied_marks: list[DecimalMark] = field(default_factory=list)
    ambiguous_cells: dict[DecimalMark, tuple[int, str]] = field(default_factory=dict)
    number_count: int = 0
    text_count: int = 0


class DecimalMarkDetector:
    """A detector of decimal marks. A column's own cells take precedence over those of the other columns."""

    def __init__(self, file: TableFile, decimal: DecimalMark | None, *, always: bool = False) -> None:
        """Take the user's `decimal` option. Unless `always`, skip a file that cannot have decimal commas."""
        self._file, self._decimal = file, decimal
        self.is_needed = (always and file.format != "arff") or (decimal is None and file.may_have_decimal_commas)
        self._evidence: dict[int, ColumnEvidence] = {}
        self._row_count = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Scan the next batch. Columns that its first `PROBE_ROWS` rows resolve are not scanned further."""
        if self.is_needed:
            columns = {
                position: cells for position, cells in enumerate(batch.columns) if pa.types.is_string(cells.type)
            }
            marks = {position: _find_marks(cells) for position, cells in columns.items()}
            for row_count in sorted({min(PROBE_ROWS, batch.num_rows), batch.num_rows}):
                unresolved = [position for position in columns if not self._is_resolved(position, marks[position])]
                self._scan_columns({position: columns[position][:row_count] for position in unresolved})
        self._row_count += batch.num_rows

    def get_formats(self, required: Collection[int] | None = None) -> dict[int, DecimalFormat]:
        """Return the decimal formats by column position.

        Raises:
            CellError: If a column in `required`, by default any numeric column, is ambiguous.
        """
        is_csv, columns = self._file.format == "csv", self._evidence.items()
        numeric = {position for position, evidence in columns if evidence.number_count > evidence.text_count}
        file_marks = {mark for position in numeric for mark in self._evidence[position].implied_marks}
        default = self._decimal or (min(file_marks) if len(file_marks) == 1 and is_csv else None)
        formats = dict.fromkeys(range(len(self._file.names)), DecimalFormat(default)) if default else {}
        for position, evidence in columns:
            implied_marks = evidence.implied_marks
            if not evidence.ambiguous_cells:
                if implied_marks and not self._decimal:
                    formats[position] = DecimalFormat(implied_marks[0])
                continue
            candidates = {self._decimal} if self._decimal else self._find_candidates(evidence, file_marks)
            if len(candidates) != 1 and position in (numeric if required is None else required):
                row, text = min(evidence.ambiguous_cells.values())
                raise make_ambiguous_decimal_error().to_cell_error(self._file.names[position], row, text)
            mark = candidates.pop() if len(candidates) == 1 else None
            is_certain = bool(self._decimal or (implied_marks and is_csv) or "comma" in implied_marks)
            if mark == "point" and not is_certain and default != "point":
                mark = None  # only the default, which the notation of a model's column overrides
            has_thousands = bool(evidence.ambiguous_cells.keys() - {mark or "point"})
            formats[position] = DecimalFormat(mark, is_ambiguous=not (is_certain and mark), has_thousands=has_thousands)
        return formats

    def _find_candidates(self, evidence: ColumnEvidence, file_marks: set[DecimalMark]) -> set[DecimalMark]:
        """Return the possible decimal marks for a column's ambiguous numbers."""
        has_only_points = "comma" not in evidence.ambiguous_cells
        if self._file.format != "csv":  # typed numbers are no evidence about numbers that are stored as text
            if "comma" in evidence.implied_marks:
                return set(evidence.implied_marks)
            return {"point"} if has_only_points else set()
        if evidence.implied_marks:
            return set(evidence.implied_marks)
        if not has_only_points or self._file.delimiter == "semicolon":
            return file_marks
        if file_marks != {"comma"}:
            return {"point"}
        return set() if self._file.delimiter == "comma" else file_marks  # a quoted "1,2" can be a list

    def _is_resolved(self, position: int, marks: set[DecimalMark]) -> bool:
        evidence = self._evidence.get(position) or ColumnEvidence()
        is_text = evidence.text_count >= PROBE_ROWS and not evidence.number_count
        return not marks or marks == set(evidence.implied_marks) != set(MARK_BYTES) or is_text

    def _scan_columns(self, columns: dict[int, pa.StringArray]) -> None:
        if not columns:
            return
        arrays = list(columns.values())
        forms = classify_number_forms(arrays)
        number_counts, text_counts = forms.is_number.sum(axis=1).tolist(), forms.is_text.sum(axis=1).tolist()
        evidence = [self._evidence.setdefault(position, ColumnEvidence()) for position in columns]
        for index, column_evidence in enumerate(evidence):
            column_evidence.number_count += number_counts[index]
            column_evidence.text_count += text_counts[index]
        for mark in MARK_BYTES:
            for index in np.flatnonzero(forms.implies_mark[mark].any(axis=1)).tolist():
                if mark not in evidence[index].implied_marks and (
                    mark == "point" or self._file.may_have_decimal_commas
                ):
                    evidence[index].implied_marks.append(mark)
            for index in np.flatnonzero(forms.has_ambiguous_mark[mark].any(axis=1)).tolist():
                row = int(forms.has_ambiguous_mark[mark][index].argmax())
                evidence[index].ambiguous_cells.setdefault(mark, (self._row_count + row, arrays[index][row].as_py()))


def _find_marks(cells: pa.StringArray) -> set[DecimalMark]:
    data = concat_cell_bytes(cells)
    return {mark for mark, byte in MARK_BYTES.items() if byte in data}
