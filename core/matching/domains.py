"""Repairs a domain whose columns have other names or codes than the other domains', and reports other units.

Columns are paired without labels. The domain's labels only decide whether an uncertain pair is used.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from core.columns import Column
from core.matching.sample import MAX_LEVELS, MAX_SHARED_CODE_FRACTION, Sample, compute_paired_features, get_sample_size
from core.matching.schemas import SourceMatch
from core.matching.units import ScaleStatistics, UnitDetector
from core.problem import DomainProblem
from core.utils.arrays import Bools, Floats, Ints
from core.utils.statistics import compute_group_means
from core.utils.threads import limit_blas_threads

if TYPE_CHECKING:
    from core.matching.columns import Assignment, ColumnMatcher

MIN_ROWS = 20
MAX_DOMAINS = 50  # the largest are tested for units, and the largest of those that differ are matched
MAX_ANCHORS, MAX_GAIN_FEATURES = 64, 128
MIN_GAIN = 1.5  # standard errors, for an uncertain pair
RIDGE = 0.3
MAX_SCREENED_CELLS, MIN_SCREENED_ROWS = 1_000_000, 30


@dataclass(frozen=True)
class DomainTable:
    """The table that supplied a problem's rows from `start_row` on.

    `read_extra` returns the values of `extra_columns`, which the model lacks. `type_conflicts` is as in `Source`.
    `mapped_columns` are the model's columns that have a `value_map` or a `unit_map`.
    """

    start_row: int
    extra_columns: Sequence[Column]
    read_extra: Callable[[], Floats]
    type_conflicts: Mapping[str, str]
    mapped_columns: Sequence[int]


class Repair(NamedTuple):
    """Replacement values for a block of a problem's rows."""

    rows: Ints
    columns: Ints
    values: Floats


