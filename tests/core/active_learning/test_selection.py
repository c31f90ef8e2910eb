import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import core
from core.active_learning.selection import select_medoids
from tests.service import make_clinic_table


def make_clusters(sizes, seed=0):
    """Return rows in well-separated clusters of `sizes`, and each row's cluster index."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    return 10 * np.eye(len(sizes))[cluster] + rng.normal(0, 0.5, (len(cluster), len(sizes))), cluster


def test_selects_a_row_from_each_cluster_including_small_ones():
    X, cluster = make_clusters([300, 200, 100, 30, 20])
    assert sorted(cluster[core.suggest(X, 5)]) == [0, 1, 2, 3, 4]


def test_skips_clusters_that_have_a_labeled_row():
    X, cluster = make_clusters([100] * 4)
    X_labeled, _ = make_clusters([1, 1, 0, 0], seed=1)
    assert sorted(cluster[core.suggest(X, 2, labeled=X_labeled)]) == [2, 3]


def test_prefers_rows_near_the_decision_boundary():
    source, target = make_clinic_table(300), make_clinic_table(30, 1)
    pool = make_clinic_table(400, 2).drop(columns="diagnosis")
    sources = [(source[pool.columns], source["diagnosis"])]
    model = core.TLFClassifier(n_jobs=1).fit(target[pool.columns], target["diagnosis"], sources=sources)
    confidence = model.predict_proba(pool).max(axis=1)
    assert confidence[core.suggest(pool, 10, model=model)].mean() < confidence[core.suggest(pool, 10)].mean() - 0.05


@pytest.mark.parametrize("seed", range(3))
def test_covers_clusters_on_which_the_model_is_confident(seed):
    X, cluster = make_clusters([100] * 6, seed)
    rng = np.random.default_rng(seed)
    y = np.where(cluster < 2, rng.integers(0, 2, len(X)), cluster)  # only clusters 0 and 1 have uncertain labels
    model = core.MetaForestClassifier(n_jobs=1).fit(X, y, domains=np.arange(len(X)) % 3)
    pool, cluster = make_clusters([60] * 6, seed + 10)
    counts = np.bincount(cluster[core.suggest(pool, 8, model=model)], minlength=6)
    assert counts.min() == 1
    assert counts[:2].sum() == 4


def test_ids_and_units_do_not_affect_the_selection():
    pool = make_clinic_table(200).drop(columns="diagnosis")
    modified = pool.assign(age=pool["age"] * 1024, id=[f"P{number:05}" for number in range(200)])
    assert core.suggest(pool, 8).tolist() == core.suggest(modified, 8).tolist()


def test_samples_candidates_from_all_of_a_large_pool():
    indices = core.suggest(np.random.default_rng(0).normal(size=(100_000, 4)), 30)
    assert len(set(indices)) == 30
    assert indices.min() < 30_000 < 70_000 < indices.max()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(arrays(float, (12, 3), elements=st.sampled_from([0, 1, -2.5, 1e12, np.nan])), st.integers(1, 12))
def test_indices_are_distinct_and_duplicates_of_labeled_rows_are_last(values, count):
    pool = pd.DataFrame(values).add_prefix("x").assign(nonconstant=np.arange(12) % 5 / 2)
    indices = core.suggest(pool, count, labeled=pool[:1])
    assert len(set(indices.tolist())) == count
    is_duplicate = (pool.fillna(7) == pool.fillna(7).iloc[0]).all(axis=1).to_numpy()
    assert is_duplicate[indices].tolist() == sorted(is_duplicate[indices])


def test_lazy_evaluation_equals_exhaustive_greedy_search():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(60, 3)), rng.random(60)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    min_distances, expected = distances[0], []
    for _ in range(6):
        expected.append(int((np.minimum(min_distances, distances) @ weights).argmin()))
        min_distances = np.minimum(min_distances, distances[expected[-1]])
    assert select_medoids(points, weights, points[:1], 6, np.zeros(60, bool)).tolist() == expected


@pytest.mark.parametrize(
    ("count", "model", "code", "options"),
    [
        (0, None, "invalid_parameter", ["count"]),
        (2.5, None, "invalid_parameter", ["count"]),
        (11, None, "too_few_rows", ["count"]),
        (1, "clinic", "not_a_model", []),
    ],
)
def test_rejects_invalid_arguments(count, model, code, options):
    with pytest.raises(core.InputError) as error:
        core.suggest(make_clinic_table(10), count, model=model)
    assert (error.value.code, list(error.value.options)) == (code, options)
