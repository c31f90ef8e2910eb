"""Classifies each column assignment as the same measurement, a proxy or uncertain, and states the evidence."""

from collections.abc import Collection, Sequence
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from core.columns import to_loose_key
from core.matching.columns import MAX_FEATURES, Assignment, ColumnMatcher
from core.matching.costs import MAX_LANDMARKS, compute_moment_distance
from core.matching.names import compute_category_similarity
from core.matching.sample import compute_correlations, compute_features, compute_paired_features
from core.matching.schemas import ColumnPair, ProposedUnits, Uncertainty
from core.matching.units import ScaleStatistics, UnitDetector, UnitMatch, have_similar_magnitudes, match_moments
from core.utils.arrays import Floats

SIMILAR_NAMES, NEAR_EQUAL_NAMES = 0.6, 0.85
MIN_MARGIN = 2.0  # log odds against the best of all alternative columns, or of all swaps of two codes
MAX_KS_DISTANCE = 0.12  # between distributions of one measurement, beyond sampling noise
# Conditions for the same measurement without similar names.
MIN_DISTINCT_COUNT = 8
MIN_ALTERNATIVE_DISTANCE = 1.0
MAX_CORRELATION_DIFFERENCE = 0.08
MIN_SHARED_CATEGORIES, MIN_SHARED_FRACTION = 3, 0.9
UNCERTAINTY_NOTES = {
    None: "",
    "mismatch": " This is uncertain: the sites may simply differ.",
    "mapping": " The map is uncertain: another may fit as well.",
}


class Finding(NamedTuple):
    """An assignment, and its description for users."""

    assignment: Assignment
    pair: ColumnPair


class Verdict(NamedTuple):
    """The classification of one assignment."""

    is_same: bool
    reason: str
    uncertain: Uncertainty = None


