"""Repairs the sources of a transfer problem on strong evidence, and reports the findings.

`repair_sources` reads no target label. Whatever needs target labels is a method that takes a fold's training rows, so
that no held-out label can influence a repair.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from core.matching.columns import Assignment, ColumnMatcher
from core.matching.evidence import Finding, PairEvaluator
from core.matching.labels import (
    MAX_DISCRIMINANT_FEATURES,
    MAX_FEATURES,
    MIN_TABLE_COUNT,
    LabeledFeatures,
    LabelMatcher,
    Relabeling,
    find_mislabeled_tables,
    is_predictable,
)
from core.matching.sample import MAX_ROWS, OUTCOME_BIN_COUNT, Sample, bin_outcome, compute_common_features
from core.matching.schemas import ColumnPair, LabelPairs, SourceMatch
from core.matching.units import ScaleStatistics, UnitDetector
from core.problem import Source, TransferProblem
from core.utils.arrays import Floats, Ints

MAX_SOURCES, MAX_PROXY_SOURCES = 50, 8  # the largest sources are matched, and the others stay as given


@dataclass(frozen=True, eq=False)
class MatchedSource:
    """A source after the repairs that need no target label. `pairs` describes those repairs, and uncertain ones."""

    source: Source
    matcher: ColumnMatcher
    site_index: int  # in the unit detector
    pairs: list[ColumnPair]


class SourceRepairs:
    """The sources of a problem, repaired without target labels, and the repairs that depend on those labels.

    Attributes:
        sources: One for each of the problem's, with its names, units and codes repaired.
    """

    def __init__(self, problem: TransferProblem, seed: int, apply: bool) -> None:
        self._problem, self._seed, self._apply = problem, seed, apply
        self._matched: dict[int, MatchedSource] = {}
        self._relabeled: dict[tuple[int, bytes], Source] = {}
        self._proven_class_maps: dict[int, Ints] | None = None
        if problem.sources and problem.columns:
            self._match_columns()
        self.sources = tuple(
            self._matched[index].source if apply and index in self._matched else source
            for index, source in enumerate(problem.sources)
        )

    @property
    def mislabeled(self) -> list[int]:
        """The indices of the sources whose labels are a permutation of the other sources'."""
        return list(self._consensus_relabelings) if self._apply else []

    @property
    def has_proxies(self) -> bool:
        """Whether `add_proxy_columns` can pair any further column."""
        return self._apply and bool(self._proxy_indices)

    def relabel_sources(self, train_rows: Ints | None = None) -> tuple[Source, ...]:
        """Return `sources`, with the label permutations that the target's labels at `train_rows` prove.

        None means all rows. An unchanged source is returned as the same object, and so are equal permutations of one.
        """
        return self._apply_class_maps(self._find_class_maps(train_rows))

    def relabel_proven_sources(self, fold_train_rows: Sequence[Ints]) -> tuple[Source, ...]:
        """Return `sources`, with the permutations that all labels prove, and that each fold's labels prove alone.

        This suits a model that is fitted once for all folds. Without folds nothing is relabeled. Afterwards
        `add_proxy_columns` and `describe` use this decision.
        """
        class_maps = self._find_class_maps(None) if len(fold_train_rows) else {}
        for rows in fold_train_rows:
            fold_maps = self._find_class_maps(rows) if class_maps else {}
            class_maps = {
                key: value for key, value in fold_maps.items() if np.array_equal(value, class_maps.get(key, ()))
            }
        self._proven_class_maps = class_maps
        return self._apply_class_maps(class_maps)

    def add_proxy_columns(self, train_rows: Ints | None = None) -> tuple[Source, ...]:
        """Return `relabel_sources(train_rows)`, with unpaired columns assigned by value to those of the target.

        A source that gains columns is returned in the target's columns, units and codes.
        """
        problem, sources = self._problem, list(self._apply_class_maps(self._get_class_maps(train_rows)))
        for index in self._proxy_indices if self._apply else ():
            source = sources[index]
            assignments = self._assign_proxies(index, source.y, train_rows)
            columns = [assignment.column for assignment in assignments]
            X = _select_columns(source.X, source.column_indices)
            X[:, columns] = self._matched[index].matcher.convert_columns(source.X, assignments)
            column_indices = np.where(source.column_indices >= 0, np.arange(X.shape[1]), -1)
            column_indices[columns] = columns
            sources[index] = replace(
                source,
                X=X,
                categorical=problem.target.categorical,
                column_indices=column_indices,
                columns=problem.columns,
                mapped_columns=frozenset(),
            )
        return tuple(sources)

    def describe(self, proxies_used: bool = False, *, list_all: bool = False) -> list[SourceMatch]:
        """Describe each source, given all target labels. Unused proxies are listed only with `list_all`."""
        relabelings, class_maps, matches = self._find_relabelings(None), self._get_class_maps(None), []
        for index, source in enumerate(self._problem.sources):
            relabeling = relabelings.get(index)
            if not relabeling or relabeling.uncertain:
                relabeling = self._consensus_relabelings.get(index, relabeling)
            pairs = list(self._matched[index].pairs) if index in self._matched else []
            if index in (self._matched if list_all else self._proxy_indices):
                y = relabeling.class_map[source.y] if relabeling and not relabeling.uncertain else source.y
                pairs += [
                    pair.model_copy(update={"used": proxies_used})
                    for pair in self._describe_proxies(index, y)
                    if list_all or proxies_used or pair.by_name or pair.relation == "same" or pair.uncertain
                ]
            labels = self._describe_relabeling(source, relabeling, index in class_maps) if relabeling else None
            matches.append(
                SourceMatch.from_columns(
                    source.name, self._problem.columns, source.columns, source.column_indices, pairs, labels
                )
            )
        return matches

    def _match_columns(self) -> None:
        sources, columns = self._problem.sources, self._problem.columns
        indices = np.argsort([-len(source.y) for source in sources], kind="stable")[:MAX_SOURCES].tolist()
        matchers = {index: self._create_matcher(sources[index]) for index in indices}
        sites = [ScaleStatistics.from_values(self._target.X)] + [
            ScaleStatistics.from_values(matcher.source.X).take_columns(matcher.column_indices)
            for matcher in matchers.values()
        ]
        is_numeric = np.array([column.kind == "numeric" for column in columns])
        self._unit_detector = UnitDetector(sites, np.zeros(len(columns), int), is_numeric)
        for site_index, (index, matcher) in enumerate(matchers.items(), 1):
            source = sources[index]
            evaluator = PairEvaluator(matcher, matcher.assign_columns(), self._unit_detector, site_index)
            findings = evaluator.find_unit_mismatches(source.mapped_columns)
            findings += [finding for finding in evaluator.evaluate_assignments() if finding.pair.relation == "same"]
            # A column that certainly has another unit is more useful with an estimated conversion than with none.
            repairs = [finding for finding in findings if finding.pair.uncertain != "mismatch"]
            if repairs:
                source = _apply_repairs(source, matcher, repairs)
                matcher = self._create_matcher(source)
            pairs = [
                pair.model_copy(update={"used": self._apply and pair.uncertain != "mismatch"}) for _, pair in findings
            ]
            self._matched[index] = MatchedSource(source, matcher, site_index, pairs)

    def _create_matcher(self, source: Source) -> ColumnMatcher:
        sample = Sample.from_table(source.X, source.columns, self._seed)
        return ColumnMatcher(self._target, sample, source.column_indices, source.mapped_columns, source.type_conflicts)

    @cached_property
    def _target(self) -> Sample:
        """The target's sample: the labeled rows first, then unlabeled ones."""
        problem = self._problem
        X, unlabeled = problem.target.X, problem.unlabeled
        if unlabeled is not None and len(X) < MAX_ROWS:
            X = np.vstack([X, unlabeled[np.random.default_rng(self._seed).permutation(len(unlabeled))[:MAX_ROWS]]])
        return Sample.from_table(X, problem.columns, self._seed, priority_count=len(problem.target.y))

    @cached_property
    def _proxy_indices(self) -> list[int]:
        """The sources that get proxies. One that cannot predict its own labels would contribute only noise."""
        indices = (
            index
            for index, matched in self._matched.items()
            if matched.matcher.has_candidates and is_predictable(self._compute_own_features(matched))
        )
        return list(islice(indices, MAX_PROXY_SOURCES))

    def _compute_own_features(self, matched: MatchedSource) -> LabeledFeatures:
        sample = matched.matcher.source
        (Z,) = compute_common_features([sample], sample.categorical, MAX_DISCRIMINANT_FEATURES)
        y = self._to_classes(matched.source.y[sample.row_indices])
        return LabeledFeatures(Z, y, len(self._problem.classes) or OUTCOME_BIN_COUNT)

    def _assign_proxies(self, index: int, source_y: np.ndarray, train_rows: Ints | None) -> list[Assignment]:
        matcher = self._matched[index].matcher
        source_classes = self._to_classes(source_y[matcher.source.row_indices])
        return matcher.assign_columns(self._get_target_classes(train_rows), source_classes)

    def _describe_proxies(self, index: int, source_y: np.ndarray) -> list[ColumnPair]:
        matched, assignments = self._matched[index], self._assign_proxies(index, source_y, None)
        evaluator = PairEvaluator(matched.matcher, assignments, self._unit_detector, matched.site_index)
        return [pair for _, pair in evaluator.evaluate_assignments()]

    def _get_target_classes(self, train_rows: Ints | None) -> Ints:
        """Return the classes of the target's sample, with -1 for each row that is not among `train_rows`."""
        y, rows = self._problem.target.y, self._target.row_indices
        is_known = rows < len(y) if train_rows is None else np.isin(rows, train_rows)
        classes = np.full(len(rows), -1)
        classes[is_known] = self._to_classes(y[rows[is_known]])
        return classes

    def _to_classes(self, y: np.ndarray) -> Ints:
        return y if self._problem.classes else bin_outcome(y)

    @cached_property
    def _label_indices(self) -> list[int]:
        """The sources whose labels can be compared: those that share a column with the target, in classification."""
        indices = [index for index, matched in self._matched.items() if len(matched.matcher.anchors)]
        return indices if self._problem.classes else []

    def _compute_label_features(self, max_features: int) -> tuple[Floats, list[LabeledFeatures]]:
        """Compute the features of the target's sample and of each source of `_label_indices`."""
        problem = self._problem
        sources = [self._matched[index] for index in self._label_indices]
        is_anchor = np.zeros((len(sources), len(problem.columns)), bool)
        for mask, matched in zip(is_anchor, sources, strict=True):
            mask[matched.matcher.anchors] = True
        columns = np.flatnonzero(is_anchor.any(axis=0))
        columns = columns[:: -(-len(columns) // max_features)]
        samples = [Sample(self._target.X[:, columns], (), self._target.row_indices)]
        for mask, matched in zip(is_anchor, sources, strict=True):
            sample, column_indices = matched.matcher.source, np.where(mask, matched.source.column_indices, -1)
            samples.append(Sample(_select_columns(sample.X, column_indices[columns]), (), sample.row_indices))
        target_Z, *features = compute_common_features(samples, problem.target.categorical[columns], max_features)
        return target_Z, [
            LabeledFeatures(Z, matched.source.y[sample.row_indices], len(problem.classes))
            for Z, matched, sample in zip(features, sources, samples[1:], strict=True)
        ]

    @cached_property
    def _label_matcher(self) -> LabelMatcher:
        return LabelMatcher(*self._compute_label_features(MAX_DISCRIMINANT_FEATURES))

    @cached_property
    def _consensus_relabelings(self) -> dict[int, Relabeling]:
        if len(self._label_indices) < MIN_TABLE_COUNT:
            return {}
        return self._key_by_source(find_mislabeled_tables(self._compute_label_features(MAX_FEATURES)[1]))

    def _find_relabelings(self, train_rows: Ints | None) -> dict[int, Relabeling]:
        """Test the sources' labels. A group of related rows counts once for each class, and so do duplicate rows."""
        if not self._label_indices:
            return {}
        target, classes = self._problem.target, self._get_target_classes(train_rows)
        rows = np.flatnonzero(classes >= 0)
        units = self._target.X[rows] if target.groups is None else target.groups[self._target.row_indices[rows]]
        keys = pd.util.hash_pandas_object(pd.DataFrame(np.column_stack([units, classes[rows]])), index=False)
        classes[rows[keys.duplicated().to_numpy()]] = -1
        return self._key_by_source(self._label_matcher.find_relabelings(classes))

    def _find_class_maps(self, train_rows: Ints | None) -> dict[int, Ints]:
        relabelings = self._find_relabelings(train_rows) if self._apply else {}
        return {index: relabeling.class_map for index, relabeling in relabelings.items() if not relabeling.uncertain}

    def _get_class_maps(self, train_rows: Ints | None) -> dict[int, Ints]:
        return self._find_class_maps(train_rows) if self._proven_class_maps is None else self._proven_class_maps

    def _apply_class_maps(self, class_maps: dict[int, Ints]) -> tuple[Source, ...]:
        sources = list(self.sources)
        for index, class_map in class_maps.items():
            relabeled = replace(sources[index], y=class_map[sources[index].y])
            sources[index] = self._relabeled.setdefault((index, class_map.tobytes()), relabeled)
        return tuple(sources)

    def _key_by_source(self, relabelings: dict[int, Relabeling]) -> dict[int, Relabeling]:
        """Convert keys from positions in `_label_indices` to source indices, omitting sources with `keep_labels`."""
        items = ((self._label_indices[position], relabeling) for position, relabeling in relabelings.items())
        return {index: relabeling for index, relabeling in items if not self._problem.sources[index].keep_labels}

    def _describe_relabeling(self, source: Source, relabeling: Relabeling, used: bool) -> LabelPairs:
        classes, class_map = self._problem.classes, relabeling.class_map
        return LabelPairs(
            label_map={
                classes[code]: classes[class_map[code]] for code in np.unique(source.y) if class_map[code] != code
            },
            evidence=relabeling.evidence,
            uncertain=relabeling.uncertain,
            used=used,
        )


def repair_sources(problem: TransferProblem, seed: int, apply: bool) -> SourceRepairs:
    """Match the sources with the target. Without `apply`, mismatches are reported and every source stays as given."""
    return SourceRepairs(problem, seed, apply)


def _select_columns(X: Floats, column_indices: Ints) -> Floats:
    """Return `X[:, column_indices]`, with NaN where the index is -1."""
    return np.where(column_indices >= 0, X[:, column_indices], np.nan)


def _apply_repairs(source: Source, matcher: ColumnMatcher, repairs: Sequence[Finding]) -> Source:
    changes_values = any(assignment.code_map or pair.units for assignment, pair in repairs)
    X = source.X.copy() if changes_values else source.X
    column_indices, columns = source.column_indices.copy(), list(source.columns)
    for assignment, pair in repairs:
        index = column_indices[assignment.column] = assignment.source_column
        columns[index] = matcher.target.columns[assignment.column].model_copy(update={"name": columns[index].name})
        if assignment.code_map:
            X[:, index] = matcher.convert_columns(source.X, [assignment])[:, 0]
        elif pair.units:
            X[:, index] = X[:, index] * pair.units.scale + pair.units.offset
    return replace(
        source,
        X=X,
        categorical=np.array([column.kind == "categorical" for column in columns]),
        column_indices=column_indices,
        columns=tuple(columns),
        mapped_columns=source.mapped_columns | {assignment.source_column for assignment, _ in repairs},
    )
