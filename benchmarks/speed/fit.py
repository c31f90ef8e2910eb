"""A default TLF fit including validation, against ADAPT, on the first task of each group with shared columns.

Each time is the minimum over the fits that start within 4 seconds, after a warm-up fit on the first task. Graftwood
gets the frames unchanged. ADAPT gets float32 arrays of the shared columns, with text one-hot encoded and NaN replaced
by medians, which is not timed; it does no validation. TrAdaBoost has 10 rounds of 20-tree forests, on one thread or on
all cores, whichever is faster. TransferForest's time includes its source forest of 100 trees; it runs with its default,
which relabels leaves, and with SER. A peer has a timeout of 40 seconds per task, including repeats.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed.contenders import trainers
from benchmarks.speed.markdown import Outcome, print_accuracy_table
from benchmarks.speed.options import CORES, Options
from benchmarks.speed.peers import PeerProcess

GROUPS = ["heart", "gas", "adult", "mnist_usps", "coil", "office_caltech", "reuters"]
PEERS: dict[str, Callable[[trainers.TransferCase], Outcome]] = {
    "TrAdaBoost": trainers.time_tradaboost,
    "TransferForest": partial(trainers.time_transfer_forest, "relabel"),
    "TransferForest, SER": partial(trainers.time_transfer_forest, "ser"),
}
TIMEOUT_SECONDS = 40


def encode_frames(frames: list[pd.DataFrame]) -> list[np.ndarray]:
    """Encode the source, target and test frames. The encoding is fitted on the first two only."""
    training_features = pd.get_dummies(pd.concat(frames[:2], join="inner")).astype(np.float32)
    encoded = (pd.get_dummies(frame).reindex(columns=training_features.columns, fill_value=0) for frame in frames)
    medians = training_features.median().fillna(0).to_numpy()
    return [np.where(np.isnan(X), medians, X) for X in (frame.to_numpy(np.float32) for frame in encoded)]


def time_task(task: Any, graftwood: PeerProcess, adapt: PeerProcess, options: Options) -> dict[str, Outcome]:
    tables = [task.source, task.target, task.test]
    classes = pd.Index(pd.concat([table["label"] for table in tables]).unique())
    labels = [classes.get_indexer(table["label"]) for table in tables]
    frames = [table.drop(columns="label") for table in tables]

    def make_case(features: list[Any]) -> trainers.TransferCase:
        source, target, test = zip(features, labels, strict=True)
        return trainers.TransferCase(source, target, test, len(CORES), options.select(4, 0))

    array_case, timeout = make_case(encode_frames(frames)), options.select(TIMEOUT_SECONDS, 600)
    return {"Graftwood": graftwood.call(trainers.time_transfer_graftwood, make_case(frames))} | {
        name: adapt.call(fit, array_case, timeout=timeout) for name, fit in PEERS.items()
    }


def run(options: Options) -> None:
    def run_cases() -> Iterator[tuple[str, dict[str, Outcome]]]:
        with closing(PeerProcess(None)) as graftwood, closing(PeerProcess("adapt")) as adapt:
            for group in options.select(GROUPS, GROUPS[:1]):
                task = options.load_first_task(group)
                title = f"{group}, {len(task.source):,} + {len(task.target)} x {task.target.shape[1] - 1:,}"
                yield title, time_task(task, graftwood, adapt, options)

    print_accuracy_table("A whole TLF fit: time and accuracy", ["Graftwood", *PEERS], run_cases())
