"""SHDA, and the script that prints the paper's tables."""

import numpy as np
import pytest

from benchmarks.paper_tables import main
from benchmarks.shda import PENALTY, compute_column_contributions, fit_projection
from tests.core.estimators.test_contract import make_patients
from tests.core.models import small_model


def test_column_contribution_halves_with_each_level():
    assert compute_column_contributions(small_model().merge_trees(), np.array([2, 4, 5])).tolist() == [
        [0.5, 0],
        [0.5, 0.25],
        [0, 0],
    ]


def test_projection_is_shrunk_and_non_negative():
    # With one pivot for each source column, an entry minimizes (t - p)^2 / 2 + lambda p, so p = t - lambda or 0.
    actual = fit_projection(np.eye(2), np.array([[0.5, 0, -1], [0.25, 0, 1]])).toarray()
    assert actual == pytest.approx(np.array([[0.5 - PENALTY, 0, 0], [0.25 - PENALTY, 0, 1 - PENALTY]]))


def test_main_prints_measured_and_published_values(tmp_path, capsys):
    for seed, name in enumerate(["coil/a_src", "coil/a_tar", "keel/yeast1"]):
        X, y = make_patients(200, seed)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        X.assign(label=np.where(y == "ill", "positive", "negative")).to_csv(tmp_path / f"{name}.csv", index=False)
    main([str(tmp_path), "--repeats", "1", "--tables", "VII", "IX", "ablation"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    coil, ablation = (line for line in lines if line[:1] == ["coil"])
    assert float(coil[1]) > 85
    assert coil[-4:] == ["14.9", "76.5", "79.7", "87.0"]
    assert len(ablation) == 5
    assert ["paper's", "TLF-C", "0.654", "0.605", "0.629"] in lines
