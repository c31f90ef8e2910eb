"""Checks the encoded data before training, for leaks, site columns, duplicate rows and missing-value codes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from core.columns import Column, Schema, format_value, quote_values
from core.inputs.duplicates import remove_target_duplicates
from core.inputs.leakage import find_leaks
from core.problem import DomainProblem, Source, TransferProblem
from core.report_warning import ReportWarning
from core.utils.arrays import Bools, Floats

SITE_NAME = re.compile(
    r"(?i)(study[ _.-]?)?(site|domain|hospital|clinic|cent(er|re)|facility|cohort|study|dataset|source|batch|device)"
    r"[ _.-]?(id|no|nr|number|code|name)?"
)
MAX_UNORDERED_SITES = 5  # with more sites, a number that is constant within each can be a useful covariate
MIN_ROWS_PER_SITE = 5
SCREENED_ROWS = 64
# The conventional codes for a missing number: -1, -9, and repeated digits such as 99, -999 and 8888.
MISSING_CODES = np.array(
    [-1, -9, *(sign * int(digit * n) for sign in (1, -1) for digit in "789" for n in range(2, 10))]
)
MIN_OUTCOME_COUNT = 10  # fewer outcomes do not establish their range


class ColumnDefect(NamedTuple):
    """A reason to distrust a column. `finding` completes a sentence about the column."""

    code: str
    finding: str
    advice: str
    excludes_column: bool = True


LABEL_COPY = ColumnDefect(
    "label_copy", "is a copy of the label", "If it is known before the label is, list it in `kinds`."
)
LABEL_LEAK = ColumnDefect(
    "possible_leak",
    "determines the label almost without error",
    "If it is not known before the label is, the estimate is far too optimistic: list it in `exclude`.",
    excludes_column=False,
)
SITE_COLUMN = ColumnDefect("site_column", "only identifies the site", "To split a table by site, use `domain_column`.")


def check_data[Problem: (TransferProblem, DomainProblem)](
    problem: Problem, schema: Schema, requested_columns: Collection[str]
) -> tuple[Problem, Schema, dict[str, str], list[ReportWarning]]:
    """Return the corrected problem, its schema, the reasons for excluded columns, and the warnings.

    The `requested_columns` are never excluded.
    """
    tables, names = _get_labeled_tables(problem), schema.names
    defects = dict.fromkeys(_find_site_columns(problem, schema.columns), SITE_COLUMN)
    for leak in find_leaks(tables, problem.classes, schema):
        defects.setdefault(leak.column, LABEL_COPY if leak.is_copy else LABEL_LEAK)
    keep_mask = np.ones(len(names), bool)
    for index, defect in defects.items():
        keep_mask[index] = not defect.excludes_column or names[index] in requested_columns
    keep_mask |= not keep_mask.any()
    for index, defect in list(defects.items()):
        if keep_mask[index] and defect is LABEL_COPY:
            defects[index] = LABEL_LEAK
        elif keep_mask[index] and defect is SITE_COLUMN:
            del defects[index]
    warnings = [
        _build_column_warning(defect, [names[index] for index in defects if defects[index] is defect])
        for defect in dict.fromkeys(defects.values())
    ]
    warnings += [] if problem.classes else _check_missing_codes([table.y for table in tables])
    reasons = {names[index]: f"It {defect.finding}." for index, defect in defects.items() if defect.excludes_column}
    if not keep_mask.all():
        problem, schema = problem.take_columns(keep_mask), _select_schema_columns(schema, keep_mask)
    if isinstance(problem, TransferProblem):
        transfer: TransferProblem = problem
        sources, duplicate_warnings = remove_target_duplicates(transfer)
        problem, warnings = cast(Any, replace(transfer, sources=sources)), warnings + duplicate_warnings
    return problem, schema, reasons, warnings


def _get_labeled_tables(problem: TransferProblem | DomainProblem) -> Sequence[Source]:
    """Return the rows that are in the model's columns, followed by the sources."""
    data, sources = (problem.rows, ()) if isinstance(problem, DomainProblem) else (problem.target, problem.sources)
    return [Source(data.X, data.y, data.categorical, np.arange(data.X.shape[1]), ""), *sources]


def _build_column_warning(defect: ColumnDefect, names: list[str]) -> ReportWarning:
    subject = f"The column {quote_values(names)}" if len(names) == 1 else f"Each of the columns {quote_values(names)}"
    action = ", and was excluded" if defect.excludes_column else ""
    return ReportWarning(
        code=defect.code, message=f"{subject} {defect.finding}{action}. {defect.advice}", columns=names
    )


