"""Tests of the text and SQL renderings of rule lists."""

import pandas as pd
import pytest
from sqlalchemy import create_engine

from core.rules.render import as_sql, as_text, format_rule
from core.rules.schemas import Condition
from tests.core.rules.cases import apply_rules, evaluate_in_sqlite, make_case, make_people_table


def make_condition(column, op, value=None, or_missing=False):
    return Condition(column=column, op=op, value=value, or_missing=or_missing)


def iterate_rule_lists():
    for seed, classes in [(0, 2), (1, 3), (2, 9)]:
        yield from (make_case(seed, classes).explainer.rules(limit=limit) for limit in (0, 40))


def make_new_rows():
    frame = make_people_table(300, 99)
    frame.loc[::9, "home town"] = "never seen"
    return frame


def test_format_rule_merges_ranges_and_quotes_names():
    conditions = [
        make_condition("age", ">", 40.0, True),
        make_condition("age", "<=", 52.5, True),
        make_condition("town", "not in", ["a, b", "Ely", "two\nlines"]),
        make_condition("x or y", "is present"),
    ]
    assert format_rule(conditions, "ill") == (
        'if (40 < age <= 52.5 or missing) and town not in {"a, b", Ely, "two\\nlines"} and "x or y" is present then ill'
    )


def test_as_text_lists_rules_evidence_and_fidelity():
    listed = make_case().explainer.rules(limit=2)
    lines = as_text(listed).splitlines()
    counts = listed.rules[0].evidence.target
    assert [lines[0], lines[4], lines[8]] == [
        f" 1. {listed.rules[0].text}",
        f" 2. {listed.rules[1].text}",
        f"otherwise {listed.default}",
    ]
    assert lines[1].startswith(f"      target: {counts.correct} of {counts.support} right")
    assert f"{listed.fidelity:.1%}" in lines[-1]


@pytest.mark.parametrize("time", ["", " 00:00:00"])
def test_sql_in_sqlite(time):
    frame = make_new_rows()
    for listed in iterate_rule_lists():
        predictions = evaluate_in_sqlite(as_sql(listed), frame.assign(seen=frame["seen"] + time))
        assert predictions == apply_rules(listed.model_dump(), frame).tolist()


def test_sql_in_postgresql(create_database):
    frame = make_new_rows()
    engine = create_engine(create_database("postgresql").replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        frame.assign(seen=pd.to_datetime(frame["seen"])).to_sql("people", connection)
        for listed in iterate_rule_lists():
            rows = connection.connection.driver_connection.execute(
                f"SELECT {as_sql(listed)} FROM people ORDER BY index"
            )
            assert [prediction for (prediction,) in rows] == apply_rules(listed.model_dump(), frame).tolist()
    engine.dispose()
