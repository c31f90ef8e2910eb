import numpy as np
import pandas as pd
import pytest

import core
from core.inputs import domain_inputs, plan_domains
from tests.hospitals import FOREIGN_COLUMN_NAMES, make_foreign_patients, make_patients, split_label

NAMES = ["north", "south", "abroad"]


def build_inputs(*tables, unlabeled=None, task=None):
    sources = [core.SourceTable(*split_label(table), name=name) for table, name in zip(tables, NAMES, strict=False)]
    return plan_domains(sources, unlabeled, task=task).encode()


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_domain_with_other_names_and_codes_is_repaired(task):
    def with_outcome(table):
        return table.assign(diagnosis=(table.diagnosis == "ill") * 2.5) if task == "regression" else table

    inputs, expected = (
        build_inputs(*map(with_outcome, [make_patients(300, 0), make_patients(300, 1), make(300, 2)]), task=task)
        for make in (make_foreign_patients, make_patients)
    )
    (match,) = inputs.matches
    assert match.source == "abroad"
    assert {pair.column: pair.source_column for pair in match.pairs if pair.used} == {
        **FOREIGN_COLUMN_NAMES,
        "sex": "sex",
    }
    rows = inputs.problem.domain_indices == inputs.problem.domain_names.index("abroad")
    assert np.corrcoef(inputs.problem.rows.X[rows].T, expected.problem.rows.X[rows].T).diagonal(7).min() > 0.99
    assert expected.matches == []


def test_proxies_without_transfer_gain_are_not_used():
    table = make_patients(300, 2)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    inputs = build_inputs(
        make_patients(300, 0), make_patients(300, 1), table.drop(columns=["age", "marker"]).join(noise)
    )
    (match,) = inputs.matches
    assert (match.pairs, match.lacking_columns, match.unpaired_columns) == ([], ["age", "marker"], ["a", "b"])
    assert np.isnan(inputs.problem.rows.X[600:, 0]).all()


def test_unlabeled_rows_select_reference_names_of_two_sources():
    inputs = build_inputs(
        make_foreign_patients(300, 0), make_patients(300, 1), unlabeled=split_label(make_patients(50, 2))[0]
    )
    assert inputs.problem.rows.X.shape[1] == 7
    assert not np.isnan(inputs.problem.rows.X).any()


def test_domains_in_one_table_are_matched_and_reported():
    third = make_patients(200, 2).rename(columns=FOREIGN_COLUMN_NAMES)
    X, y = split_label(
        pd.concat([make_patients(200, 0), make_patients(200, 1), third.assign(weight=third.weight * 2.2)])
    )
    domains, unlabeled = np.repeat(NAMES, 200), split_label(make_patients(50, 3))[0]
    assert not np.isnan(domain_inputs(X, y, domains, unlabeled).problem.rows.X).any()
    report = core.MetaForestClassifier(random_state=0).fit(X, y, domains=domains, unlabeled=unlabeled).report_
    assert [(warning.columns, warning.sources) for warning in report.warnings if warning.code == "other_units"] == [
        (["weight"], ["abroad"])
    ]
    assert [match.source for match in report.matches] == ["abroad"]
