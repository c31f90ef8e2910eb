"""Synthetic tables and models, and a reference client that applies rules to raw values as documented."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from core.estimators.predictor import Predictor
from core.inputs import transfer_inputs
from core.learners.forest.grower import grow_forest
from core.model import ClassificationHead, Model
from core.problem import LabeledData
from core.rules.explainer import Explainer
from core.rules.known_rows import KnownRows
from core.rules.selection import choose_rules

TOWNS = ["Åre", "O'Neill", 'the "Hill"', "a, b", "100%", "Ely"]


def make_people_table(rows, seed, classes=2):
    """Make columns of every kind, with missing values and special characters. The label ignores only `noise`."""
    rng = np.random.default_rng(seed)
    age, dose = rng.integers(18, 90, rows), rng.lognormal(-7, 1, rows)
    town, day = rng.choice(TOWNS, rows), rng.integers(0, 2000, rows)
    score = age / 20 + np.log(dose) / 2 + 1.5 * np.isin(town, TOWNS[:3]) + day / 700 + rng.normal(0, 0.3, rows)
    frame = pd.DataFrame(
        {
            "age": age.astype(float),
            'dose "mg"': dose,
            "home town": town,
            "seen": (pd.Timestamp("2019-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d"),
            "noise": rng.normal(0, 1e9, rows),
        }
    ).mask(rng.random((rows, 5)) < 0.08)
    edges = np.linspace(0, 2.8, classes + 1)[1:-1]
    return frame.assign(label=[f"it's {level}" for level in np.searchsorted(edges, score)])


def split_label(frame):
    return frame.drop(columns="label"), frame["label"]


@dataclass
class Case:
    tables: dict
    model: Model
    known: KnownRows
    explainer: Explainer

    def predict(self, frame):
        return Predictor(self.model).predict(frame)


@cache
def make_case(seed=0, classes=2, inverse_temperature=0.0, absent=None):
    """Train a forest on 300 target rows, with test rows and a source that may lack the column `absent`."""
    target, source, test = (
        make_people_table(rows, 3 * seed + index, classes) for index, rows in enumerate((300, 500, 400))
    )
    source = source.drop(columns=absent or [])
    inputs = transfer_inputs(*split_label(target), [split_label(source)])
    rows, labels = inputs.problem.target, inputs.problem.classes
    forest = grow_forest(rows.X, rows.y, n_classes=classes, n_trees=40, seed=seed, categorical=rows.categorical)
    model = Model(inputs.schema, [forest], [1], ClassificationHead(labels, inverse_temperature))
    test_rows = LabeledData(model.schema.encode(test).X, np.searchsorted(labels, test["label"]), rows.categorical)
    known = KnownRows.from_problem(inputs.problem, test_rows)
    tables = {"target": target, "source": source, "test": test}
    return Case(tables, model, known, Explainer(model, choose_rules(model, known, seed)))


def is_satisfied(condition, row):
    cell, op, value = row[condition["column"]], condition["op"], condition["value"]
    if pd.isna(cell):
        return op == "is missing" or condition["or_missing"]
    match op:
        case "<=":
            return cell <= value
        case ">":
            return cell > value
        case "in" | "not in":
            return (cell in value) == (op == "in")
    return op == "is present"


def find_satisfied_rules(rules, row):
    return [
        index
        for index, rule in enumerate(rules)
        if all(is_satisfied(condition, row) for condition in rule["conditions"])
    ]


def find_deciding_rules(listed, frame):
    """Return the index of the first rule that each row satisfies, or the rule count for the default."""
    return np.array(
        [[*find_satisfied_rules(listed["rules"], row), len(listed["rules"])][0] for row in frame.to_dict("records")]
    )


def apply_rules(listed, frame):
    return np.array([*(rule["prediction"] for rule in listed["rules"]), listed["default"]])[
        find_deciding_rules(listed, frame)
    ]


def assert_counts(listed, group, frame, label="label"):
    decider = find_deciding_rules(listed, frame)
    default = {"prediction": listed["default"], "evidence": listed["default_evidence"]}
    for index, rule in enumerate([*listed["rules"], default]):
        counts, is_correct = rule["evidence"][group], (frame[label] == rule["prediction"]).to_numpy()
        assert (counts["support"], counts["correct"]) == ((decider == index).sum(), is_correct[decider == index].sum())
        assert counts["share"] == (decider == index).mean()
        if counts["support"]:
            low, high = counts["confidence_interval"]
            assert low <= counts["confidence"] == is_correct[decider == index].mean() <= high
            assert np.isclose(counts["lift"], counts["confidence"] / is_correct.mean())
        else:
            assert counts["confidence"] is counts["confidence_interval"] is counts["lift"] is None


def evaluate_in_sqlite(expression, frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("people", connection, index=False)
        return [value for (value,) in connection.execute(f"SELECT {expression} FROM people ORDER BY rowid")]
