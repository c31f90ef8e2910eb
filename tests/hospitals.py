"""Synthetic patients at two hospitals that record the same variables with different names, units and codes."""

import numpy as np
import pandas as pd

FOREIGN_COLUMN_NAMES = {"age": "v1", "chol": "cholesterol_mmol", "pressure": "v2", "marker": "v3", "ward": "v4"}


def make_patients(rows, seed):
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=rows)
    sex = rng.random(rows) < 0.7
    table = pd.DataFrame(
        {
            "age": (55 + 7 * frailty + rng.uniform(-10, 10, rows)).round(),
            "sex": sex.astype(int),
            "weight": (68 + 14 * sex + rng.normal(0, 8, rows)).round(1),
            "chol": np.exp(5.4 + 0.08 * frailty + rng.normal(0, 0.15, rows)).round(),
            "pressure": (130 - 8 * frailty + rng.normal(0, 10, rows)).round(),
            "marker": np.exp(0.7 * frailty + rng.normal(0, 0.7, rows)).round(2),
            "ward": rng.choice(["cardiology", "surgery", "geriatrics"], rows, p=[0.6, 0.3, 0.1]),
        }
    )
    return table.assign(diagnosis=np.where(frailty + 0.6 * sex + rng.normal(0, 0.3, rows) > 0.4, "ill", "well"))


def make_foreign_patients(rows, seed):
    """Return patients with other column names, cholesterol in mmol/L, weight in pounds and sex in letters."""
    table = make_patients(rows, seed)
    table = table.assign(chol=table.chol / 38.67, weight=table.weight * 2.20462, sex=table.sex.map({1: "m", 0: "f"}))
    return table.round(2).rename(columns=FOREIGN_COLUMN_NAMES)


def swap_labels(table):
    return table.assign(diagnosis=table.diagnosis.map({"ill": "well", "well": "ill"}))


def split_label(table):
    return table.drop(columns="diagnosis"), table.diagnosis
