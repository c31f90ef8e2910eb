"""The `examples` command and its tables: real measurements, assigned to simulated sites."""

from argparse import Namespace

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits

from app.cli.errors import CommandError

LABEL_COLUMN, ID_COLUMN = "digit", "envelope"
SOURCE_FILES = ("north.csv", "east.csv", "south.csv")
TARGET_FILE, TEST_FILE, UNLABELED_FILE = "target.csv", "test.csv", "new.csv"
ROW_COUNTS = {**dict.fromkeys(SOURCE_FILES, 400), TARGET_FILE: 50, TEST_FILE: 542, UNLABELED_FILE: 5}
ZONE_ROW_STARTS = {"top": 0, "upper": 2, "lower": 4, "bottom": 6}  # pixel indices
ZONE_COLUMN_STARTS = {"left": 0, "middle": 3, "right": 5}
GAIN_SIGMA, MAX_OFFSET = 0.15, 8

DIGITS_DESCRIPTION = (
    "The tables are made from the 1,797 handwritten digits that scikit-learn bundles (E. Alpaydin, UCI). Each column "
    "is the ink in one of 12 zones of the image. The offices are simulated: rows are assigned to them at random, "
    "and each office's scanner applies a random gain and offset to each zone."
)

OUTCOME_COLUMN, YOUNGER_FILE, OLDER_FILE, OLDER_TEST_FILE = "progression", "younger.csv", "older.csv", "older_test.csv"
SPLIT_AGE, OLDER_LABEL_COUNT = 60, 25
DIABETES_DESCRIPTION = (
    "The 442 diabetes patients that scikit-learn bundles (Efron, Hastie, Johnstone and Tibshirani, 2004), split at the "
    f"age of {SPLIT_AGE}. The outcome measures how far the disease had progressed after a year."
)


def build_digit_tables() -> dict[str, pd.DataFrame]:
    """Return the digit tables by file name. The result is deterministic."""
    digits, rng = load_digits(), np.random.default_rng(0)
    zones = np.add.reduceat(
        np.add.reduceat(digits.images, [*ZONE_ROW_STARTS.values()], axis=1), [*ZONE_COLUMN_STARTS.values()], axis=2
    )
    zone_names = [f"{row}_{column}" for row in ZONE_ROW_STARTS for column in ZONE_COLUMN_STARTS]
    features = pd.DataFrame(zones.reshape(len(zones), -1), columns=zone_names)
    row_splits = np.split(rng.permutation(len(features)), np.cumsum(list(ROW_COUNTS.values()))[:-1])
    scanners = {
        office: (rng.lognormal(0, GAIN_SIGMA, len(zone_names)), rng.uniform(0, MAX_OFFSET, len(zone_names)))
        for office in (*SOURCE_FILES, TARGET_FILE)
    }
    tables = {}
    for name, rows in zip(ROW_COUNTS, row_splits, strict=True):
        gain, offset = scanners.get(name, scanners[TARGET_FILE])
        table = (features.iloc[rows] * gain + offset).round().astype(int).reset_index(drop=True)
        if name == UNLABELED_FILE:
            table.insert(0, ID_COLUMN, [f"E{number + 1}" for number in table.index])
        else:
            table[LABEL_COLUMN] = digits.target[rows]
        tables[name] = table
    return tables


def build_diabetes_tables() -> dict[str, pd.DataFrame]:
    rows = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": OUTCOME_COLUMN})
    older = rows[rows["age"] >= SPLIT_AGE]
    return {
        YOUNGER_FILE: rows.drop(older.index),
        OLDER_FILE: older[:OLDER_LABEL_COUNT],
        OLDER_TEST_FILE: older[OLDER_LABEL_COUNT:],
    }


def encode_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def build_example_files() -> dict[str, bytes]:
    return {name: encode_csv(table) for name, table in (build_digit_tables() | build_diabetes_tables()).items()}


def run_examples(arguments: Namespace) -> None:
    files = {arguments.output_directory / name: content for name, content in build_example_files().items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise CommandError(f"{path} exists with different content. Move it, or choose another directory.")
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
        print(path)
