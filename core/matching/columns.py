"""Pairs the columns and category codes that names left unpaired, by their values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from core.columns import Column, Vocabulary
from core.matching import costs
from core.matching.names import compute_category_similarity, compute_name_similarity
from core.matching.sample import (
    MAX_LEVELS,
    MAX_SHARED_CODE_FRACTION,
    Features,
    Sample,
    compute_class_means,
    compute_paired_features,
)
from core.matching.units import match_moments
from core.utils.arrays import Bools, Floats, Ints

MAX_FEATURES = 1200  # of each table
MIN_NONMISSING_COUNT = 5
FORBIDDEN_COST = 1e4
NAME_BONUS, SAME_NAME_BONUS, CATEGORY_BONUS = 10.0, 100.0, 6.0
MIN_ROWS_PER_LEVEL = 4
NUMERIC_CODES = np.arange(-1, 10)


@dataclass(frozen=True)
class Assignment:
    """A source column assigned to a target column.

    `code_map` maps the source's levels to the target's, if either column is categorical. `margin` is the log odds of
    this assignment against the next best for either column, and `code_margin` that of `code_map` against any swap.
    """

    column: int
    source_column: int
    code_map: Mapping[float, float] | None
    name_similarity: float
    margin: float
    code_margin: float = np.inf


class ColumnMatcher:
    """Matches one source with the target. It caches all work that reads no label, so each fold's call is cheap.

    `column_indices`, `mapped_columns` and `type_conflicts` are as in `Source`. The `anchors` are the target's columns
    that are paired by name and need no recoding.
    """

    def __init__(
        self,
        target: Sample,
        source: Sample,
        column_indices: Ints,
        mapped_columns: Collection[int],
        type_conflicts: Mapping[str, str],
    ) -> None:
        paired = np.flatnonzero(column_indices >= 0)
        minimum_differs = target.sorted_values[0, paired] != source.sorted_values[0, column_indices[paired]]
        may_be_recoded = target.discrete[paired] & (target.categorical[paired] | minimum_differs)
        candidates = paired[may_be_recoded & ~np.isin(column_indices[paired], list(mapped_columns))]
        recoded = [column for column in candidates if _codes_differ(target, column, source, column_indices[column])]
        self.target, self.source = target.with_categorical(recoded), source.with_categorical(column_indices[recoded])
        self.column_indices, self.anchors = column_indices, np.setdiff1d(paired, recoded)
        self.same_name_indices = column_indices.copy()
        source_indices = {column.name: index for index, column in enumerate(source.columns)}
        for index, column in enumerate(target.columns):
            if column.name in type_conflicts:
                self.same_name_indices[index] = source_indices.get(type_conflicts[column.name], column_indices[index])
        self._unpaired = _find_unpaired(target, self.anchors), _find_unpaired(source, column_indices[self.anchors])

    @property
    def has_candidates(self) -> bool:
        return all(mask.any() for mask in self._unpaired) and bool((self._base_cost < FORBIDDEN_COST / 2).any())

    def assign_columns(self, y: Ints | None = None, source_y: Ints | None = None) -> list[Assignment]:
        """Pair columns one to one. Labels are class indices of the samples' rows, with -1 for a label not to read."""
        if not self.has_candidates:
            return []
        features, source_features = self._features
        cost = self._base_cost
        if y is not None and source_y is not None:
            class_count = max(y.max(), source_y.max()) + 1
            cost = cost + costs.compute_profile_cost(
                *compute_class_means(features.Z[y >= 0], y[y >= 0], class_count),
                *compute_class_means(source_features.Z, source_y, class_count),
            )
        cost = self._graphs.add_correlation_cost(cost)
        column_cost = self._aggregate_by_column(cost)
        rows, columns = linear_sum_assignment(column_cost)
        is_allowed = column_cost[rows, columns] < FORBIDDEN_COST / 2
        rows, columns = rows[is_allowed], columns[is_allowed]
        margins = _compute_margins(column_cost, rows, columns)
        return [self._build_assignment(*cell, cost) for cell in zip(rows, columns, margins, strict=True)]

    def convert_columns(self, X: Floats, assignments: Sequence[Assignment]) -> Floats:
        """Convert the assigned columns of the source's rows `X` to the target's codes, or to its moments."""
        converted = X[:, [assignment.source_column for assignment in assignments]]
        for values, assignment in zip(converted.T, assignments, strict=True):
            if code_map := assignment.code_map or self._map_ordinal_levels(assignment):
                source_codes, target_codes = np.array(sorted(code_map.items())).T
                indices = source_codes.searchsorted(values).clip(max=len(source_codes) - 1)
                values[:] = np.where(source_codes[indices] == values, target_codes[indices], np.nan)
            else:
                scale, offset = match_moments(*self.get_values(assignment))
                values[:] = values * scale + offset
        return converted

    def get_values(self, assignment: Assignment) -> tuple[Floats, Floats]:
        """Return the sorted values of the target's column and of the source's."""
        return self.target.get_values(assignment.column), self.source.get_values(assignment.source_column)

    def _map_ordinal_levels(self, assignment: Assignment) -> dict[float, float]:
        """Map two discrete numeric columns with equally many levels in ascending order, whatever the frequencies."""
        if not (self.target.discrete[assignment.column] and self.source.discrete[assignment.source_column]):
            return {}
        levels, source_levels = map(np.unique, self.get_values(assignment))
        return dict(zip(source_levels, levels, strict=True)) if len(levels) == len(source_levels) else {}

    def _build_assignment(self, cost_row: int, cost_column: int, margin: float, cost: Floats) -> Assignment:
        features, source_features = self._features
        column, source_column = int(self._columns[0][cost_row]), int(self._columns[1][cost_column])
        similarity = float(self._name_similarity[cost_row, cost_column])
        if not (self.target.categorical[column] or self.source.categorical[source_column]):
            return Assignment(column, source_column, None, similarity, margin)
        indices, source_indices = (
            np.flatnonzero((side.columns == index) & ~np.isnan(side.levels))
            for side, index in ((features, column), (source_features, source_column))
        )
        block = cost[np.ix_(indices, source_indices)]
        rows, columns = linear_sum_assignment(block)
        source_levels, levels = source_features.levels[source_indices[columns]], features.levels[indices[rows]]
        code_map = _map_equal_categories(self.target.columns[column], self.source.columns[source_column])
        code_map |= zip(source_levels.tolist(), levels.tolist(), strict=True)
        code_margin = _compute_swap_margin(block[np.ix_(rows, columns)])
        return Assignment(column, source_column, code_map, similarity, margin, code_margin)

    @cached_property
    def _features(self) -> tuple[Features, Features]:
        unpaired, source_unpaired = self._unpaired
        return (
            _build_features(self.target, unpaired, bool(self.source.categorical[source_unpaired].any())),
            _build_features(self.source, source_unpaired, bool(self.target.categorical[unpaired].any())),
        )

    @cached_property
    def _columns(self) -> list[Ints]:
        return [np.unique(features.columns) for features in self._features]

    @cached_property
    def _name_similarity(self) -> Floats:
        sides = zip((self.target, self.source), self._columns, strict=True)
        names = ([sample.columns[index].name for index in columns] for sample, columns in sides)
        return compute_name_similarity(*names)

    @cached_property
    def _name_bonus(self) -> Floats:
        """The bonus for similar names. Two columns with the same name can be paired only with each other."""
        columns, source_columns = self._columns
        same_name_indices = self.same_name_indices[columns, None]
        is_same_name = same_name_indices == source_columns
        is_reserved = (same_name_indices >= 0) | np.isin(source_columns, self.same_name_indices)
        bonus = NAME_BONUS * self._name_similarity**2 + SAME_NAME_BONUS * is_same_name
        return np.where(is_reserved & ~is_same_name, -FORBIDDEN_COST, bonus)

    @cached_property
    def _base_cost(self) -> Floats:
        """The cost between features, from the evidence that depends on no label and on no other pair."""
        (features, source_features), target, source = self._features, self.target, self.source
        n, m = features.numeric_count, source_features.numeric_count
        cost = np.full((len(features.columns), len(source_features.columns)), FORBIDDEN_COST, np.float32)
        if n and m:
            arguments = target, features.columns[:n], source, source_features.columns[:m]
            cost[:n, :m] = costs.compute_shape_cost(*arguments) - costs.compute_same_units_bonus(*arguments)
        columns, source_columns = features.columns[n:], source_features.columns[m:]
        if len(columns) and len(source_columns):
            level_cost = costs.compute_frequency_cost(
                features.fractions[n:],
                target.nonmissing_counts[columns],
                source_features.fractions[m:],
                source.nonmissing_counts[source_columns],
            )
            level_ratios = target.distinct_counts[columns, None] / source.distinct_counts[source_columns]
            level_cost += 2 * np.abs(np.log(level_ratios))
            level_cost -= CATEGORY_BONUS * self._compute_level_similarity()
            has_categories = target.categorical[columns, None] | source.categorical[source_columns]
            cost[n:, m:] = np.where(has_categories, level_cost, FORBIDDEN_COST)
        indices = (np.unique(side.columns, return_inverse=True)[1] for side in self._features)
        return cost - self._name_bonus[np.ix_(*indices)].astype(np.float32)

    def _compute_level_similarity(self) -> Floats:
        (texts, indices), (source_texts, source_indices) = (
            np.unique(features.get_level_texts(sample), return_inverse=True)
            for sample, features in zip((self.target, self.source), self._features, strict=True)
        )
        return compute_category_similarity(texts.tolist(), source_texts.tolist())[np.ix_(indices, source_indices)]

    @cached_property
    def _graphs(self) -> costs.CorrelationGraphs:
        features, source_features = self._features
        anchors = compute_paired_features(
            self.target, self.source, self.anchors, self.column_indices[self.anchors], costs.MAX_LANDMARKS
        )
        return costs.CorrelationGraphs.from_features(features.Z, source_features.Z, *anchors)

    def _aggregate_by_column(self, cost: Floats) -> Floats:
        """Reduce feature costs to column costs. Discrete columns cost the mean of each target row's cheapest level."""
        (features, source_features), (columns, source_columns) = self._features, self._columns
        n, m = features.numeric_count, source_features.numeric_count
        column_cost = np.full((len(columns), len(source_columns)), FORBIDDEN_COST)
        block = np.ix_(
            columns.searchsorted(features.columns[:n]), source_columns.searchsorted(source_features.columns[:m])
        )
        column_cost[block] = cost[:n, :m]
        if n < len(features.columns) and m < len(source_features.columns):
            discrete, starts = np.unique(features.columns[n:], return_index=True)
            source_discrete, source_starts = np.unique(source_features.columns[m:], return_index=True)
            cheapest = np.minimum.reduceat(cost[n:, m:], source_starts, axis=1) * features.fractions[n:, None]
            means = np.add.reduceat(cheapest, starts) / np.add.reduceat(features.fractions[n:], starts)[:, None]
            block = np.ix_(columns.searchsorted(discrete), source_columns.searchsorted(source_discrete))
            column_cost[block] = np.minimum(column_cost[block], means)
        return np.minimum(column_cost, FORBIDDEN_COST)


