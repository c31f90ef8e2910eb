"""Measure the fidelity and latency of rule lists: python -m benchmarks.rules SUITE [--unlabeled] [GROUP ...]"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.datasets import import_suite, split_label
from benchmarks.server import run_server, train_tlf
from core.estimators.fitting import fit_model
from core.inputs import domain_inputs, transfer_inputs
from core.model.model import Model
from core.params import MetaForestParams, TLFParams
from core.rules.explainer import Explainer
from core.rules.known_rows import KnownRows, LabeledRows
from core.rules.selection import choose_rules, sample_selection_rows
from core.utils.arrays import Floats

TIMED_GROUPS = ("heart", "adult", "coil")
REQUESTS = 20


def fit_task(task: Any, with_unlabeled: bool) -> tuple[Model, KnownRows]:
    unlabeled = task.unlabeled if with_unlabeled else None
    if hasattr(task, "target"):
        transfer = transfer_inputs(*split_label(task.target), [split_label(task.source)], unlabeled)
        model, known_rows = fit_model(transfer, TLFParams()).model, KnownRows.from_problem(transfer.problem)
    else:
        rows = pd.concat(task.sources)
        domains = domain_inputs(*split_label(rows), rows.index.get_level_values(0), unlabeled)
        model, known_rows = fit_model(domains, MetaForestParams()).model, KnownRows.from_problem(domains.problem)
    X = model.schema.encode(task.test).X
    return model, replace(known_rows, test=LabeledRows.from_all_columns(X, np.full(len(X), -1)))


def compute_tree_fidelity(model: Model, X: Floats, test: Floats, leaf_count: int) -> float:
    """Return the fidelity of a scikit-learn tree fitted to the model's predictions on one-hot encoded `X`."""

    def encode_features(rows: Floats) -> Floats:
        columns = enumerate(model.schema.columns)
        return np.hstack(
            [
                rows[:, [index]] == np.arange(len(column.categories)) if column.categories else rows[:, [index]]
                for index, column in columns
            ]
        )

    tree = DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0)
    tree.fit(encode_features(X), model.decide(model.predict_proba(X)))
    return tree.score(encode_features(test), model.decide(model.predict_proba(test)))


def measure_rules(model: Model, known_rows: KnownRows) -> dict[str, float]:
    start = time.perf_counter()
    rule_set = choose_rules(model, known_rows)
    seconds = time.perf_counter() - start
    rule_list = Explainer(model, rule_set).rules()
    if known_rows.test is None or rule_list.fidelity is None or rule_list.fidelity_on != "test":
        raise RuntimeError("The fidelity was not measured on the test rows.")
    rows, synthetic_rows = sample_selection_rows(model, known_rows, np.random.default_rng(0))
    real_row_sets = [X for X in (rows.target, np.vstack([rows.target, rows.source])) if len(X)]
    leaf_count = max(2, len(rule_list.rules) + 1)
    return {
        "rules": 100 * rule_list.fidelity,
        "tree, real rows": 100
        * max(compute_tree_fidelity(model, X, known_rows.test.X, leaf_count) for X in real_row_sets),
        "tree, same rows": 100 * compute_tree_fidelity(model, synthetic_rows, known_rows.test.X, leaf_count),
        "size": len(rule_list.rules),
        "conditions": sum(len(rule.conditions) for rule in rule_list.rules) / max(len(rule_list.rules), 1),
        "ms to choose": 1000 * seconds,
    }


def measure_latencies(tasks: dict[str, Any]) -> Iterator[str]:
    with run_server() as (api, _):
        for group, task in tasks.items():
            files = ({"file": ("rows.csv", frame.to_csv(index=False))} for frame in (task.source, task.target))
            model_id = train_tlf(api, *(api.post("/v1/datasets", files=file).json()["id"] for file in files))
            cold_ms, *warm_ms = (
                1000 * api.get(f"/v1/models/{model_id}/rules").raise_for_status().elapsed.total_seconds()
                for _ in range(REQUESTS)
            )
            yield f"GET rules, {group}: {cold_ms:.1f} ms cold, {np.median(warm_ms):.1f} ms warm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains suite.py and its data")
    parser.add_argument("groups", nargs="*", help="such as heart, or unseen:heart for meta-forests; by default all")
    parser.add_argument("--unlabeled", action="store_true", help="train with the tasks' unlabeled rows")
    parser.add_argument("--tasks", type=int, help="the maximum number of tasks per group")
    arguments = parser.parse_intermixed_args()
    suite = import_suite(arguments.directory)
    groups = suite.TRANSFER | {f"unseen:{name}": tasks for name, tasks in suite.GENERALIZATION.items()}

    means = {}
    for name in arguments.groups or groups:
        tasks = islice(groups[name](), arguments.tasks)
        means[name] = pd.DataFrame(measure_rules(*fit_task(task, arguments.unlabeled)) for task in tasks).mean()
        print(f"{name} is done", file=sys.stderr)
    table = pd.DataFrame(means).T
    table.loc["mean"] = table.mean()
    print("Agreement with the model on the test rows, in %", table.round(1).to_string(), sep="\n")
    print(*measure_latencies({name: next(iter(groups[name]())) for name in TIMED_GROUPS}), sep="\n")


if __name__ == "__main__":
    main()
