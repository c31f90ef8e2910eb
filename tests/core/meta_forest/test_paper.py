"""Algorithm 1, Eq. 3 and section 3.2."""

from dataclasses import replace
from math import e, exp, log

import numpy as np
import pytest

from core.learners.config import FitConfig
from core.meta_forest import paper
from core.meta_forest.paper import RunningWeights, fit_paper
from core.params import MetaForestParams
from core.problem import DomainProblem, LabeledData


def make_problem(n_domains=4, columns=2, flipped=(), names=None):
    domain, y = np.repeat(np.arange(n_domains), 100), np.arange(n_domains * 100) % 2
    X = np.random.default_rng(0).normal(size=(len(y), columns)) + 4 * (y ^ np.isin(domain, flipped))[:, None]
    names = tuple(map(str, range(names or n_domains)))
    return DomainProblem(LabeledData(X, y, np.zeros(columns, bool)), domain, names, None, ("a", "b"))


def fit_meta_forest(data, seed=0, **params):
    return fit_paper(data, MetaForestParams(variant="paper", **({"rounds": 6, "n_trees": 2} | params)), FitConfig(seed))


def test_weight_update_matches_equation_for_two_rounds():
    running_weights = RunningWeights(3, 1 / 2, 2, MetaForestParams(alpha=-2, beta=3))
    a = 0.5 * exp(-2 * 0) * log(1 + 3 * (e - e**0.5))
    b = 0.5 * exp(-2 * (0.6 - 0.2)) * log(1 + 3 * (e**0.75 - e**0.5))
    first = running_weights.update(np.array([0, 1]), np.array([0.2, 0.6]), np.array([1, 0.75]))
    assert first == pytest.approx([a / (a + b), b / (a + b)])

    b = b / (a + b) * exp(-2 * (0.1 - 0.4)) * log(1 + 3 * (e**0.9 - e**0.5))
    c = 0.5 * exp(-2 * (0.5 - 0.3)) * log(1 + 3 * 1e-6)  # below chance
    second = running_weights.update(np.array([1, 2]), np.array([0.1, 0.5]), np.array([0.9, 0.2]))
    assert second == pytest.approx([b / (b + c), c / (b + c)])


def test_weights_do_not_underflow_below_chance_accuracy():
    running_weights = RunningWeights(3, 1 / 2, 2, MetaForestParams())
    for _ in range(200):
        running_weights.update(np.array([0, 1]), np.zeros(2), np.array([1.0, 0]))
        running_weights.update(np.array([0, 2]), np.zeros(2), np.array([1.0, 0]))
    # In its first round, domain 1 was normalized against an equal weight, and domain 2 against twice its weight.
    assert running_weights.update(np.array([1, 2]), np.zeros(2), np.zeros(2)) == pytest.approx([2 / 3, 1 / 3], abs=1e-4)


def test_domain_with_flipped_labels_gets_near_zero_weight():
    data = make_problem(n_domains=5, flipped=[2])
    fitted = fit_meta_forest(data, rounds=10)
    assert len(fitted.forest.roots) == 10 * 4 * 2
    assert fitted.domain_weights.sum() == pytest.approx(1)
    assert fitted.domain_weights[2] < 0.01
    consistent_rows = data.rows.take(data.domain_indices != 2)
    assert np.mean(fitted.forest.predict_scores(consistent_rows.X).argmax(axis=1) == consistent_rows.y) > 0.95


@pytest.mark.parametrize("n_domains", [1, 2])
def test_single_meta_train_domain_gives_equal_weights(n_domains):
    fitted = fit_meta_forest(make_problem(n_domains, names=3))
    assert fitted.forest.weights == pytest.approx(np.full(12, 1 / 12))
    assert fitted.domain_weights[2] == 0


def get_columns_by_round(forest, trees):
    forest_of_node = (np.searchsorted(forest.roots, np.arange(len(forest.left)), side="right") - 1) // trees
    return [set(forest.feature[(forest_of_node == index) & ~forest.is_leaf]) for index in np.unique(forest_of_node)]


@pytest.mark.parametrize("masked", [True, False])
def test_columns_of_one_round_are_masked_in_the_next(masked):
    rounds = get_columns_by_round(
        fit_meta_forest(make_problem(1, columns=16), rounds=12, n_trees=5, mask_features=masked).forest, 5
    )
    assert any(rounds[index] & rounds[index + 1] for index in range(11)) != masked


def test_masking_keeps_square_root_of_column_count():
    forest = fit_meta_forest(make_problem(1, columns=9), rounds=1, n_trees=200).forest
    assert len(set(forest.feature[~forest.is_leaf])) == 9
    assert paper.select_unmasked_columns(forest, np.random.default_rng(0)).sum() == 3


def test_max_depth_and_sample_share_limit_tree_size():
    data = make_problem(1)
    noise = DomainProblem(
        LabeledData(data.rows.X, np.arange(100) // 50, data.rows.categorical), data.domain_indices, ("0",), None, "ab"
    )
    assert np.diff(fit_meta_forest(noise, max_depth=2, sample_share=1).forest.roots).max() == 7
    assert np.diff(fit_meta_forest(noise, max_depth=16, sample_share=0.03).forest.roots).max() <= 5


def test_total_tree_count_is_capped(monkeypatch):
    monkeypatch.setattr(paper, "MAX_PAPER_TREES", 40)
    assert len(fit_meta_forest(make_problem(12)).forest.roots) == 6 * 3 * 2


def test_seed_determines_model():
    first, same_seed, other_seed = (fit_meta_forest(make_problem(3), seed).forest.threshold for seed in (1, 1, 2))
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


def test_rows_outside_row_indices_do_not_affect_model():
    data, params = make_problem(), MetaForestParams(variant="paper", rounds=6, n_trees=2)
    row_indices = np.flatnonzero(data.domain_indices != 1)[::2]
    copied = fit_paper(
        replace(data, rows=data.rows.take(row_indices), domain_indices=data.domain_indices[row_indices]),
        params,
        FitConfig(0),
    )
    fitted = fit_paper(data, params, FitConfig(0), row_indices)
    assert np.array_equal(fitted.forest.threshold, copied.forest.threshold)
    assert np.array_equal(fitted.domain_weights, copied.domain_weights)


def test_max_depth_caps_rows_per_tree(monkeypatch):
    monkeypatch.setattr(paper, "ROWS_PER_LEAF", 2)
    forest = fit_meta_forest(make_problem(1), max_depth=1, sample_share=1, rounds=20).forest
    assert set(forest.value[forest.roots, 0] * 4) == {0, 1, 2, 3, 4}
