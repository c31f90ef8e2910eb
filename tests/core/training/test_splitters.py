import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from core.training.splitters import split_sources, split_target
from tests.core.training.tables import make_training_data

codes = st.lists(st.integers(0, 12), min_size=2, max_size=80).map(np.array)
examples = settings(max_examples=60, derandomize=True, deadline=None)


def split_target_rows(y, groups, order=None, n_classes=13):
    data = make_training_data(np.zeros(len(y)), y, source_count=0, n_classes=n_classes)
    return split_target(data, groups, np.ones(len(y)), order, np.random.default_rng(0))


def split_domains(domain, **options):
    data = make_training_data(domain, np.arange(len(domain)) % 2, source_count=13, **options)
    return split_sources(data, np.random.default_rng(0))


def assert_forward(folds, order, groups):
    assert [fold.index for fold in folds] == list(range(len(folds)))
    for fold in folds:
        train = np.r_[fold.source_rows, fold.target_rows]
        assert order[train].max() < order[fold.held_out_rows].min()
        assert not set(groups[train]) & set(groups[fold.held_out_rows])


@examples
@given(y=codes, group_size=st.integers(1, 4), n_classes=st.sampled_from([0, 13]))
def test_every_target_row_is_held_out_once_with_its_whole_group(y, group_size, n_classes):
    groups = np.arange(len(y)) // group_size
    splits = split_target_rows(y, groups, n_classes=n_classes)
    is_learnable = not n_classes or any(len(set(groups[y == label])) > 1 for label in y)
    assert bool(splits.folds) == (len(y) > max(group_size, 2) and len(set(y)) > 1 and is_learnable)
    for fold in splits.folds:
        assert not set(groups[fold.target_rows]) & set(groups[fold.held_out_rows])
        assert sorted([*fold.target_rows, *fold.held_out_rows]) == list(range(len(y)))
    assert not splits.folds or sorted(splits.held_out_rows) == list(range(len(y)))
    assert splits.final.target_rows.tolist() == list(range(len(y)))


@examples
@given(domain=codes.filter(np.ptp), unlabeled_count=st.sampled_from([0, 5]))
def test_every_source_domain_is_scored_by_a_fold_that_does_not_train_on_it(domain, unlabeled_count):
    splits = split_domains(domain, unlabeled_count=unlabeled_count)
    for fold in splits.folds:
        assert not set(domain[fold.source_rows]) & {*domain[fold.held_out_rows], *domain[fold.unlabeled_rows]}
        assert not set(fold.held_out_rows) & set(fold.unlabeled_rows)
    assert set(domain[splits.held_out_rows]) == set(domain)


def test_single_source_holds_out_a_fifth_of_its_groups():
    groups = np.arange(100) // 4
    (fold,) = split_domains(np.zeros(100, int), groups=groups).folds
    assert (len(fold.source_rows), len(fold.held_out_rows)) == (80, 20)
    assert not set(groups[fold.source_rows]) & set(groups[fold.held_out_rows])


@examples
@given(order=codes.filter(np.ptp), by_domain=st.booleans())
def test_ordered_rows_are_predicted_from_earlier_rows_of_other_groups(order, by_domain):
    rng = np.random.default_rng(0)
    groups = np.unique(rng.integers(3 * len(order), size=len(order)), return_inverse=True)[1]
    if by_domain:
        splits = split_domains(rng.permutation(len(order)) % 4, groups=groups, order=order)
    else:
        splits = split_target_rows(np.arange(len(order)) % 2, groups, order)
    assert_forward(splits.folds, order, groups)


def test_single_ordered_source_is_predicted_from_earlier_rows():
    order = np.random.default_rng(0).permutation(100)
    folds = split_domains(np.zeros(100, int), order=order).folds
    assert folds
    assert_forward(folds, order, np.arange(100))