def _codes_differ(target: Sample, column: int, source: Sample, source_column: int) -> bool:
    """Return whether two discrete columns have similar level counts, and each has many rows in unshared levels."""
    count, source_count = target.distinct_counts[column], source.distinct_counts[source_column]
    smaller, larger = sorted((count, source_count))
    if not (source.discrete[source_column] and smaller > 1 and larger <= MAX_LEVELS):
        return False
    values, source_values = target.get_values(column), source.get_values(source_column)
    if min(len(values) / count, len(source_values) / source_count) < MIN_ROWS_PER_LEVEL:
        return False
    if target.categorical[column] or source.categorical[source_column]:
        if larger > 2 * smaller:
            return False
    elif count != source_count or not np.isin(np.r_[values, source_values], NUMERIC_CODES).all():
        return False
    sides = target.get_levels_by_text(column), source.get_levels_by_text(source_column)
    shared = sides[0].keys() & sides[1].keys()
    return all(sum(levels[text][1] for text in shared) <= MAX_SHARED_CODE_FRACTION for levels in sides)


def _map_equal_categories(column: Column, source_column: Column) -> dict[float, float]:
    """Map the codes of `source_column` to those of `column`, for the categories with equal normalized text."""
    vocabulary = Vocabulary(column.categories)
    codes = enumerate(map(vocabulary.get_code, source_column.categories))
    return {float(source_code): float(code) for source_code, code in codes if code >= 0}


