"""Detects labels that a table has swapped or renamed, against the target's labels or against the other sources.

A significant test does not prove a labeling error: one wearer's walking can resemble another's descent of stairs. So a
permutation must also make the class means agree, which a difference between sites rarely does. The `agreement` of two
tables is the correlation of their centered class means.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import log_ndtr, softmax

from core.matching.sample import MAX_ROWS, Sample, compute_class_means, compute_common_features
from core.matching.schemas import Uncertainty
from core.problem import DomainProblem
from core.utils.arrays import Bools, Floats, Ints
from core.utils.threads import limit_blas_threads

SIGNIFICANCE = 0.01  # after Bonferroni's correction for all permutations and all tables
MIN_ROWS = 8  # in the classes that a permutation changes
MIN_AGREEMENT = 0.6  # to rewrite labels
MAX_AGREEMENT_RATIO = 0.5  # of the agreement with the given labels to that with the permutation, to suspect a table
# To exclude a table, the permutation must increase its agreement, the other tables must agree with each other, and the
# permuted table must reach most of their agreement.
MIN_AGREEMENT_GAIN, MIN_PEER_AGREEMENT, MIN_PEER_FRACTION = 0.25, 1 / 3, 2 / 3
MIN_TABLE_COUNT = 3  # of two tables that disagree, either may be the mislabeled one
RIDGE = 0.3
MAX_DISCRIMINANT_FEATURES, MAX_FEATURES = 128, 1000
MAX_CLASSES, MAX_CELLS, MAX_TOTAL_ROWS = 300, 20_000_000, 20_000


@dataclass(frozen=True, eq=False)
class LabeledFeatures:
    """A table's labeled rows, in the features of `compute_common_features`."""

    Z: Floats
    y: Ints
    class_count: int

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.y, minlength=self.class_count)

    @cached_property
    def means(self) -> Floats:
        """The class means, of shape (classes, features)."""
        return compute_class_means(self.Z, self.y, self.class_count)[0].T


@dataclass(frozen=True, eq=False)
class Relabeling:
    """A permutation of a source's labels: its class c is the reference's `class_map[c]`."""

    class_map: Ints
    evidence: str
    uncertain: Uncertainty


class LabelMatcher:
    """Tests the sources' labels against a subset of the target's, with a linear discriminant of each source."""

    def __init__(self, target_Z: Floats, sources: Sequence[LabeledFeatures]) -> None:
        self._target_Z, self._sources = target_Z, sources
        self._probabilities = [_predict_discriminant(source, target_Z) for source in sources]

    def find_relabelings(self, y: Ints) -> dict[int, Relabeling]:
        """Return the permutations, by source. `y` has the classes of the target's rows, with -1 for one not to read."""
        if (y >= 0).sum() < MIN_ROWS:
            return {}
        target = LabeledFeatures(self._target_Z[y >= 0], y[y >= 0], self._sources[0].class_count)
        probabilities = [P[y >= 0] for P in self._probabilities]
        permutations = [self._find_permutation(P, target.y) for P in probabilities]
        relabelings = {}
        for index, (source, permutation) in enumerate(zip(self._sources, permutations, strict=True)):
            is_changed = permutation != np.arange(len(permutation))
            # Under some permutation, even a model of random labels can agree with the target's classes.
            if not (is_changed.any() and is_predictable(source)):
                continue
            is_certain = self._is_confirmed(target, index, permutations)
            given, permuted = (
                _compute_agreement(target, source, order) for order in (np.sort(permutation), permutation)
            )
            if is_certain or given < MAX_AGREEMENT_RATIO * permuted:
                rows = is_changed[target.y]
                predicted, labels = probabilities[index][rows].argmax(axis=1), target.y[rows]
                evidence = (
                    f"Of {rows.sum():,} target rows in these classes, a model of the source predicts "
                    f"{(predicted == permutation[labels]).sum():,} correctly with this map, and "
                    f"{(predicted == labels).sum():,} without it."
                ) + " This is uncertain: the sites may simply differ." * (not is_certain)
                relabelings[index] = Relabeling(np.argsort(permutation), evidence, None if is_certain else "mismatch")
        return relabelings

    def _find_permutation(self, P: Floats, y: Ints) -> Ints:
        """Return the source's class for each target class, keeping only the significant cycles of the best fit."""
        identity = np.arange(P.shape[1])
        fit = np.eye(P.shape[1])[y].T @ (P - P.mean(axis=0))  # centered, to remove the effect of class priors
        best = linear_sum_assignment(fit + 1e-3 * np.eye(len(fit)), maximize=True)[1]
        _, cycles = connected_components(csr_array((np.ones(len(best)), (identity, best))))
        is_changed = np.zeros(len(best), bool)
        for cycle in np.unique(cycles[best != identity]):
            is_changed |= (cycles == cycle) & self._is_significant(P, y, np.where(cycles == cycle, best, identity))
        # Classes that are absent from the target's labels break one long cycle into short ones.
        if self._is_significant(P, y, np.where(is_changed, identity, best)):
            return best
        return np.where(is_changed, best, identity)

    def _is_significant(self, P: Floats, y: Ints, permutation: Ints) -> bool:
        is_changed = permutation != np.arange(len(permutation))
        if is_changed[y].sum() < MIN_ROWS:
            return False
        log_test_count = _count_log_cycles(len(permutation), int(is_changed.sum())) + log(len(self._sources))
        return _compute_log_p_value(P[:, permutation] - P, y) + log_test_count < log(SIGNIFICANCE)

    def _is_confirmed(self, target: LabeledFeatures, index: int, permutations: Sequence[Ints]) -> bool:
        """Return whether source `index`, once permuted, agrees with the target and with most other sources."""
        source, permutation = self._sources[index], permutations[index]
        is_changed, in_target = permutation != np.arange(len(permutation)), target.counts > 0
        # A class that one side lacks attracts the nearest class of the other, so it is no evidence.
        if (in_target != (source.counts[permutation] > 0))[is_changed].any():
            return False
        # Two labels that occur in one table are different classes, and not two names of one.
        for label in np.flatnonzero(is_changed & in_target & (source.counts == 0)):
            if any(table.counts[[label, permutation[label]]].all() for table in (target, *self._sources)):
                return False
        classes = is_changed if (is_changed & in_target).sum() > 1 else None
        if min(_compute_agreement(target, source, permutation, mask) for mask in (None, classes)) < MIN_AGREEMENT:
            return False
        agreements = [
            _compute_agreement(
                LabeledFeatures(other.Z, np.argsort(order)[other.y], len(order)), source, permutation, classes
            )
            for other, order in zip(self._sources, permutations, strict=True)
            if other is not source and (other.counts[order] > 0)[is_changed & in_target].all()
        ]
        return not agreements or bool(np.median(agreements) >= MIN_AGREEMENT)


