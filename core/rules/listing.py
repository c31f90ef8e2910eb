"""Filters a rule set, and computes the evidence and fidelity of the resulting list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.columns import match_names, quote_values
from core.errors import InputError
from core.model import Model, RegressionHead
from core.rules.clauses import RankedRule
from core.rules.fidelity import compute_consequents, compute_fidelity
from core.rules.render import format_outcome, format_rule
from core.rules.rule_set import Coverage, Moments, RuleSet
from core.rules.schemas import Counts, Evidence, Group, Rule, RuleList
from core.utils.statistics import compute_jeffreys_interval

NO_ROWS_NOTE = (
    "The model's training rows are not available, so this result is derived from the model alone and may fit real "
    "rows badly. To get evidence, train the model here or pass rows to it in Python."
)
NO_CHECK_NOTE = "There were too few rows to hold some out, so the fidelity is unknown. Add a test set to measure it."
SOURCE_CHECK_NOTE = "The fidelity was measured on source rows. Give a test set to measure it on the target's."


@dataclass(frozen=True, kw_only=True)
class RuleFilters:
    """Filters for a rule list. `min_support` and `min_confidence` apply to the group named by `evidence`."""

    limit: int | None = None
    label: str | None = None
    column: str | None = None
    min_support: int = 0
    min_confidence: float = 0.0
    max_conditions: int | None = None
    evidence: Group | None = None


class UndecidedRows:
    """A group's rows that no rule has decided yet, by table. A table is dropped at a rule on a column it lacks."""

    def __init__(self, coverages: Sequence[Coverage]) -> None:
        self.tables: list[tuple[Any, int]] = [(coverage, coverage.all_rows) for coverage in coverages]

    def _match_rule(self, rule: int | None) -> list[tuple[Any, int, int]]:
        tables = [
            (table, remaining, remaining if rule is None else table.get_matches(rule))
            for table, remaining in self.tables
        ]
        return [(table, remaining, remaining & matched) for table, remaining, matched in tables if matched is not None]

    def count_matches(self, rule: int | None, label: int | None) -> Counts | None:
        """Count the rows that `rule`, or the default if it is None, would decide next. Regression has no `label`."""
        if not (tables := self._match_rule(rule)):
            return None
        row_count = sum(table.count(table.all_rows) for table, _, _ in tables)
        support = sum(table.count(matched) for table, _, matched in tables)
        if label is None:
            moments = Moments.combine(
                *map(np.array, zip(*(table.compute_moments(matched) for table, _, matched in tables), strict=True))
            )
            mean, spread = moments.mean if support else None, moments.std if support > 1 else None
            return Counts(support=support, share=support / row_count, mean=mean, spread=spread)
        labeled = sum(table.class_sizes[label + 1] for table, _, _ in tables)
        correct = sum(table.count_class(matched, label) for table, _, matched in tables)
        return Counts(
            support=support,
            share=support / row_count,
            correct=correct,
            confidence=correct / support if support else None,
            confidence_interval=compute_jeffreys_interval(correct, support) if support else None,
            lift=correct * row_count / (support * labeled) if support and labeled else None,
        )

    def remove_matches(self, rule: int) -> None:
        self.tables = [(table, remaining ^ matched) for table, remaining, matched in self._match_rule(rule)]


