import numpy as np
import pandas as pd
import pytest

from core.inputs import domain_inputs, transfer_inputs
from core.matching import build_match_warnings
from core.matching.labels import find_mislabeled_domains
from core.matching.sources import repair_sources

CLASS_COUNT = 6
CENTERS = 1.5 * np.random.default_rng(0).normal(size=(CLASS_COUNT, 8))


def make_wearer(rng, row_count, wearer_std=0.3):
    """Make rows whose class centers are displaced at random, as each wearer's activities are."""
    y = np.arange(row_count) % CLASS_COUNT
    X = (CENTERS + rng.normal(0, wearer_std, CENTERS.shape))[y] + rng.normal(0, 0.5, (row_count, 8))
    return pd.DataFrame(X).add_prefix("c"), y


def repair(target, sources, **options):
    return repair_sources(transfer_inputs(*target, sources, **options).problem, seed=0, apply=True)


def swap_two(y):
    return np.array([1, 0, 2, 3, 4, 5])[y]


def rotate(y):
    return (y + 1) % CLASS_COUNT


@pytest.mark.parametrize("seed", range(15))
def test_correct_labels_of_12_dissimilar_wearers_are_not_rewritten(seed):
    rng = np.random.default_rng(seed)
    repairs = repair(make_wearer(rng, 60, 1.5), [make_wearer(rng, 120, 1.5) for _ in range(12)])
    assert all(after is before for after, before in zip(repairs.relabel_sources(), repairs.sources, strict=True))
    assert repairs.mislabeled == []
    assert not [warning for warning in build_match_warnings(repairs.describe()) if warning.code.endswith("labels")]


@pytest.mark.parametrize("permute", [swap_two, rotate])
@pytest.mark.parametrize("source_count", [1, 12])
def test_permuted_source_is_restored(permute, source_count):
    rng = np.random.default_rng(0)
    (X, y), *others = (make_wearer(rng, 120) for _ in range(source_count))
    repairs = repair(make_wearer(rng, 60), [(X, permute(y)), *others])
    assert all(np.array_equal(source.y, y) for source in repairs.relabel_sources())
    assert repairs.relabel_sources()[0] is repairs.relabel_sources(np.arange(54))[0]
    assert [warning.sources for warning in build_match_warnings(repairs.describe())] == [["source 1"]]


def test_relabeling_does_not_depend_on_held_out_labels():
    rng = np.random.default_rng(0)
    (X, y), source, train_rows = make_wearer(rng, 120), make_wearer(rng, 120), np.arange(6)
    repairs = repair((X, np.r_[y[:6], rotate(y[6:])]), [source])
    assert np.array_equal(repairs.sources[0].y, source[1])
    assert np.array_equal(repairs.relabel_sources(train_rows)[0].y, source[1])
    assert np.array_equal(repairs.relabel_sources()[0].y, rotate(source[1]))


@pytest.mark.parametrize("related_by", ["duplicates", "groups"])
def test_related_target_rows_count_once(related_by):
    rng = np.random.default_rng(0)
    (X, y), (source_X, source_y) = make_wearer(rng, 60), make_wearer(rng, 120)
    if related_by == "duplicates":
        repairs = repair((X.iloc[y], y), [(source_X, rotate(source_y))])
    else:
        repairs = repair((X, y), [(source_X, rotate(source_y))], groups=y)
    assert repairs.describe()[0].labels is None


def test_class_absent_from_each_side_is_not_renamed_if_another_source_has_both():
    rng = np.random.default_rng(0)
    (X, y), (source_X, source_y), complete = (make_wearer(rng, 120) for _ in range(3))
    source = source_X[source_y != 1], swap_two(source_y[source_y != 1])
    assert repair((X[y != 1], y[y != 1]), [source]).describe()[0].labels.used
    match = repair((X[y != 1], y[y != 1]), [source, complete]).describe()[0]
    assert (match.maps().label_map, build_match_warnings([match])) == ({}, [])


def test_other_sources_identify_a_mislabeled_one_without_target_labels():
    rng = np.random.default_rng(0)
    *others, (X, y) = (make_wearer(rng, 120) for _ in range(4))
    repairs = repair(make_wearer(rng, 2), [*others, (X, rotate(y))])
    assert repairs.mislabeled == [3]
    labels = repairs.describe()[3].labels
    assert (labels.label_map["1"], labels.uncertain, labels.used) == ("0", "mapping", False)
    assert [warning.code for warning in build_match_warnings(repairs.describe())] == ["swapped_labels"]


@pytest.mark.parametrize(("domain_count", "expected"), [(2, []), (3, [1]), (8, [1])])
def test_find_mislabeled_domains_needs_a_majority(domain_count, expected):
    rng = np.random.default_rng(0)
    tables, labels = zip(*(make_wearer(rng, 120) for _ in range(domain_count)), strict=True)
    X, y, domains = pd.concat(tables), np.concatenate(labels), np.repeat(range(domain_count), 120)
    assert find_mislabeled_domains(domain_inputs(X, y, domains).problem) == []
    assert find_mislabeled_domains(domain_inputs(X, np.where(domains == 1, rotate(y), y), domains).problem) == expected


@pytest.mark.parametrize(("fold_sizes", "expected"), [([], False), ([48, 6], False), ([48, 54], True)])
def test_proven_relabeling_needs_every_fold(fold_sizes, expected):
    rng = np.random.default_rng(0)
    X, y = make_wearer(rng, 120)
    repairs = repair(make_wearer(rng, 60), [(X, rotate(y))])
    (source,) = repairs.relabel_proven_sources([np.arange(size) for size in fold_sizes])
    assert np.array_equal(source.y, y if expected else rotate(y))
    assert repairs.add_proxy_columns(np.arange(6))[0] is source
    assert repairs.describe()[0].labels.used == expected
