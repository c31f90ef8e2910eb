import numpy as np
import pandas as pd
import pytest

import core
from core.inputs import transfer_inputs
from core.matching import build_match_warnings
from core.matching.sources import repair_sources
from tests.hospitals import make_foreign_patients, make_patients, split_label


def make_site(rng, row_count, site_std=0.0, column_count=12):
    """Make lognormal columns, each with a random site effect on its logarithm."""
    values = np.exp(3 + rng.normal(0, site_std, column_count) + rng.normal(0, 0.15, (row_count, column_count)))
    return pd.DataFrame(values).add_prefix("c"), rng.normal(size=row_count)


def repair(target, sources):
    return repair_sources(transfer_inputs(*target, sources, task="regression").problem, seed=0, apply=True)


def match_column(convert):
    rng = np.random.default_rng(0)
    (X, y), (source_X, source_y) = (make_site(rng, 200) for _ in range(2))
    X["c0"], source_X["c0"] = rng.normal(37, 0.8, 200), convert(rng.normal(37, 0.8, 200))
    return repair((X, y), [(source_X, source_y)]).describe()[0]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("name", ["chol", "cholesterol_mmol"])
def test_cholesterol_from_20_rows_is_exact_or_uncertain(name, seed):
    source = make_foreign_patients(300, 100 + seed).rename(columns={"cholesterol_mmol": name})
    (match,) = core.match_sources(*split_label(make_patients(20, seed)), [split_label(source)])
    (pair,) = [pair for pair in match.pairs if pair.source_column == name]
    assert (pair.column, pair.units.scale, pair.units.offset) == ("chol", 38.67, 0)
    assert (pair.relation == "same") == (pair.uncertain is None) == (name in match.maps().unit_map)


def test_fahrenheit_is_converted():
    (pair,) = match_column(lambda values: values * 1.8 + 32).pairs
    assert (pair.relation, pair.used) == ("same", True)
    assert (pair.units.scale, pair.units.offset) == pytest.approx((1 / 1.8, -32 / 1.8), rel=1e-5)


@pytest.mark.parametrize("convert", [lambda values: values + 4, lambda values: values * 5])
def test_shift_or_small_unknown_ratio_is_not_a_unit(convert):
    assert match_column(convert).pairs == []


@pytest.mark.parametrize(("scale", "offset"), [(25, 0), (30, -2000)])
def test_fitted_conversion_is_uncertain_and_not_accepted(scale, offset):
    match = match_column(lambda values: values * scale + offset)
    (pair,) = match.pairs
    assert (pair.relation, pair.uncertain, pair.used, match.maps().unit_map) == ("stand_in", "mapping", True, {})
    assert pair.units.scale == pytest.approx(1 / scale, rel=0.15)
    assert [warning.code for warning in build_match_warnings([match])] == ["other_units"]


def test_similar_name_with_other_magnitude_is_not_the_same_measurement():
    source = make_patients(300, 1)
    source = source.assign(chol=source.chol * 5).rename(columns={"chol": "chol_total"})
    (match,) = core.match_sources(*split_label(make_patients(200, 0)), [split_label(source)])
    assert [(pair.relation, pair.uncertain) for pair in match.pairs] == [("stand_in", "mismatch")]


@pytest.mark.parametrize("source_count", [1, 8])
def test_site_effects_are_rarely_repaired_as_units(source_count):
    repaired_count = 0
    for rng in map(np.random.default_rng, range(40)):
        target, *sources = (make_site(rng, 60, site_std=0.3) for _ in range(1 + source_count))
        repaired_count += bool(build_match_warnings(repair(target, sources).describe()))
    assert repaired_count <= 1


def test_other_sources_establish_the_unit_for_three_target_rows():
    rng = np.random.default_rng(0)
    (X, y), *others = (make_site(rng, 100, site_std=0.03) for _ in range(4))
    repairs = repair(make_site(rng, 3), [(X.assign(c1=X.c1 / 18.016), y), *others])
    np.testing.assert_allclose(repairs.sources[0].X, X)
    assert [len(match.pairs) for match in repairs.describe()] == [1, 0, 0, 0]


def test_all_sources_in_another_unit_are_converted():
    rng = np.random.default_rng(0)
    sources = [make_site(rng, 100, site_std=0.03) for _ in range(4)]
    repairs = repair(make_site(rng, 30), [(X.assign(c1=X.c1 * 60), y) for X, y in sources])
    for repaired, (X, _) in zip(repairs.sources, sources, strict=True):
        np.testing.assert_allclose(repaired.X, X, rtol=1e-5)