def _select_schema_columns(schema: Schema, keep_mask: Bools) -> Schema:
    array_indices = np.delete(np.arange(len(keep_mask) + len(schema.skipped)), list(schema.skipped))
    values = {name: getattr(schema, name) for name in Schema.model_fields}
    values["columns"] = [column for column, keep in zip(schema.columns, keep_mask, strict=True) if keep]
    values["skipped"] = sorted([*schema.skipped, *array_indices[~keep_mask].tolist()])
    return Schema(**values)


def _check_missing_codes(outcomes: Sequence[Floats]) -> list[ReportWarning]:
    """Warn of each conventional missing-value code that is farther from the other outcomes than their range is wide.

    Each table is checked alone, since sites differ in scale, and all together, since a target can have few rows.
    """
    pooled, codes = np.concatenate(outcomes), set()
    for y in (*outcomes, pooled):
        is_code = np.isin(y, MISSING_CODES)
        if is_code.any() and len(others := y[~is_code]) >= MIN_OUTCOME_COUNT:
            low, high = others.min(), others.max()
            codes.update(y[is_code & (np.maximum(low - y, y - high) > high - low) & (high > low)].tolist())
    return [
        ReportWarning(
            code="possible_missing_code",
            message=f"The label {format_value(code)} occurs in {(pooled == code).sum():,} of {len(pooled):,} rows, far "
            "outside the range of the other labels. It was used as a number, which distorts the model and its "
            f"estimate. If it means that the label is missing, add {format_value(code)} to `missing_values`.",
        )
        for code in sorted(codes)
    ]


def _find_site_columns(problem: TransferProblem | DomainProblem, columns: Sequence[Column]) -> list[int]:
    """Find the columns that only identify the site. A model would rely on them, and a new site has an unseen value."""
    if isinstance(problem, DomainProblem):
        return _find_domain_site_columns(problem, columns)
    return _find_transfer_site_columns(problem, columns)


def _find_domain_site_columns(problem: DomainProblem, columns: Sequence[Column]) -> list[int]:
    X, domains = problem.rows.X, problem.domain_indices
    _, first_rows, sizes = np.unique(domains, return_index=True, return_counts=True)
    if len(domains) < MIN_ROWS_PER_SITE * len(sizes):
        return []
    sample = X[np.flatnonzero(domains == sizes.argmax())[:SCREENED_ROWS]]
    return [
        index
        for index in np.flatnonzero(~(np.fmax.reduce(sample) > np.fmin.reduce(sample))).tolist()
        if _identifies_sites(columns[index], values := X[first_rows, index])
        and np.array_equal(X[:, index], values[domains], equal_nan=True)
    ]


def _find_transfer_site_columns(problem: TransferProblem, columns: Sequence[Column]) -> list[int]:
    first_row = problem.target.X[0]
    target_blocks = [problem.target.X] if problem.unlabeled is None else [problem.target.X, problem.unlabeled]
    if sum(map(len, target_blocks)) < MIN_ROWS_PER_SITE:
        return []
    candidates = np.flatnonzero((first_row == problem.target.X[:SCREENED_ROWS]).all(axis=0))
    for source in problem.sources:
        indices = source.column_indices[candidates]
        candidates = candidates[(indices < 0) | (source.X[0, indices] != first_row[candidates])]
    site_columns = []
    for index in candidates.tolist():
        value = first_row[index]
        source_columns = [
            source.X[:, source.column_indices[index]] for source in problem.sources if source.column_indices[index] >= 0
        ]
        varies_in_target = any((X[:, index] != value).any() for X in target_blocks)
        if not source_columns or varies_in_target or any((values == value).any() for values in source_columns):
            continue
        is_constant = all((values == values[0]).all() for values in source_columns)
        site_values = np.array([value, *(values[0] for values in source_columns)])
        if SITE_NAME.fullmatch(columns[index].name) or (is_constant and _identifies_sites(columns[index], site_values)):
            site_columns.append(index)
    return site_columns


def _identifies_sites(column: Column, site_values: Floats) -> bool:
    """Return whether a column with one value at each site, `site_values`, is an identifier and not a covariate."""
    values = np.sort(site_values[~np.isnan(site_values)])
    if len(values) < 2 or (np.diff(values) == 0).any():
        return False
    if column.kind != "numeric" or SITE_NAME.fullmatch(column.name):
        return True
    return bool((values % 1 == 0).all() and (len(values) <= MAX_UNORDERED_SITES or np.median(np.diff(values)) == 1))
