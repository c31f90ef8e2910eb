"""Tests of merging clauses and rounding their thresholds."""

import numpy as np
import pandas as pd
import pytest

from core.rules.clauses import Clause, find_roundest_date, find_roundest_number, match_rules, merge_clauses


def make_random_clause(rng):
    column, or_missing = int(rng.integers(2)), bool(rng.random() < 0.7)
    if rng.random() < 0.1:
        return Clause(column, rng.choice(["is missing", "is present"]))
    if column:
        return Clause(
            1,
            rng.choice(["in", "not in"]),
            codes=tuple(np.flatnonzero(rng.random(5) < 0.5)),
            or_missing=or_missing,
        )
    return Clause(0, rng.choice(["<=", ">"]), rng.choice([*range(5), np.inf]), or_missing=or_missing)


def test_merged_clauses_cover_the_same_rows():
    rng = np.random.default_rng(0)
    X = np.stack(np.meshgrid(*[[np.nan, *range(-1, 6)]] * 2), axis=-1).reshape(-1, 2)
    for _ in range(1000):
        clauses = [make_random_clause(rng) for _ in range(rng.integers(1, 6))]
        merged = merge_clauses(clauses)
        assert np.array_equal(*match_rules([clauses, merged], X)), clauses
        assert len({(clause.column, clause.op) for clause in merged}) == len(merged)
        assert all(np.isfinite(clause.threshold) for clause in merged)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (54, 55, 54),
        (47, 61, 50),
        (0.123, 0.1301, 0.13),
        (-3, 900, 0),
        (0, 1, 0),
        (-1, 0, -1),
        (-0.26, -0.11, -0.2),
        (10, 20, 10),
        (11, 20, 16),
        (999.5, 1e6, 500_000),
        (1.2e-9, 2.7e-9, 2e-9),
        (3e38, 3.4e38, 3e38),
        (0.1 + 0.2, np.nextafter(0.1 + 0.2, 1), 0.1 + 0.2),
    ],
)
def test_find_roundest_number(low, high, expected):
    assert find_roundest_number(float(low), float(high)) == expected


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("2019-11-03", "2020-01-02", "2020-01-01"),
        ("2020-02-03", "2020-03-02", "2020-03-01"),
        ("2020-02-29", "2020-03-01", "2020-02-29"),
        ("1950-02-03 10:15", "1950-02-03 11:20", "1950-02-03 11:00"),
        ("2020-02-03 10:15:00.2", "2020-02-03 10:15:00.3", "2020-02-03 10:15:00.2"),
    ],
)
def test_find_roundest_date(low, high, expected):
    low, high, expected = (pd.Timestamp(text).timestamp() for text in (low, high, expected))
    assert find_roundest_date(low, high) == expected