@limit_blas_threads()
def find_mislabeled_domains(problem: DomainProblem) -> list[int]:
    """Return the indices of the domains whose labels are a permutation of the other domains'."""
    rows, class_count, members = problem.rows, len(problem.classes), problem.split_domains()
    feature_count = min(rows.X.shape[1], MAX_FEATURES)
    if not class_count or len(members) < MIN_TABLE_COUNT or len(members) * class_count * feature_count > MAX_CELLS:
        return []
    size = min(MAX_ROWS, max(MAX_TOTAL_ROWS // len(members), 2 * MIN_ROWS))
    domains = [domain for domain, indices in enumerate(members) if len(indices) >= MIN_ROWS]
    if len(domains) < MIN_TABLE_COUNT:
        return []
    step = -(-rows.X.shape[1] // MAX_FEATURES)
    samples = [Sample(rows.X[members[domain][:size], ::step], (), members[domain][:size]) for domain in domains]
    features = compute_common_features(samples, rows.categorical[::step], MAX_FEATURES)
    tables = [
        LabeledFeatures(Z, rows.y[sample.row_indices], class_count) for Z, sample in zip(features, samples, strict=True)
    ]
    return [domains[index] for index in find_mislabeled_tables(tables)]


def find_mislabeled_tables(tables: Sequence[LabeledFeatures]) -> dict[int, Relabeling]:
    """Compare each table with the consensus of the others, removing the worst first. A majority always remains."""
    if len(tables) < MIN_TABLE_COUNT or tables[0].class_count > MAX_CLASSES:
        return {}
    remaining = [index for index, table in enumerate(tables) if table.Z.any()]
    mislabeled: dict[int, Relabeling] = {}
    while len(remaining) >= len(mislabeled) + MIN_TABLE_COUNT:
        candidates = [tables[index] for index in remaining]
        results = [_compare_with_consensus(*item, len(tables)) for item in _iterate_consensus(candidates)]
        worst = int(np.argmax([permuted - given for given, permuted, _ in results]))
        given, permuted, class_map = results[worst]
        if permuted - given < MIN_AGREEMENT_GAIN:
            break
        peer_agreement = _compute_median_agreement(candidates[:worst] + candidates[worst + 1 :])
        if peer_agreement < MIN_PEER_AGREEMENT or permuted < MIN_PEER_FRACTION * peer_agreement:
            break
        evidence = (
            f"Its class means have a correlation of {permuted:.2f} with the other sources' under this map, and "
            f"{given:.2f} without it. The map is uncertain: another may fit as well."
        )
        mislabeled[remaining.pop(worst)] = Relabeling(class_map, evidence, "mapping")
    return mislabeled


def is_predictable(table: LabeledFeatures) -> bool:
    """Return whether a discriminant fitted on half of the rows is significantly better than chance on the others."""
    if len(table.y) < 2 * MIN_ROWS:
        return False
    is_train = np.random.default_rng(0).permutation(len(table.y)) % 2 == 0
    train = LabeledFeatures(table.Z[is_train], table.y[is_train], table.class_count)
    return _compute_log_p_value(_predict_discriminant(train, table.Z[~is_train]), table.y[~is_train]) < log(
        SIGNIFICANCE
    )


def _iterate_consensus(tables: Sequence[LabeledFeatures]) -> Iterator[tuple[LabeledFeatures, Floats, Bools]]:
    """Yield each table, the class means of all other tables, and the mask of the classes that those have."""
    counts = np.array([table.counts for table in tables])
    votes = counts / counts.sum(axis=1, keepdims=True).clip(1) ** 0.75  # a large table must not outvote the others
    sums, totals = np.einsum("tc,tcf->cf", votes, np.array([table.means for table in tables])), votes.sum(axis=0)
    for table, weights in zip(tables, votes, strict=True):
        yield (
            table,
            (sums - weights[:, None] * table.means) / (totals - weights + 1e-9)[:, None],
            totals - weights > 1e-9,
        )


def _compute_median_agreement(tables: Sequence[LabeledFeatures]) -> float:
    agreements = [
        _correlate_means(table.means[classes], consensus[classes], table.counts[classes])
        for table, consensus, in_consensus in _iterate_consensus(tables)
        if (classes := in_consensus & (table.counts > 0)).sum() > 1
    ]
    return float(np.median(agreements)) if agreements else 0.0


def _compare_with_consensus(
    table: LabeledFeatures, consensus: Floats, in_consensus: Bools, table_count: int
) -> tuple[float, float, Ints]:
    """Return the agreement as labeled and under the best class map, and that map. Both are 0 on weak evidence."""
    class_map = np.arange(table.class_count)
    classes, candidates = np.flatnonzero((table.counts > 0) & in_consensus), np.flatnonzero(in_consensus)
    if len(classes) < 2:
        return 0.0, 0.0, class_map
    weights, means = table.counts[classes], table.means[classes]
    fit = weights[:, None] * ((means - np.average(means, axis=0, weights=weights)) @ consensus[candidates].T)
    class_map[classes] = candidates[linear_sum_assignment(fit, maximize=True)[1]]
    given, permuted = (_correlate_means(means, consensus[order], weights) for order in (classes, class_map[classes]))
    if given >= min(permuted, MAX_AGREEMENT_RATIO * permuted):
        return 0.0, 0.0, class_map
    log_p_value = _compute_log_p_value(table.Z @ (consensus[class_map] - consensus).T, table.y)
    changed_count = int((class_map[classes] != classes).sum())
    log_test_count = _count_log_cycles(len(candidates), changed_count) + log(table_count)
    return (given, permuted, class_map) if log_p_value + log_test_count < log(SIGNIFICANCE) else (0.0, 0.0, class_map)


def _compute_agreement(
    reference: LabeledFeatures, source: LabeledFeatures, permutation: Ints, class_mask: Bools | None = None
) -> float:
    """Correlate the reference's classes with the source's classes `permutation`, among those that both have."""
    is_shared = (reference.counts > 0) & (source.counts[permutation] > 0)
    classes = np.flatnonzero(is_shared if class_mask is None else is_shared & class_mask)
    if len(classes) < 2:
        return 0.0
    # A feature that either table lacks is 0 there, and would only dilute the correlation.
    features = reference.means.any(axis=0) & source.means.any(axis=0)
    means = reference.means[classes][:, features], source.means[permutation[classes]][:, features]
    return _correlate_means(*means, reference.counts[classes])


def _correlate_means(left: Floats, right: Floats, weights: Ints) -> float:
    left, right = (means - weights @ means / weights.sum() for means in (left, right))
    norms = (weights @ np.square(left).sum(axis=1)) * (weights @ np.square(right).sum(axis=1))
    return float(weights @ (left * right).sum(axis=1) / (np.sqrt(norms) + 1e-12))


def _count_log_cycles(class_count: int, changed_count: int) -> float:
    """Return the logarithm of the number of cycles of length `changed_count`."""
    return lgamma(class_count + 1) - lgamma(class_count - changed_count + 1) - log(changed_count)


def _predict_discriminant(train: LabeledFeatures, Z: Floats) -> Floats:
    """Predict the class probabilities of `Z` with a regularized linear discriminant, under equal priors."""
    means, residuals = train.means, train.Z - train.means[train.y]
    weights = np.linalg.solve(residuals.T @ residuals / len(residuals) + RIDGE * np.eye(Z.shape[1]), means.T)
    return softmax(np.where(train.counts > 0, Z @ weights - (means.T * weights).sum(axis=0) / 2, -np.inf), axis=1)


def _compute_log_p_value(scores: Floats, y: Ints) -> float:
    """Test the total score of the rows' classes against shuffled labels, by Hoeffding's normal approximation."""
    scores, counts = scores - scores.mean(axis=0), np.bincount(y, minlength=scores.shape[1])
    variance = (np.square(scores - (scores @ counts / len(y))[:, None]) @ counts).sum() / (len(y) - 1)
    return float(log_ndtr(-scores[np.arange(len(y)), y].sum() / np.sqrt(variance + 1e-12)))