class PairEvaluator:
    """Evaluates the `assignments` of one source, which is site `site_index` of `unit_detector`."""

    def __init__(
        self, matcher: ColumnMatcher, assignments: Sequence[Assignment], unit_detector: UnitDetector, site_index: int
    ) -> None:
        self._matcher, self._assignments = matcher, assignments
        self._target, self._source = matcher.target, matcher.source
        self._unit_detector, self._site_index = unit_detector, site_index

    def evaluate_assignments(self) -> list[Finding]:
        return list(map(self._evaluate_assignment, self._assignments))

    def find_unit_mismatches(self, mapped_columns: Collection[int]) -> list[Finding]:
        """Find the columns paired by name that seem to be in another unit, except the source's `mapped_columns`."""
        matcher, findings = self._matcher, []
        for column, units in self._unit_detector.detect_units(self._site_index).items():
            if column in matcher.anchors and matcher.column_indices[column] not in mapped_columns:
                assignment = Assignment(column, int(matcher.column_indices[column]), None, 1.0, np.inf)
                findings.append(self._build_finding(assignment, self._evaluate_units(assignment, units), 1.0, units))
        return findings

    def _evaluate_assignment(self, assignment: Assignment) -> Finding:
        similarity = assignment.name_similarity if assignment.margin >= MIN_MARGIN else 0.0
        similarity = 1.0 if self._has_same_name(assignment) else similarity
        if assignment.code_map is not None:
            value_map = self._build_value_map(assignment)
            verdict = self._evaluate_codes(assignment, similarity, value_map)
            return self._build_finding(assignment, verdict, similarity, value_map=value_map)
        if similarity >= SIMILAR_NAMES and (units := self._units.get(assignment.column)):
            verdict = self._evaluate_units(assignment, units)
            return self._build_finding(assignment, verdict, similarity, units)
        return self._build_finding(assignment, self._evaluate_numbers(assignment, similarity), similarity)

    def _build_finding(
        self,
        assignment: Assignment,
        verdict: Verdict,
        similarity: float,
        units: UnitMatch | None = None,
        value_map: dict[str, str] | None = None,
    ) -> Finding:
        by_name = self._has_same_name(assignment)
        names = "The names match. " if by_name else "The names are similar. " if similarity >= SIMILAR_NAMES else ""
        scale, offset = (float(f"{number:.6g}") for number in (units.conversion if units else (1, 0)))
        pair = ColumnPair(
            column=self._target.columns[assignment.column].name,
            source_column=self._source.columns[assignment.source_column].name,
            relation="same" if verdict.is_same else "stand_in",
            by_name=by_name,
            evidence=names + verdict.reason + UNCERTAINTY_NOTES[verdict.uncertain],
            uncertain=verdict.uncertain,
            units=ProposedUnits(scale=scale, offset=offset) if units else None,
            value_map=value_map or None,
        )
        return Finding(assignment, pair)

    def _has_same_name(self, assignment: Assignment) -> bool:
        return bool(self._matcher.same_name_indices[assignment.column] == assignment.source_column)

    def _evaluate_units(self, assignment: Assignment, units: UnitMatch) -> Verdict:
        scale, offset = units.conversion
        formula = f"multiplied by {scale:.4g}" + (f" and shifted by {offset:.4g}" if offset else "")
        origin = f", as between {units.unit_names}" if units.unit_names else ", a fitted conversion"
        reason = f"The values agree once {formula}{origin}: {self._format_medians(assignment)}."
        return Verdict(not units.uncertain, reason, units.uncertain)

    def _evaluate_numbers(self, assignment: Assignment, similarity: float) -> Verdict:
        values, source_values = self._matcher.get_values(assignment)
        medians = self._format_medians(assignment)
        if not have_similar_magnitudes(values, source_values):
            if similarity >= SIMILAR_NAMES:
                return Verdict(False, f"The magnitudes differ, perhaps by a unit: {medians}.", "mismatch")
        elif similarity >= SIMILAR_NAMES:
            if _distributions_agree(values, source_values):
                return Verdict(True, f"The values agree: {medians}.")
            scale, offset = match_moments(values, source_values)
            if similarity >= NEAR_EQUAL_NAMES and _distributions_agree(values, source_values * scale + offset):
                return Verdict(True, f"The distributions have the same shape and magnitude: {medians}.")
        elif assignment.margin >= MIN_MARGIN and self._is_unambiguous(assignment):
            return Verdict(True, f"The values and correlations agree, and no other column is close: {medians}.")
        return Verdict(False, f"It is the closest in distribution, class means and correlations: {medians}.")

    def _evaluate_codes(self, assignment: Assignment, similarity: float, value_map: dict[str, str]) -> Verdict:
        levels = self._target.get_levels_by_text(assignment.column)
        source_levels = self._source.get_levels_by_text(assignment.source_column)
        shared = levels.keys() & source_levels.keys()
        is_comparable = not value_map or len(shared) >= MIN_SHARED_CATEGORIES
        if is_comparable and sum(levels[text][1] for text in shared) >= MIN_SHARED_FRACTION:
            is_distinctive = len(shared) >= MIN_SHARED_CATEGORIES and self._has_unique_categories(assignment, shared)
            is_same = similarity >= SIMILAR_NAMES or is_distinctive
            return Verdict(is_same, f"They have {len(shared)} categories in common.")
        reason = "The codes were paired by text, frequency, class means and correlations."
        if similarity < NEAR_EQUAL_NAMES or not value_map:
            return Verdict(False, reason)
        if any(_are_unrelated_words(*texts) for texts in value_map.items()):
            return Verdict(False, reason, "mismatch")
        is_identified = assignment.code_margin >= MIN_MARGIN and len(levels) == len(source_levels)
        return Verdict(is_identified, reason, None if is_identified else "mapping")

    def _build_value_map(self, assignment: Assignment) -> dict[str, str]:
        column, source_column = self._target.columns[assignment.column], self._source.columns[assignment.source_column]
        texts = {
            source_column.format_value(key): column.format_value(code)
            for key, code in (assignment.code_map or {}).items()
        }
        return {key: text for key, text in texts.items() if to_loose_key(key) != to_loose_key(text)}

    def _format_medians(self, assignment: Assignment) -> str:
        columns = self._target.columns[assignment.column], self._source.columns[assignment.source_column]
        medians = [values[len(values) // 2] for values in self._matcher.get_values(assignment)]
        target_median, source_median = (
            column.format_value(float(f"{median:.4g}") if column.kind == "numeric" else median)
            for column, median in zip(columns, medians, strict=True)
        )
        return f"its median is {source_median}, against {target_median}"

    def _has_unique_categories(self, assignment: Assignment, shared: set[str]) -> bool:
        """Return whether no other column has these categories. The questions of a survey all have the same ones."""
        if any(text.isdigit() for text in shared):
            return False
        columns = assignment.column, assignment.source_column
        return all(
            2 * len(shared & texts) <= len(shared)
            for texts_by_column, column in zip(self._category_texts, columns, strict=True)
            for index, texts in texts_by_column.items()
            if index != column
        )

    def _is_unambiguous(self, assignment: Assignment) -> bool:
        """Return whether the values and correlations agree, and no other column of either table has similar moments."""
        target, source, column, source_column = self._target, self._source, assignment.column, assignment.source_column
        if min(target.distinct_counts[column], source.distinct_counts[source_column]) < MIN_DISTINCT_COUNT:
            return False
        distances, columns, source_columns = self._moment_distances
        alternatives = distances[columns == column], distances[:, source_columns == source_column]
        if any((side < MIN_ALTERNATIVE_DISTANCE).sum() != 1 for side in alternatives):
            return False
        if not _distributions_agree(*self._matcher.get_values(assignment)):
            return False
        correlations, source_correlations = (
            compute_correlations(compute_features(sample, np.array([index]), np.array([np.nan])), features)
            for sample, index, features in zip((target, source), (column, source_column), self._features, strict=True)
        )
        noise = np.sqrt(1 / target.nonmissing_counts[column] + 1 / source.nonmissing_counts[source_column])
        difference = np.sqrt(np.square(correlations - source_correlations).mean())
        return bool(correlations.size > 2 and difference <= MAX_CORRELATION_DIFFERENCE + noise)

    @cached_property
    def _units(self) -> dict[int, UnitMatch]:
        """The conversions of the source's columns, as assigned or paired by name."""
        column_indices = self._matcher.column_indices.copy()
        for assignment in self._assignments:
            has_similar_name = assignment.name_similarity >= SIMILAR_NAMES or self._has_same_name(assignment)
            column_indices[assignment.column] = assignment.source_column if has_similar_name else -1
        statistics = ScaleStatistics.from_values(self._source.X).take_columns(column_indices)
        return self._unit_detector.detect_units(self._site_index, statistics)

    @cached_property
    def _moment_distances(self) -> tuple[np.ndarray, ...]:
        """The distances between the assigned and the first `MAX_FEATURES` numeric columns, and those columns."""
        assigned = np.array([(item.column, item.source_column) for item in self._assignments]).T
        columns, source_columns = (
            np.union1d(indices, np.flatnonzero(~sample.categorical & (sample.distinct_counts > 1))[:MAX_FEATURES])
            for sample, indices in zip((self._target, self._source), assigned, strict=True)
        )
        return compute_moment_distance(self._target, columns, self._source, source_columns), columns, source_columns

    @cached_property
    def _features(self) -> tuple[Floats, Floats]:
        anchors = self._matcher.anchors
        columns = np.r_[anchors, [item.column for item in self._assignments]]
        source_columns = np.r_[
            self._matcher.column_indices[anchors], [item.source_column for item in self._assignments]
        ]
        return compute_paired_features(self._target, self._source, columns, source_columns, MAX_LANDMARKS)

    @cached_property
    def _category_texts(self) -> list[dict[int, set[str]]]:
        return [
            {index: set(sample.get_levels_by_text(index)) for index in np.flatnonzero(sample.categorical).tolist()}
            for sample in (self._target, self._source)
        ]


def _are_unrelated_words(source_text: str, text: str) -> bool:
    """Return whether both are words with no similarity, such as two cities. Those may be different categories."""
    are_words = all(sum(map(str.isalpha, word)) > 1 for word in (source_text, text))
    return are_words and not compute_category_similarity([text], [source_text]).any()


def _distributions_agree(left: Floats, right: Floats) -> bool:
    """Return whether the Kolmogorov-Smirnov distance between two sorted samples is small."""
    values = np.concatenate([left, right])
    distance = np.abs(left.searchsorted(values, "right") / len(left) - right.searchsorted(values, "right") / len(right))
    return bool(distance.max() <= MAX_KS_DISTANCE + sqrt(1 / len(left) + 1 / len(right)))
