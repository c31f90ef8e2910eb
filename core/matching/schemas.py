"""The results of matching, as reports and `datasets/match` return them, and the warnings derived from them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from core.columns import Column, quote_values
from core.report_warning import ReportWarning
from core.utils.arrays import Ints

MAX_LISTED_ITEMS = 3
COLUMN_WARNINGS = {  # by code: the finding, and the option that resolves it
    "other_units": ("Some columns seem to be in other units", "unit_map"),
    "other_codes": ("Some columns seem to use other codes for their categories", "value_map"),
    "renamed_columns": ("Some columns seem to be the same measurement under another name", "column_map"),
}
Uncertainty = Annotated[
    Literal["mismatch", "mapping"] | None,
    Field(
        description="Null if the evidence is strong. `mismatch`: an ordinary difference between sites could explain "
        "it. `mapping`: the tables do not correspond as given, but the proposed map is an estimate."
    ),
]


class ProposedUnits(BaseModel):
    """A unit conversion: the target's value is `scale` times the source's, plus `offset`."""

    scale: float
    offset: float


class ColumnPair(BaseModel):
    """A target column and the source column that corresponds to it."""

    column: str = Field(description="The target's column.")
    source_column: str
    relation: Literal["same", "stand_in"] = Field(
        description="`same` is very likely the same measurement, after `units` or `value_map`. "
        "`stand_in` is only statistically similar, or uncertain."
    )
    by_name: bool = Field(default=False, description="Whether the names match, or `column_map` pairs them.")
    evidence: str
    uncertain: Uncertainty = None
    units: ProposedUnits | None = Field(default=None, description="Set if the source uses another unit.")
    value_map: dict[str, str] | None = Field(default=None, description="Set if the source uses other category codes.")
    used: bool = Field(default=False, description="In a report: whether the model was trained with this pair or map.")


class LabelPairs(BaseModel):
    """A proposed map of a source's labels."""

    label_map: dict[str, str] = Field(description="From the source's labels to the target's.")
    evidence: str
    uncertain: Uncertainty = None
    used: bool = Field(default=False, description="In a report: whether the model was trained with this map.")


class Maps(BaseModel):
    """The maps of a job's source."""

    column_map: dict[str, str]
    label_map: dict[str, str]
    value_map: dict[str, dict[str, str]]
    unit_map: dict[str, ProposedUnits]


class Proposals(BaseModel):
    """The correspondences that a source's values suggest."""

    pairs: list[ColumnPair] = Field(
        default=[], description="Columns paired by their values, and those paired by name that need a conversion."
    )
    labels: LabelPairs | None = Field(default=None, description="Set if the labels seem swapped or renamed.")

    def maps(self, *, stand_ins: bool = False) -> Maps:
        """Return the maps that accept the proposals with strong evidence or, with `stand_ins`, all proposals."""
        pairs = [pair for pair in self.pairs if stand_ins or pair.relation == "same"]
        return Maps(
            column_map={pair.source_column: pair.column for pair in pairs if not pair.by_name},
            label_map=self.labels.label_map if self.labels and (stand_ins or not self.labels.uncertain) else {},
            value_map={pair.source_column: pair.value_map for pair in pairs if pair.value_map},
            unit_map={pair.source_column: pair.units for pair in pairs if pair.units},
        )


class SourceMatch(Proposals):
    """The correspondence between one source and the target, or between one domain and the others."""

    source: str
    shared_columns: dict[str, str] = Field(description="Paired by name or by a map: from the target's to the source's.")
    unpaired_columns: list[str] = Field(description="The source's columns that are in no pair.")
    lacking_columns: list[str] = Field(description="The target's columns that are in no pair.")

    @classmethod
    def from_columns(
        cls,
        source: str,
        columns: Sequence[Column],
        source_columns: Sequence[Column],
        column_indices: Ints,
        pairs: Sequence[ColumnPair],
        labels: LabelPairs | None = None,
    ) -> Self:
        """Build a match. `column_indices[j]` is the index in `source_columns` paired by name with column j, or -1."""
        by_name = zip(columns, column_indices.tolist(), strict=False)
        shared = {column.name: source_columns[index].name for column, index in by_name if index >= 0}
        paired_names = {*shared, *(pair.column for pair in pairs)}
        paired_source_names = {*shared.values(), *(pair.source_column for pair in pairs)}
        return cls(
            source=source,
            shared_columns=shared,
            pairs=sorted(pairs, key=lambda pair: pair.relation != "same"),
            labels=labels,
            unpaired_columns=[column.name for column in source_columns if column.name not in paired_source_names],
            lacking_columns=[column.name for column in columns if column.name not in paired_names],
        )


