"""Reads tables for matching before any training, and applies the proposed maps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from core.columns import get_class_names, resolve_task, to_name_key
from core.inputs.outcomes import merge_labels, read_numeric_outcomes
from core.inputs.tables import (
    LabeledTable,
    SourceTable,
    get_source_names,
    read_transfer_tables,
    to_source_table,
    wrap_table,
)
from core.inputs.transfer import plan_transfer
from core.matching import SourceMatch
from core.params import ColumnOptions, TaskType
from core.problem import TransferProblem
from core.utils.threads import limit_blas_threads

TARGET_DOMAIN = "(the target)"


def match_sources(
    X: Any,
    y: Any,
    sources: Sequence[Any],
    unlabeled: Any = None,
    options: ColumnOptions | None = None,
    *,
    task: TaskType | None = None,
) -> list[SourceMatch]:
    """Propose, for each source, the columns, units, codes and labels that correspond to the target's.

    Parameters
    ----------
    X, y, sources, unlabeled
        As in `TLFClassifier.fit`. The sources' own maps are applied first, and never contradicted.
    options : ColumnOptions, optional
    task : {"classification", "regression"}, optional
        By default it is inferred from the labels.

    Returns
    -------
    matches : list of SourceMatch
        One for each source, with the evidence for each proposal. `accept_proposals` applies one.
    """
    return propose_transfer_matches(
        [SourceTable(X, y)], [to_source_table(source) for source in sources], unlabeled, options, task=task
    )


def accept_proposals(source: Any, match: SourceMatch, *, stand_ins: bool = False) -> SourceTable:
    """Return `source`, a SourceTable or an (X, y) pair, with the maps of `match` added to its own.

    With `stand_ins`, proxy columns and uncertain proposals are accepted too.
    """
    source = to_source_table(source)
    maps = match.maps(stand_ins=stand_ins).model_dump().items()
    return replace(source, **{option: dict(getattr(source, option) or {}) | mapping for option, mapping in maps})


@limit_blas_threads()
def propose_transfer_matches(
    targets: Sequence[SourceTable],
    sources: Sequence[SourceTable],
    unlabeled: Any = None,
    options: ColumnOptions | None = None,
    *,
    task: TaskType | None = None,
    target_domain: Any = None,
) -> list[SourceMatch]:
    """Match each source with the target. A source that has only target rows has no entry."""
    from core.matching.sources import repair_sources  # imports SciPy's solvers

    problem = _build_matching_problem(targets, sources, unlabeled, options or ColumnOptions(), task, target_domain)
    return repair_sources(problem, seed=0, apply=False).describe(list_all=True)


def propose_domain_matches(
    sources: Sequence[SourceTable],
    unlabeled: Any = None,
    options: ColumnOptions | None = None,
    *,
    task: TaskType | None = None,
) -> list[SourceMatch]:
    """Match each source with the reference source, the one whose column names are the most widely shared."""
    names = get_source_names(sources)
    sources = [replace(source, name=name, domains=None) for source, name in zip(sources, names, strict=True)]
    if len(sources) < 2:
        return []
    reference = sources.pop(_find_reference_source(sources, unlabeled))
    matches = propose_transfer_matches([reference], sources, None, options, task=task)
    if len(matches) > 1 and 2 * sum(bool(match.maps().label_map) for match in matches) > len(matches):
        # Most sources disagree with the reference's labels, so the reference is the mislabeled one.
        (reference_match,) = propose_transfer_matches(sources[:1], [reference], None, options, task=task)
        matches = [match.model_copy(update={"labels": None}) for match in matches]
        matches.append(reference_match.model_copy(update={"pairs": []}))
    return matches


def _find_reference_source(sources: Sequence[SourceTable], unlabeled: Any) -> int:
    tables = [wrap_table(source.X, source.name or "", column_map=source.column_map) for source in sources]
    source_keys = [set(map(to_name_key, table.names)) for table in tables]
    expected = set() if unlabeled is None else set(map(to_name_key, wrap_table(unlabeled, "the unlabeled rows").names))
    counts = Counter(key for keys in source_keys for key in keys)
    scores = [(len(keys & expected), sum(counts[key] - 1 for key in keys)) for keys in source_keys]
    return scores.index(max(scores))


def _build_matching_problem(
    target_tables: Sequence[SourceTable],
    source_tables: Sequence[SourceTable],
    unlabeled: Any,
    options: ColumnOptions,
    task: TaskType | None,
    target_domain: Any,
) -> TransferProblem:
    """Build a problem in which, unlike in training, each table is one source and keeps all of its classes."""
    targets, sources = read_transfer_tables(target_tables, source_tables, target_domain)
    target_count = len(target_tables)
    tables = targets[len(targets) - target_count :]
    tables += [LabeledTable.from_source(source.provided, source.name, source.table) for source in sources]
    labels = [table.labels for table in tables]
    classes: tuple[str, ...]
    if resolve_task(task, labels, options.missing_values) == "regression":
        classes, ys = (), read_numeric_outcomes(labels, options.missing_values).y
    else:
        values, row_codes = merge_labels(labels)
        classes, ys = get_class_names(values), [np.where(codes < 0, np.nan, codes) for codes in row_codes]

    # Classes are passed as numeric outcomes, since those need no value in common.
    encoded = [
        replace(table, y=y, label_map=None, keep_labels=table.keep_labels or bool(table.label_map), domains=None)
        for table, y in zip((labeled.provided for labeled in tables), ys, strict=True)
    ]
    encoded_sources = [
        table
        if source.row_mask.all()
        else replace(table, domains=np.where(source.row_mask, source.name, TARGET_DOMAIN))
        for table, source in zip(encoded[target_count:], sources, strict=True)
    ]
    domain = None if target_domain is None else TARGET_DOMAIN
    problem, _ = plan_transfer(
        encoded[:target_count], encoded_sources, unlabeled, options, task="regression", target_domain=domain
    ).build()
    if not classes:
        return problem
    return replace(
        problem,
        target=replace(problem.target, y=problem.target.y.astype(int)),
        sources=tuple(replace(source, y=source.y.astype(int)) for source in problem.sources),
        classes=classes,
    )
