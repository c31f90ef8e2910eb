import numpy as np
import pandas as pd
import pytest

import core
from tests.service import make_clinic_table

COLUMNS = ["age", "pain", "pressure"]
SOURCE, TARGET = make_clinic_table(300), make_clinic_table(40, 1)
TEST = (
    make_clinic_table(200, 2).dropna().eval("pressure = pressure + 0.01")
)  # so that no row equals a training row by chance


def fit_classifier(**settings):
    sources = [(SOURCE[COLUMNS], SOURCE["diagnosis"])]
    return core.TLFClassifier(n_jobs=1, **settings).fit(TARGET[COLUMNS], TARGET["diagnosis"], sources=sources)


@pytest.fixture(scope="module")
def strong_model():
    return fit_classifier()


@pytest.fixture(scope="module")
def weak_model():
    return fit_classifier(exclude=["age"])


def test_compare_is_antisymmetric(strong_model, weak_model):
    result, mirrored = (
        core.compare(*pair, TEST, TEST["diagnosis"])
        for pair in ((strong_model, weak_model), (weak_model, strong_model))
    )
    assert (result.verdict, mirrored.verdict) == ("better", "worse")
    hits, other_hits = ((model.predict(TEST) == TEST["diagnosis"]).mean() for model in (strong_model, weak_model))
    assert result.difference.difference == pytest.approx(hits - other_hits)
    assert 0 < result.difference.interval[0] < result.difference.difference < result.difference.interval[1]
    assert result.metrics.accuracy == mirrored.other_metrics.accuracy


def test_compare_with_itself_finds_no_difference(strong_model):
    assert core.compare(strong_model, strong_model, TEST, TEST["diagnosis"]).verdict == "no_difference"


def test_compare_excludes_training_rows(strong_model, weak_model, tmp_path):
    rows = pd.concat([TEST, TARGET.dropna()])
    result = core.compare(strong_model, weak_model, rows, rows["diagnosis"])
    assert result.rows_left_out >= len(TARGET.dropna())
    assert result.difference == core.compare(strong_model, weak_model, TEST, TEST["diagnosis"]).difference
    with pytest.raises(core.InputError, check=lambda error: error.code == "all_rows_trained_on"):
        core.compare(strong_model, weak_model, TARGET.dropna(), TARGET.dropna()["diagnosis"])
    weak_model.save(tmp_path / "model")
    (warning,) = core.compare(strong_model, core.load(tmp_path / "model"), rows, rows["diagnosis"]).warnings
    assert "the other model" in warning


def test_grouped_duplicates_do_not_narrow_interval(strong_model, weak_model):
    duplicated = pd.concat([TEST] * 9)
    original, ungrouped, grouped = (
        np.ptp(core.compare(strong_model, weak_model, rows, rows["diagnosis"], groups=groups).difference.interval)
        for rows, groups in ((TEST, None), (duplicated, None), (duplicated, duplicated.index))
    )
    assert grouped == pytest.approx(original, rel=0.05)
    assert ungrouped == pytest.approx(original / 3, rel=0.05)


def test_compare_returns_unknown_verdict_for_three_rows(strong_model, weak_model):
    assert core.compare(strong_model, weak_model, TEST[:3], TEST["diagnosis"][:3]).verdict == "unknown"