def _find_unpaired(sample: Sample, paired_columns: Ints) -> Bools:
    mask = (sample.nonmissing_counts >= MIN_NONMISSING_COUNT) & (sample.distinct_counts > 1)
    mask[paired_columns] = False
    return mask


def _build_features(sample: Sample, unpaired: Bools, other_has_categories: bool) -> Features:
    """Build at most `MAX_FEATURES`. Numbers count as codes only if the other table has unpaired categories."""
    numeric = unpaired & ~sample.categorical
    discrete = unpaired & (sample.discrete if other_has_categories else sample.categorical)
    within_limit = np.cumsum(numeric + discrete * np.minimum(sample.distinct_counts, MAX_LEVELS)) <= MAX_FEATURES
    return Features.from_sample(sample, np.flatnonzero(numeric & within_limit), np.flatnonzero(discrete & within_limit))


def _compute_margins(cost: Floats, rows: Ints, columns: Ints) -> list[float]:
    alternatives = cost.copy()
    alternatives[rows, columns] = FORBIDDEN_COST
    next_best = np.minimum(alternatives.min(axis=1)[rows], alternatives.min(axis=0)[columns])
    return (next_best - cost[rows, columns]).tolist()


def _compute_swap_margin(cost: Floats) -> float:
    """Compute the smallest increase in cost from swapping two pairs of the assignment on the diagonal."""
    increase = cost + cost.T - cost.diagonal() - cost.diagonal()[:, None]
    return float(increase[~np.eye(len(cost), dtype=bool)].min(initial=np.inf)) / 2
