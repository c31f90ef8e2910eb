"""The paper variant of TLF, end to end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.learners.config import FitConfig
from core.params import TLFParams
from core.problem import LabeledData, Source, TransferProblem
from core.tlf.paper.algorithm import fit_paper

CLASSES = ("a", "b", "c")


def make_blobs(rng, row_count, categorical, class_count=2):
    y = np.arange(row_count) % class_count
    X = rng.normal(size=(row_count, len(categorical))) + 5 * y[:, None]
    X[:, categorical] = y[:, None]
    return X, y, np.array(categorical)


def fit_tlf(target, *sources, threads=1, **params):
    problem = TransferProblem(LabeledData(*target), sources, None, CLASSES)
    return fit_paper(problem, TLFParams(variant="paper", **params), FitConfig(0, threads))


@pytest.mark.parametrize("shared", [True, False])
def test_source_improves_accuracy_with_two_target_rows_per_class(shared):
    rng = np.random.default_rng(0)
    centers, classes = rng.normal(size=(8, 40)), tuple("abcdefgh")

    def draw_rows(row_count):
        y = np.arange(row_count) % 8
        return centers[y] + rng.normal(size=(row_count, 40)), y, np.zeros(40, bool)

    source = Source(*draw_rows(400), np.arange(40) if shared else np.full(40, -1), "source")
    target, (X, y, _) = LabeledData(*draw_rows(16)), draw_rows(800)

    def compute_accuracy(*sources):
        fitted = fit_paper(TransferProblem(target, sources, None, classes), TLFParams(), FitConfig(0, 1))
        return np.mean(fitted.forest.predict_scores(X).argmax(axis=1) == y)

    assert compute_accuracy(source) > compute_accuracy() + (0.15 if shared else 0)


def test_no_pivots_returns_target_only_forest():
    rng = np.random.default_rng(0)
    target = make_blobs(rng, 30, [False] * 3)
    X, y, categorical = make_blobs(rng, 100, [False] * 3)
    target_only, unpaired = (
        fit_tlf(target),
        fit_tlf(target, Source(X, np.full_like(y, 2), categorical, np.arange(3), "other labels")),
    )
    assert (target_only.pivots, unpaired.pivots, unpaired.rows_transferred) == ((), (0,), (0,))
    assert np.array_equal(target_only.forest.threshold, unpaired.forest.threshold)
    assert (target_only.forest.predict_scores(target[0]).argmax(axis=1) == target[1]).all()


def test_rows_outside_pivot_leaves_are_not_transferred():
    rng = np.random.default_rng(0)
    target = make_blobs(rng, 30, [False] * 3)
    first = Source(*make_blobs(rng, 300, [True], class_count=3), np.full(3, -1), "has a third class")
    second = Source(*make_blobs(rng, 200, [False] * 5), np.full(3, -1), "wider")
    fitted = fit_tlf(target, first, second)
    assert fitted.rows_transferred == (200, 200)
    assert min(fitted.pivots) >= 2
    assert len(fitted.forest.roots) == 10
    assert set(np.unique(fitted.forest.value[fitted.forest.is_leaf])) == {0, 1}


def test_shared_categorical_column_transfers_unseen_categories():
    codes = np.arange(600) % 6
    source = Source(codes[:, None].astype(float), codes % 2, np.array([True]), np.array([0]), "all codes")
    target = (codes[:40, None] % 2.0, codes[:40] % 2, np.array([True]))
    predictions = fit_tlf(target, source).forest.predict_scores(np.arange(6.0)[:, None]).argmax(axis=1)
    assert predictions.tolist() == [0, 1, 0, 1, 0, 1]


def test_timestamps_keep_one_second_resolution():
    seconds = 1.7e9 + np.arange(60.0)[:, None]
    y = (np.arange(60) >= 30).astype(int)
    source = Source(seconds - 1e6, y, np.array([False]), np.array([0]), "earlier")
    fitted = fit_tlf((seconds, y, np.array([False])), source)
    assert fitted.rows_transferred[0] > 0
    assert np.mean(fitted.forest.predict_scores(seconds).argmax(axis=1) == y) > 0.95


@pytest.mark.filterwarnings("error")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.booleans(), min_size=1, max_size=3),
    st.lists(st.booleans(), min_size=1, max_size=3),
    st.sampled_from([1, 2, 25]),
    st.sampled_from([0, 1e-30, 1, 1e37]),
    st.sampled_from([0, 0.4, 1]),
    st.sampled_from(["cosine", "gaussian", "laplacian"]),
    st.booleans(),
)
def test_model_is_independent_of_thread_count_for_any_column_types(
    target_categorical, source_categorical, row_count, scale, missing_fraction, affinity, inverse
):
    rng = np.random.default_rng(0)
    target, source = (
        make_blobs(rng, row_count, target_categorical),
        make_blobs(rng, 80, source_categorical, class_count=3),
    )
    for X, _, categorical in (target, source):
        X[:, ~categorical] *= scale
        X[rng.random(len(X)) < missing_fraction, 0] = np.nan
    source_columns = np.full(len(target_categorical), -1)
    source_columns[0] = 0 if target_categorical[0] == source_categorical[0] else -1
    single_threaded, multi_threaded = (
        fit_tlf(
            target, Source(*source, source_columns, "s"), threads=threads, affinity=affinity, inverse=inverse, n_trees=3
        )
        for threads in (1, 2)
    )
    assert single_threaded.forest.predict_scores(target[0]).sum(axis=1) == pytest.approx(1)
    assert np.array_equal(single_threaded.forest.threshold, multi_threaded.forest.threshold)
