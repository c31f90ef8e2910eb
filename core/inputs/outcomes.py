"""Merges the labels of several tables into one outcome: a common set of classes, or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from core.columns import Labels, cast_label_like, quote_values, sort_classes
from core.errors import InputError
from core.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The merged labels. `y[i]` has, for each row of table i, its index in `classes`, its number, or NaN for none."""

    classes: np.ndarray
    y: list[Floats]
    notes: list[str] = field(default_factory=list)


def read_numeric_outcomes(tables: Sequence[Labels], missing_values: Sequence[str]) -> Outcomes:
    return Outcomes(np.array([]), [labels.get_numbers(missing_values) for labels in tables])


def merge_transfer_classes(
    targets: Sequence[Labels], sources: Sequence[Labels], adds_classes: Sequence[bool]
) -> Outcomes:
    """Merge the target's classes with those of each source that `adds_classes`. Other classes lose their rows."""
    _check_connected_sources(targets, sources)
    values, value_codes = _collect_values(targets)
    target_class_count, notes = len(values), []
    for source, adds in zip(sources, adds_classes, strict=True):
        codes = source.match_values(values)
        class_count = len(values) if adds else target_class_count
        unmatched = [index for index, code in enumerate(codes) if not 0 <= code < class_count]
        for index in unmatched:
            codes[index] = _index_or_append(values, cast_label_like(source.values[index], values[0])) if adds else -1
        if unmatched and not adds:
            labels = quote_values(source.values[index] for index in unmatched)
            notes.append(f"Rows of {labels} were excluded from {source.title}: the target lacks the class.")
        value_codes.append(codes)
    _require_two_classes(values)
    classes, row_codes = _sort_and_encode(values, [*targets, *sources], value_codes)
    return Outcomes(classes, _replace_missing_codes(row_codes), notes)


def merge_domain_classes(tables: Sequence[Labels]) -> Outcomes:
    classes, row_codes = merge_labels(tables)
    _require_two_classes(classes.tolist())
    return Outcomes(classes, _replace_missing_codes(row_codes))


def merge_labels(tables: Sequence[Labels]) -> tuple[np.ndarray, list[Ints]]:
    """Return the sorted values of all tables and, for each table, its rows' indices among them."""
    values, value_codes = _collect_values(tables)
    return _sort_and_encode(values, tables, value_codes)


def _check_connected_sources(targets: Sequence[Labels], sources: Sequence[Labels]) -> None:
    """Reject a source that shares no label with the target, directly or through other sources.

    Such a source probably uses other names. One that only lacks the few classes that the target has labeled is valid.
    """
    values, value_codes = _collect_values([*targets, *sources])
    target_codes = {code for codes in value_codes[: len(targets)] for code in codes}
    connected_codes, pending = set(target_codes), dict(enumerate(value_codes[len(targets) :]))
    while connected := [index for index, codes in pending.items() if connected_codes.intersection(codes)]:
        connected_codes.update(*map(pending.pop, connected))
    if pending:
        source = sources[min(pending)]
        raise InputError(
            f"The target and {source.title} have no label in common: the target has "
            f"{quote_values(values[: len(target_codes)])}, and the source {quote_values(source.values) or 'none'}.",
            advice="Map the source's labels to the target's in `label_map`.",
            code="no_shared_label",
            options=["label_map"],
        )


def _collect_values(tables: Sequence[Labels]) -> tuple[list[Any], list[list[int]]]:
    """Return the distinct values in order of appearance and, for each table, its values' indices among them."""
    values: list[Any] = []
    value_codes = []
    for labels in tables:
        codes = labels.match_values(values)
        for index, value in enumerate(labels.values):
            if codes[index] < 0:
                codes[index] = len(values)
                values.append(value)
        value_codes.append(codes)
    return values, value_codes


def _index_or_append(values: list[Any], value: Any) -> int:
    if value not in values:
        values.append(value)
    return values.index(value)


def _sort_and_encode(
    values: list[Any], tables: Sequence[Labels], value_codes: list[list[int]]
) -> tuple[np.ndarray, list[Ints]]:
    """Sort `values` and encode each table's rows. `value_codes[i]` indexes `values` for table i, with -1 for none."""
    classes, ranks = sort_classes(values)
    ranks = np.append(ranks, -1)
    pairs = zip(tables, value_codes, strict=True)
    return classes, [labels.get_row_codes(ranks[codes].tolist()) for labels, codes in pairs]


def _replace_missing_codes(row_codes: list[Ints]) -> list[Floats]:
    return [np.where(codes < 0, np.nan, codes) for codes in row_codes]


def _require_two_classes(classes: Sequence[Any]) -> None:
    advice = "Label rows of at least two classes."
    if not classes:
        raise InputError("No row has a label (0 samples).", advice=advice, code="no_labels")
    if len(classes) == 1:
        raise InputError(f"The labels have only one class, {quote_values(classes)}.", advice=advice, code="one_class")