class DomainScreen:
    """A fast search for domains whose columns, codes or units differ from the reference.

    The reference is the unlabeled rows, or else most domains. Each mask has the shape (domains, columns).

    Attributes:
        is_lacking: The domain lacks a column of the reference.
        is_extra: The domain has a column that the reference lacks.
        is_mismatched: The domain's codes or unit may differ.
    """

    def __init__(self, problem: DomainProblem, columns: Sequence[Column], members: Sequence[Ints]) -> None:
        domain_count, unlabeled = len(members), problem.unlabeled
        size = max(MAX_SCREENED_CELLS // domain_count // len(columns), MIN_SCREENED_ROWS)
        rows = np.concatenate([indices[:size] for indices in members])
        X, domains = problem.rows.X[rows], problem.domain_indices[rows]
        is_present = ~np.isnan(compute_group_means(X, domains, domain_count))
        if unlabeled is None:
            is_expected = 2 * is_present.sum(axis=0) >= domain_count
            is_unexpected = 2 * is_present.sum(axis=0) <= domain_count
        else:
            unlabeled = unlabeled[:: -(-unlabeled.size // MAX_SCREENED_CELLS)]
            is_unexpected = np.isnan(unlabeled).all(axis=0)
            is_expected = ~is_unexpected & is_present.any(axis=0)
        self.is_lacking, self.is_extra = ~is_present & is_expected, is_present & is_unexpected

        self.largest = sorted(sorted(range(domain_count), key=lambda domain: -len(members[domain]))[:MAX_DOMAINS])
        self.statistics = [ScaleStatistics.from_values(X[domains == domain]) for domain in self.largest]
        # The reference unit is that of the domain with the median magnitude or, of two domains, the first.
        log_means = np.array([statistics.log_mean for statistics in self.statistics])
        counts = (~np.isnan(log_means)).sum(axis=0)
        median_sites = np.argsort(log_means, axis=0)[counts // 2 % len(log_means), np.arange(len(columns))]
        self.reference_sites = np.where(counts > 2, median_sites, np.isnan(log_means).argmin(axis=0))
        self.is_numeric = np.array([column.kind == "numeric" for column in columns])
        detector = UnitDetector(self.statistics, self.reference_sites, self.is_numeric)
        self.is_mismatched = np.zeros(is_present.shape, bool)
        for site_index, domain in enumerate(self.largest):
            for index, units in detector.detect_units(site_index).items():
                self.is_mismatched[domain, index] = units.uncertain != "mismatch"
        for index, column in enumerate(columns):
            if 0 < len(column.categories) <= 2 * MAX_LEVELS:
                new_codes = None if unlabeled is None else unlabeled[:, index]
                shape = domain_count, len(column.categories)
                self.is_mismatched[:, index] = _find_other_codes(X[:, index], domains, shape, new_codes)

    def find_peers(self, domain: int) -> Bools:
        """Flag the domains that are closest to the reference in the columns where `domain` differs from it."""
        differs = self.is_lacking | self.is_mismatched
        counts = differs[:, differs[domain]].sum(axis=1)
        return (counts == counts.min()) & (counts < counts[domain])

    def create_unit_detector(self, domain: int, columns: Ints, sample: ScaleStatistics) -> tuple[UnitDetector, int]:
        """Create a detector for `columns`, with `sample` as the statistics of `domain`. Also return its site index."""
        sites = [statistics.take_columns(columns) for statistics in self.statistics]
        if domain not in self.largest:
            sites.append(sample)
        site_index = self.largest.index(domain) if domain in self.largest else len(sites) - 1
        return UnitDetector(sites, self.reference_sites[columns], self.is_numeric[columns]), site_index


@limit_blas_threads()
def match_domains(
    problem: DomainProblem, columns: Sequence[Column], tables: Sequence[DomainTable]
) -> list[SourceMatch]:
    """Repair `problem.rows.X` in place, and return a match for each domain that differs from the others."""
    if len(problem.domain_names) < 2:
        return []
    members = problem.split_domains()
    shuffled = np.random.default_rng(0).permutation(len(problem.domain_indices))
    screen, start_rows = DomainScreen(problem, columns, members), [table.start_row for table in tables]
    results = []
    differing = np.flatnonzero((screen.is_lacking | screen.is_mismatched).any(axis=1)).tolist()
    for domain in sorted(differing, key=lambda domain: -len(members[domain]))[:MAX_DOMAINS]:
        table_indices = np.searchsorted(start_rows, members[domain], "right") - 1
        rows, table = members[domain][table_indices == table_indices[0]], tables[table_indices[0]]
        has_extra = screen.is_extra[domain].any() or len(table.extra_columns) > 0
        if len(rows) >= MIN_ROWS and (screen.is_mismatched[domain].any() or has_extra):
            peer_rows = shuffled[screen.find_peers(domain)[problem.domain_indices[shuffled]]]
            if len(peer_rows) >= MIN_ROWS and (
                result := _match_domain(problem, columns, screen, rows, table, peer_rows)
            ):
                results.append(result)
    # Applied last, so that no domain is matched against another's proxies.
    for _, repair in results:
        problem.rows.X[np.ix_(repair.rows, repair.columns)] = repair.values
    return [match for match, _ in results]


def _match_domain(
    problem: DomainProblem,
    columns: Sequence[Column],
    screen: DomainScreen,
    rows: Ints,
    table: DomainTable,
    peer_rows: Ints,
) -> tuple[SourceMatch, Repair] | None:
    """Match a domain's `rows`, as the source, with `peer_rows` as the target."""
    from core.matching.columns import ColumnMatcher  # imports SciPy's solvers
    from core.matching.evidence import PairEvaluator

    X, domain = problem.rows.X, int(problem.domain_indices[rows[0]])
    masks = screen.is_lacking, screen.is_extra, screen.is_mismatched
    lacking, extra, mismatched = (np.flatnonzero(mask[domain]) for mask in masks)
    lacking = lacking[np.isnan(X[np.ix_(rows, lacking)]).all(axis=0)]
    common = np.setdiff1d(np.arange(len(columns)), np.r_[lacking, extra])
    shared = np.union1d(common[:: len(common) // MAX_ANCHORS + 1], np.intersect1d(mismatched, common))
    target_indices, source_indices = np.r_[shared, lacking], np.r_[shared, extra]
    source_columns = [*(columns[index] for index in source_indices), *(table.extra_columns if len(lacking) else ())]
    source_X = X[np.ix_(rows, source_indices)]
    if len(source_columns) > len(source_indices):
        source_X = np.hstack([source_X, table.read_extra()[rows - table.start_row]])
    size = get_sample_size(max(len(target_indices), len(source_columns)))
    target_columns = [columns[index] for index in target_indices]
    target = Sample(X[np.ix_(peer_rows[:size], target_indices)], target_columns, peer_rows[:size])
    source = Sample(source_X[:size], source_columns, rows[:size])
    column_indices = np.r_[np.arange(len(shared)), np.full(len(lacking), -1)]
    mapped_columns = np.flatnonzero(np.isin(source_indices, table.mapped_columns)).tolist()
    matcher = ColumnMatcher(target, source, column_indices, mapped_columns, table.type_conflicts)

    statistics = ScaleStatistics.from_values(source.X).take_columns(column_indices)
    evaluator = PairEvaluator(
        matcher, matcher.assign_columns(), *screen.create_unit_detector(domain, target_indices, statistics)
    )
    findings = evaluator.evaluate_assignments()
    # Of two domains, neither has the reference codes, unless the unlabeled rows identify it.
    may_recode = len(problem.domain_names) > 2 or problem.unlabeled is not None
    usable = [finding for finding in findings if may_recode or column_indices[finding.assignment.column] < 0]
    used = [assignment for assignment, pair in usable if pair.relation == "same"]
    candidates = [assignment for assignment, _ in usable]
    if len(candidates) > len(used) and _compute_transfer_gain(problem, matcher, used, candidates) > MIN_GAIN:
        used = candidates
    used_columns = [assignment.column for assignment in used]
    unit_findings = evaluator.find_unit_mismatches(mapped_columns)
    pairs = [
        pair.model_copy(update={"used": assignment.column in used_columns})
        for assignment, pair in (
            *(item for item in unit_findings if target_indices[item.assignment.column] in mismatched),
            *findings,
        )
        if assignment.column in used_columns or pair.relation == "same" or pair.uncertain == "mapping"
    ]
    if not pairs and not len(lacking):
        return None
    common_columns = [columns[index] for index in common.tolist()]
    match = SourceMatch.from_columns(
        problem.domain_names[domain],
        [*common_columns, *(columns[index] for index in lacking)],
        [*common_columns, *source_columns[len(shared) :]],
        np.r_[np.arange(len(common)), np.full(len(lacking), -1)],
        pairs,
    )
    return match, Repair(rows, target_indices[used_columns], matcher.convert_columns(source_X, used))


def _find_other_codes(codes: Floats, domains: Ints, shape: tuple[int, int], new_codes: Floats | None) -> Bools:
    """Flag the domains with many rows outside the reference codes. `shape` is (domains, categories)."""
    counts = np.zeros(shape)
    np.add.at(counts, (domains[codes >= 0], codes[codes >= 0].astype(int)), 1)
    has_values = counts.any(axis=1)
    is_reference = 2 * (counts > 0).sum(axis=0) > has_values.sum()
    if new_codes is not None and (new_codes >= 0).any():
        is_reference = np.isin(np.arange(shape[1]), new_codes)
    elif has_values.sum() == 2:
        is_reference = counts[has_values.argmax()] > 0
    return has_values & (counts @ is_reference <= MAX_SHARED_CODE_FRACTION * counts.sum(axis=1))


def _compute_transfer_gain(
    problem: DomainProblem, matcher: ColumnMatcher, before: Sequence[Assignment], after: Sequence[Assignment]
) -> float:
    """Compute the decrease in squared error, in standard errors, of the target's ridge regression on the source."""
    target, source, class_count = matcher.target, matcher.source, len(problem.classes)

    def encode_outcome(y: np.ndarray) -> Floats:
        Y = np.eye(class_count)[y] if class_count else y[:, None] / (y.std() or 1)
        return Y - Y.mean(axis=0)

    Y, source_Y = (encode_outcome(problem.rows.y[sample.row_indices]) for sample in (target, source))

    def compute_errors(assignments: Sequence[Assignment]) -> Floats:
        columns = np.array([*matcher.anchors, *(assignment.column for assignment in assignments)], int)
        anchors = source.X[:, matcher.column_indices[matcher.anchors]]
        X = np.hstack([anchors, matcher.convert_columns(source.X, assignments)])
        converted = Sample(X, [target.columns[index] for index in columns], source.row_indices)
        features = compute_paired_features(target, converted, columns, np.arange(len(columns)), MAX_GAIN_FEATURES)
        Z, source_Z = map(np.nan_to_num, features)
        weights = np.linalg.solve(Z.T @ Z / len(Z) + RIDGE * np.eye(Z.shape[1]), Z.T @ Y / len(Z))
        return np.square(source_Z @ weights - source_Y).sum(axis=1)

    gains = compute_errors(before) - compute_errors(after)
    return float(gains.mean() / (gains.std() + 1e-12) * np.sqrt(len(gains)))
