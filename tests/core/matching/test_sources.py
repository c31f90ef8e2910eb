"""TLF with a source whose columns, get_warning_codes or labels differ from the target's."""

import numpy as np
import pytest

import core
from core.inputs import transfer_inputs
from core.matching.sources import repair_sources
from tests.hospitals import FOREIGN_COLUMN_NAMES, make_foreign_patients, make_patients, split_label, swap_labels

TEST = split_label(make_patients(2000, 9))


def fit_classifier(source, rows=30, **params):
    unlabeled = split_label(make_patients(300, 8))[0]
    model = core.TLFClassifier(random_state=0, **params)
    return model.fit(*split_label(make_patients(rows, 0)), sources=[source], unlabeled=unlabeled)


def get_warning_codes(model):
    return {warning.code for warning in model.report_.warnings}


@pytest.fixture(scope="module")
def clean_accuracy():
    model = fit_classifier(split_label(make_patients(800, 1)))
    (match,) = model.report_.matches
    assert (len(match.shared_columns), match.pairs, match.labels, get_warning_codes(model)) == (7, [], None, set())
    return model.score(*TEST)


def test_other_names_units_and_codes_are_repaired_and_reported(clean_accuracy):
    model = fit_classifier(split_label(make_foreign_patients(800, 1).assign(bed=np.arange(800) % 9)))
    (match,) = model.report_.matches
    assert model.score(*TEST) > clean_accuracy - 0.02
    assert get_warning_codes(model) == {"renamed_columns", "other_units", "other_codes"}
    assert {pair.column for pair in match.pairs if pair.used} == {*FOREIGN_COLUMN_NAMES, "sex", "weight"}
    assert (match.unpaired_columns, match.lacking_columns) == (["bed"], [])


@pytest.mark.parametrize(("names", "code"), [({"ill": "well", "well": "ill"}, "swapped"), ({"ill": "sick"}, "renamed")])
def test_labels_are_repaired(clean_accuracy, names, code):
    X, y = split_label(make_patients(800, 1))
    model = fit_classifier((X, y.replace(names)))
    assert model.score(*TEST) > clean_accuracy - 0.02
    assert f"{code}_labels" in get_warning_codes(model)
    assert model.report_.matches[0].labels.used


def test_label_map_disables_label_repair():
    model = fit_classifier(core.SourceTable(*split_label(swap_labels(make_patients(300, 1))), label_map={"ill": "ill"}))
    assert model.report_.matches[0].labels is None


def test_paper_variant_reports_without_repairing():
    model = fit_classifier(split_label(swap_labels(make_patients(300, 1))), variant="paper")
    assert not model.report_.matches[0].labels.used


def make_arrays(rows, seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, 4))
    X = factors @ np.random.default_rng(0).normal(size=(4, 14)) + rng.normal(size=(rows, 14))
    return X, factors[:, 0] + factors[:, 1] / 2


@pytest.mark.parametrize("estimator", [core.TLFClassifier, core.TLFRegressor])
def test_proxies_improve_model_of_arrays(estimator):
    def make_labeled(rows, seed):
        X, y = make_arrays(rows, seed)
        return X, y if estimator is core.TLFRegressor else np.digitize(y, [-0.5, 0.5])

    (X, y), test = make_labeled(800, 1), make_labeled(2000, 2)
    target_only, model = (
        estimator(random_state=0).fit(*make_labeled(20, 3), sources=sources, unlabeled=make_arrays(300, 4)[0])
        for sources in ([], [(X[:, ::-1] * 7 + 100, y)])
    )
    assert model.score(*test) > target_only.score(*test)
    assert {(pair.relation, pair.used) for pair in model.report_.matches[0].pairs} == {("stand_in", True)}


def test_source_with_shuffled_labels_gets_no_proxies():
    (X, y), (target_X, target_y) = make_arrays(400, 1), make_arrays(30, 2)
    source = X * 7 + 100, np.random.default_rng(1).permutation(y > 0)
    (match,) = core.TLFClassifier(random_state=0).fit(target_X, target_y > 0, sources=[source]).report_.matches
    assert (match.pairs, len(match.unpaired_columns)) == ([], 14)


def test_proxy_columns_do_not_depend_on_held_out_labels():
    (X, y), (target_X, target_y), train_rows = make_arrays(400, 1), make_arrays(40, 2), np.arange(10)

    def compute_proxies(labels, rows):
        repairs = repair_sources(transfer_inputs(target_X, labels, [(X, y > 0)]).problem, seed=0, apply=True)
        (source,) = repairs.add_proxy_columns(rows)
        assert source.column_indices.tolist() == list(range(14))
        return source.X

    changed = (target_y > 0) ^ (np.arange(40) >= 10)
    assert np.array_equal(compute_proxies(changed, train_rows), compute_proxies(target_y > 0, train_rows))
    assert not np.array_equal(compute_proxies(changed, None), compute_proxies(target_y > 0, None))


def test_class_absent_from_target_labels_transfers_through_proxies():
    rng = np.random.default_rng(0)
    centers = 2 * rng.normal(size=(6, 12))

    def draw_rows(y):
        return centers[y] + rng.normal(size=(len(y), 12)), y

    (X, y), (pool, classes) = draw_rows(np.arange(600) % 6), draw_rows(np.arange(300) % 6)
    model = core.TLFClassifier(random_state=0)
    model.fit(*draw_rows(np.repeat(range(5), [4, 4, 4, 4, 2])), sources=[(X[:, ::-1] * 7 + 100, y)], unlabeled=pool)
    probabilities = model.predict_proba(pool)[:, 5]
    assert np.median(probabilities[classes == 5]) > np.quantile(probabilities[classes != 5], 0.95)
