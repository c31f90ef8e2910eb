import re
from dataclasses import replace

import numpy as np
import pytest

from core import TLFClassifier
from core.evaluation import InputChecks, Metrics, add_reference_profile
from core.problem import LabeledData, TransferProblem
from tests.core.models import small_model
from tests.service import make_clinic_table

FULL, NO_AGE, NO_TOWN, EMPTY = [30, 1], [np.nan, 1], [30, np.nan], [np.nan, np.nan]


@pytest.mark.parametrize(
    ("importances", "rows", "expected"),
    [
        ([0.8, 0.2], [NO_AGE], r"^[^']*'age'[^,]*,\D*$"),
        ([0.8, 0.2], [EMPTY, NO_AGE, FULL], r"'age'.* 2 .* 3 "),
        ([0.5, 0.5], [EMPTY], "'age', 'town'"),
        ([0.8, 0.2], [NO_TOWN], None),
        ([0.8, 0.2], [NO_AGE, FULL, FULL], None),
        (None, [EMPTY], None),
    ],
)
def test_missing_important_columns_give_warning(importances, rows, expected):
    checks = InputChecks(replace(small_model(), importances=importances and np.array(importances)))
    for row in rows:
        checks.add(np.array([row], float))
    assert [bool(re.search(expected or "", warning)) for warning in checks.get_warnings()] == [True] * bool(expected)


def test_estimator_warns_of_empty_column_and_other_units():
    table = make_clinic_table(200)
    X, y = table.drop(columns="diagnosis"), table.diagnosis
    model = TLFClassifier(n_trees=10, n_jobs=1).fit(X, y)
    with pytest.warns(UserWarning, match="'age'"):
        model.predict(X.assign(age=np.nan))
    with pytest.warns(UserWarning, match=r"'age'.* 200 "):
        model.predict(X.assign(age=365 * X.age))


def test_column_that_was_mostly_empty_in_training_gives_no_warning():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.where(rng.random(400) < 0.7, np.nan, rng.normal(size=400)), rng.integers(2, size=400)])
    problem = TransferProblem(LabeledData(X, np.arange(400) % 2, np.array([False, True])), (), None, ("sick", "well"))
    model = replace(small_model(), importances=np.array([0.9, 0.1]))
    for reference_model, warning_count in [(model, 1), (add_reference_profile(model, problem, Metrics(rows=0)), 0)]:
        checks = InputChecks(reference_model)
        checks.add(X)
        assert len(checks.get_warnings()) == warning_count