def list_rules(model: Model, rule_set: RuleSet, filters: RuleFilters) -> RuleList:
    """List the rules that pass `filters`. Counts, predictions, default and fidelity describe exactly that list."""
    classes = model.classes
    if filters.min_confidence and not classes:
        raise InputError(
            "This model predicts a number, so its rules have no confidence.",
            code="not_a_classifier",
            advice="Omit `min_confidence`.",
            options=["min_confidence"],
        )
    groups = {group: UndecidedRows(coverages) for group, coverages in rule_set.evidence.items()}
    filter_group = _get_filter_group(rule_set, filters)
    evidence: dict[int, Evidence] = {}
    for index, rule in _filter_rules(model, rule_set, filters):
        counts = {group: rows.count_matches(index, rule.label if classes else None) for group, rows in groups.items()}
        if not filter_group or _passes_filters(counts[filter_group], filters):
            evidence[index] = Evidence(**counts)
            for rows in groups.values():
                rows.remove_matches(index)
    listed = list(evidence)
    consequents = compute_consequents(rule_set.rules, listed, rule_set.chose)
    if isinstance(head := model.head, RegressionHead):  # rounding may cross the floor or ceiling
        consequents = [entry._replace(value=float(head.clip(entry.value))) for entry in consequents]
    *outcomes, default = consequents

    unfiltered = _filter_rules(model, rule_set, RuleFilters(limit=filters.limit))
    positions = {index: position for position, (index, _) in enumerate(unfiltered, 1)}
    rules: list[Rule] = []
    for index, (value, spread) in zip(listed, outcomes, strict=True):
        conditions = [clause.to_condition(model.schema) for clause in rule_set.rules[index].clauses]
        prediction = classes[value] if classes else value
        rules.append(
            Rule(
                position=positions[index],
                text=format_rule(conditions, format_outcome(prediction, spread)),
                prediction=prediction,
                spread=spread,
                conditions=conditions,
                evidence=evidence[index],
            )
        )
    fidelity = compute_fidelity(rule_set.check, listed, consequents) if rule_set.check else None
    checked = rule_set.check.count(rule_set.check.all_rows) if rule_set.check else 0
    remaining = {group: rows.count_matches(None, default.value if classes else None) for group, rows in groups.items()}
    return RuleList(
        rules=rules,
        default=classes[default.value] if classes else default.value,
        default_spread=default.spread,
        default_evidence=Evidence(**remaining),
        fidelity=fidelity,
        fidelity_interval=compute_jeffreys_interval(round(fidelity * checked), checked)
        if classes and fidelity is not None
        else None,
        fidelity_rows=checked,
        fidelity_on=rule_set.check_origin,
        notes=_list_notes(rule_set, len(groups["source"].tables)),
    )


def _filter_rules(model: Model, rule_set: RuleSet, filters: RuleFilters) -> list[tuple[int, RankedRule]]:
    limit = rule_set.usual_size if filters.limit is None else filters.limit
    if limit < 0:
        raise InputError(f"`limit` must not be negative, got {limit}.", code="invalid_limit", options=["limit"])
    rules = [(index, rule) for index, rule in enumerate(rule_set.rules) if rule.rank < limit]
    if filters.label is not None:
        label = model.classification_head.find_class(filters.label)
        rules = [(index, rule) for index, rule in rules if rule.label == label]
    if filters.column is not None:
        names = model.schema.names
        (column,) = match_names((filters.column,), tuple(names))
        if column < 0:
            raise InputError(
                f"The model has no column {quote_values([filters.column])}. It has {quote_values(names, 20)}.",
                code="unknown_column",
                options=["column"],
            )
        rules = [(index, rule) for index, rule in rules if any(clause.column == column for clause in rule.clauses)]
    if filters.max_conditions is not None:
        rules = [(index, rule) for index, rule in rules if len(rule.clauses) <= filters.max_conditions]
    return rules


def _get_filter_group(rule_set: RuleSet, filters: RuleFilters) -> Group | None:
    if not (filters.min_support or filters.min_confidence):
        return None
    groups = [group for group, coverages in rule_set.evidence.items() if coverages]
    if filters.evidence in groups or (groups and filters.evidence is None):
        return filters.evidence or groups[0]
    advice = f"Set `evidence` to one of {quote_values(groups)}" if groups else "Omit those filters"
    raise InputError(
        f"This model has no {filters.evidence or 'labeled'} rows to count support and confidence on.",
        code="no_evidence_rows",
        advice=f"{advice}.",
        options=["evidence"] if groups else [],
    )


def _passes_filters(counts: Counts | None, filters: RuleFilters) -> bool:
    if counts is None:
        return False
    return counts.support >= filters.min_support and (counts.confidence or 0) >= filters.min_confidence


def _list_notes(rule_set: RuleSet, sources_counted: int) -> list[str]:
    notes = []
    if not rule_set.from_rows:
        notes.append(NO_ROWS_NOTE)
    elif rule_set.check_origin in (None, "source"):
        notes.append(SOURCE_CHECK_NOTE if rule_set.check_origin else NO_CHECK_NOTE)
    if sources_counted < len(rule_set.evidence["source"]):
        notes.append("A source's rows are counted only up to the first rule on a column that it lacks.")
    return notes