def build_match_warnings(matches: Sequence[SourceMatch]) -> list[ReportWarning]:
    """Build a warning for each source with mismatched labels, and one for each kind of column mismatch.

    A mismatch that is itself uncertain stays a proposal and gives no warning, since clean data often has one.
    """
    return [*_build_label_warnings(matches), *_build_column_warnings(matches)]


def build_mislabeled_warning(domain_names: Sequence[str]) -> ReportWarning:
    """Build the warning for the domains that `find_mislabeled_domains` excluded from training."""
    message = (
        f"The classes of {quote_values(domain_names)} agree far better with the other domains' after a "
        "permutation of the labels, so those rows were excluded. Correct their labels with `label_map`."
    )
    return ReportWarning(code="swapped_labels", message=message, sources=list(domain_names))


def _build_label_warnings(matches: Sequence[SourceMatch]) -> Iterator[ReportWarning]:
    for match in matches:
        if (labels := match.labels) and labels.uncertain != "mismatch":
            defect = "swapped" if labels.label_map.keys() & set(labels.label_map.values()) else "renamed"
            yield ReportWarning(
                code=f"{defect}_labels",
                message=f"The labels of {match.source!r} seem {defect}: it has {_format_map(labels.label_map)}. "
                f"{labels.evidence}{' The model was trained with the map.' * labels.used} "
                "Check this, and give the source a `label_map`.",
                sources=[match.source],
            )


def _build_column_warnings(matches: Sequence[SourceMatch]) -> Iterator[ReportWarning]:
    pairs_by_code: dict[str, list[tuple[str, ColumnPair]]] = {}
    for match in matches:
        for pair in match.pairs:
            if code := _get_warning_code(pair):
                pairs_by_code.setdefault(code, []).append((match.source, pair))
    for code, pairs in pairs_by_code.items():
        finding, option = COLUMN_WARNINGS[code]
        items = [f"{quote_values([pair.source_column])} of {source!r} ({_format_pair(pair)})" for source, pair in pairs]
        used = [pair.used for _, pair in pairs]
        usage = f" The model was trained with {'these' if all(used) else 'some of these'} maps." * any(used)
        yield ReportWarning(
            code=code,
            message=f"{finding}: {_join_items(items)}.{usage} Check this, and give the source a `{option}`.",
            columns=list(dict.fromkeys(pair.column for _, pair in pairs)),
            sources=list(dict.fromkeys(source for source, _ in pairs)),
        )


def _get_warning_code(pair: ColumnPair) -> str | None:
    if pair.relation != "same" and pair.uncertain != "mapping":
        return None
    return "other_codes" if pair.value_map else "other_units" if pair.units else "renamed_columns"


def _format_pair(pair: ColumnPair) -> str:
    prefix = "uncertain: " if pair.uncertain else ""
    if pair.value_map:
        return prefix + _format_map(pair.value_map)
    if pair.units:
        offset = f", plus {pair.units.offset:.4g}" if pair.units.offset else ""
        return f"{prefix}times {pair.units.scale:.4g}{offset}"
    return f"for {quote_values([pair.column])}"


def _format_map(mapping: Mapping[str, str]) -> str:
    return _join_items([f"{quote_values([source])} for {quote_values([target])}" for source, target in mapping.items()])


def _join_items(items: Sequence[str]) -> str:
    omitted_count = len(items) - MAX_LISTED_ITEMS
    return ", ".join(items[:MAX_LISTED_ITEMS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
