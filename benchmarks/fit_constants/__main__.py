"""Fits `STACKING` of core/hyperparameters.py on the data sets in a directory.

    python -m benchmarks.fit_constants DIRECTORY [--tasks 14] [--write]

Each subdirectory holds a CSV file for each domain of one data set, or files with a `domain` column. The outcome is in
the column `label`. The output compares each data set's score with that under priors that were fitted without it.
"""

import argparse
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.fit_constants.fitting import compute_relative_loss, fit_params, fit_priors, predict_test_scores
from benchmarks.fit_constants.records import Record, record_task
from benchmarks.fit_constants.tasks import Domains, draw_task, is_regression, read_datasets
from core import hyperparameters as hp
from core.errors import InputError
from core.params import TaskType
from core.utils.threads import limit_blas_threads


def record_dataset(name: str, domains: Domains, task_count: int, seed: int) -> list[dict[str, Record]]:
    warnings.simplefilter("ignore", UserWarning)
    task_type: TaskType = "regression" if is_regression(domains) else "classification"
    rng, records = np.random.default_rng([seed, crc32(name.encode())]), []
    for _ in range(task_count):
        with suppress(InputError):  # as when a draw has one class only
            records.append(record_task(draw_task(domains, rng), task_type))
    return records


def score_left_out(by_dataset: Mapping[str, list[Record]], params: hp.StackingParams) -> pd.DataFrame:
    """Return each data set's geometric mean loss under `params`, and under priors fitted from zero on other data."""
    names, losses = list(by_dataset), {}
    for fold in range(hp.FOLD_COUNT):
        held_out = names[fold :: hp.FOLD_COUNT]
        training = [record for name in names if name not in held_out for record in by_dataset[name]]
        left_out = fit_priors(training, params._replace(priors=dict.fromkeys(params.priors, 0.0)))
        for name in held_out:
            losses[name] = {
                column: np.mean(
                    [
                        np.log(compute_relative_loss(record, predict_test_scores(record, values))[0] + 0.01)
                        for record in by_dataset[name]
                    ]
                )
                for column, values in (("fitted", params), ("left out", left_out))
            }
    table = pd.DataFrame(losses).T.sort_index()
    table.loc["mean"] = table.mean()
    return np.exp(table)


@limit_blas_threads()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tasks", type=int, default=14, help="for each data set")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="store the result; run `ruff format` afterwards")
    args = parser.parse_args()
    datasets = dict(read_datasets(args.directory))
    results = Parallel(n_jobs=-1)(
        delayed(record_dataset)(*dataset, args.tasks, args.seed) for dataset in datasets.items()
    )
    fitted = {}
    for stage, params in hp.STACKING.items():
        by_dataset = {
            name: [task[stage] for task in tasks if stage in task]
            for name, tasks in zip(datasets, results, strict=True)
        }
        by_dataset = {name: records for name, records in by_dataset.items() if records}
        fitted[stage] = fit_params([record for records in by_dataset.values() for record in records], params)
        print(f"\n{stage}: {fitted[stage]}\n{score_left_out(by_dataset, fitted[stage]).round(3)}", flush=True)
    if args.write:
        path = Path(hp.__file__)
        source = re.sub(r"(?ms)^STACKING = .*", f"STACKING = {fitted!r}\n", path.read_text(encoding="utf-8"))
        path.write_text(source, encoding="utf-8")


if __name__ == "__main__":
    main()
