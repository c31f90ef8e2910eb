"""Reproduce tables VI to IX of the TLF paper, next to the published values.

    python -m benchmarks.paper_tables DIRECTORY [DATASET ...] [--repeats 10] [--tables VI VII VIII IX ablation]
        [--methods paper no_source ...]

DIRECTORY contains `<data set>/<domain>.csv` (or `.csv.gz`) with the class in the column `label`. Every ordered pair of
domains is a task, except that `<task>_src` pairs only with `<task>_tar`. Table IX reads `keel/segment0` and
`keel/yeast1`.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import split_label
from benchmarks.shda import fit_shda
from core.estimators.predictor import count_threads
from core.inputs import transfer_inputs
from core.params import TLFParams
from core.problem import TransferProblem
from core.studies.methods import (
    SHARED_COLUMN_METHODS,
    TRANSFER_METHODS,
    Method,
    MethodRun,
    get_shared_column_mask,
    run_methods,
    wrap_forest_method,
)
from core.studies.splits import generate_label_splits, resolve_label_counts
from core.studies.statistics import compare_methods

PROJECTED = {"project_shared": True}
PAPER = TRANSFER_METHODS["paper"]
METHODS: dict[str, Method] = TRANSFER_METHODS | {
    "no_source": lambda problem, params, config: PAPER(replace(problem, sources=()), params, config),
    "projected": lambda problem, params, config: PAPER(problem, params.model_copy(update=PROJECTED), config),
    "shda": wrap_forest_method(fit_shda),
}
HISTOGRAMS = ("office_caltech_surf",)  # count features, which the literature normalizes by row sum
LABEL_FRACTIONS = {"VI": 0.05, "VII": 0.5, "VIII": 0.9}
PUBLISHED_METHODS = ["paper's RF-S", "paper's RF-T", "paper's SHDA", "paper's TLF"]
# Rahman and Islam, "A Framework for Supervised Heterogeneous Transfer Learning using Dynamic Distribution Adaptation
# and Manifold Regularization": tables VI, VII and VIII by directory name, and table IX's precision, recall and F1.
PUBLISHED = {
    "pie": [(8.6, 8.3, 27.8, 47.2), (8.6, 40.2, 58.7, 64.4), (8.5, 61.5, 68.7, 71.6)],
    "office_caltech_surf": [(14.9, 19.5, 28.9, 40.0), (15.4, 39.2, 57.7, 62.5), (16.2, 60.2, 67.5, 72.5)],
    "newsgroups": [(37.6, 45.8, 56.0, 64.0), (38.6, 58.3, 71.5, 81.7), (39.4, 65.1, 81.6, 92.3)],
    "vlsc": [(22.2, 23.5, 47.7, 65.1), (23.2, 57.5, 53.6, 68.5), (22.7, 66.5, 71.7, 74.5)],
    "reuters": [(33.2, 38.5, 51.7, 61.5), (33.1, 59.6, 69.5, 79.5), (32.5, 67.5, 83.2, 87.3)],
    "mnist_usps": [(13.8, 21.2, 40.6, 56.8), (14.5, 57.3, 67.5, 78.7), (15.3, 74.2, 81.2, 92.3)],
    "coil": [(14.8, 41.4, 63.1, 74.6), (14.9, 76.5, 79.7, 87.0), (15.2, 84.5, 90.1, 94.4)],
}
PUBLISHED_RARE = {
    "segment0": {"SHDA": (0.715, 0.642, 0.676), "TLF": (0.812, 0.700, 0.752), "TLF-C": (0.914, 0.846, 0.879)},
    "yeast1": {"SHDA": (0.425, 0.408, 0.416), "TLF": (0.501, 0.452, 0.475), "TLF-C": (0.654, 0.605, 0.629)},
}
RARE_CLASS = "positive"
ABLATION: dict[str, dict[str, float]] = {
    "all terms": {},
    "no ridge": {"ridge": 0},
    "no MMD": {"mmd": 0},
    "no manifold": {"manifold": 0},
}


def read_domains(directory: Path) -> dict[str, pd.DataFrame]:
    files = sorted([*directory.glob("*.csv"), *directory.glob("*.csv.gz")])
    return {path.name.partition(".csv")[0]: pd.read_csv(path, dtype={"label": str}) for path in files}


def build_problem(source: pd.DataFrame, target: pd.DataFrame) -> TransferProblem:
    return transfer_inputs(*split_label(target), [split_label(source)]).problem


def generate_problems(directory: Path) -> Iterator[TransferProblem]:
    domains = read_domains(directory)
    if directory.name in HISTOGRAMS:
        domains = {name: normalize_rows(frame) for name, frame in domains.items()}
    tasks = [(name, name.removesuffix("_src") + "_tar") for name in domains if name.endswith("_src")]
    for source, target in tasks or permutations(domains, 2):
        rows = pd.concat([domains[source], domains[target]], keys=[source, target])
        if tasks:  # Reuters has duplicate documents, often with opposite labels
            rows = rows[~rows.drop(columns="label").duplicated(keep=False)]
        yield build_problem(*(rows.loc[name, domains[name].columns] for name in (source, target)))


def normalize_rows(frame: pd.DataFrame) -> pd.DataFrame:
    counts = frame.drop(columns="label")
    return pd.concat([counts.div(counts.sum(axis=1), axis=0), frame["label"]], axis=1)


def run_problem(
    problem: TransferProblem, label_fraction: float, repeats: int, methods: Mapping[str, Method], params: TLFParams
) -> Iterator[MethodRun]:
    if not get_shared_column_mask(problem).any():
        methods = {name: method for name, method in methods.items() if name not in SHARED_COLUMN_METHODS}
    splits = generate_label_splits(
        problem, resolve_label_counts([label_fraction], len(problem.target.y)), repeats, params.random_state
    )
    return run_methods(splits, methods, params, count_threads(None))


def compute_pair_accuracies(
    directory: Path, label_fraction: float, repeats: int, methods: Mapping[str, Method], params: TLFParams
) -> pd.DataFrame:
    """Return the mean accuracy in percent, by pair of domains and method."""
    rows = [
        {"pair": pair, "method": run.method, "accuracy": run.metrics.accuracy}
        for pair, problem in enumerate(generate_problems(directory))
        for run in run_problem(problem, label_fraction, repeats, methods, params)
    ]
    return 100 * pd.DataFrame(rows).pivot_table("accuracy", "pair", "method", sort=False)


def format_accuracy_table(directories: Sequence[Path], table: str, repeats: int, methods: Mapping[str, Method]) -> str:
    by_pair = {
        directory.name: compute_pair_accuracies(directory, LABEL_FRACTIONS[table], repeats, methods, TLFParams())
        for directory in directories
    }
    published = {name: values[list(LABEL_FRACTIONS).index(table)] for name, values in PUBLISHED.items()}
    means = pd.DataFrame({name: scores.mean() for name, scores in by_pair.items()}).T
    means = means.join(pd.DataFrame(published, index=PUBLISHED_METHODS).T)
    means.loc["mean"] = means.mean(skipna=False)
    all_pairs = pd.concat(by_pair.values()).dropna(axis="columns")
    tests = pd.DataFrame(map(dict, compare_methods(all_pairs.to_numpy(), list(all_pairs.columns)).comparisons))
    return (
        f"Table {table}: accuracy in %, with {LABEL_FRACTIONS[table]:.0%} of the target labeled\n"
        f"{means.to_string(float_format='%.1f', na_rep='-')}\n\n"
        f"Over all {len(all_pairs)} pairs of domains, which share rows\n"
        f"{tests.to_string(index=False, float_format='%.2g')}"
    )


def format_ablation_table(directories: Sequence[Path], repeats: int) -> str:
    """Disable each term of Eq. 18 with `project_shared`, the setting in which the terms matter most."""
    only_paper = {"paper": METHODS["paper"]}
    means = {
        name: {
            directory.name: compute_pair_accuracies(
                directory, LABEL_FRACTIONS["VI"], repeats, only_paper, TLFParams.model_validate(PROJECTED | overrides)
            )["paper"].mean()
            for directory in directories
        }
        for name, overrides in ABLATION.items()
    }
    return f"Ablation: accuracy in %, with project_shared\n{pd.DataFrame(means).to_string(float_format='%.1f')}"


def format_rare_class_table(directory: Path, repeats: int, methods: Mapping[str, Method]) -> str:
    """Use 70% of the rows as the source and label 5% of the rest. TLF-C is `paper` with balanced class weights."""
    rows = []
    for name, frame in read_domains(directory).items():
        for seed in range(repeats):
            shuffled, source_size = (
                frame.iloc[np.random.default_rng(seed).permutation(len(frame))],
                round(0.7 * len(frame)),
            )
            problem = build_problem(shuffled[:source_size], shuffled[source_size:])
            for weight in (None, "balanced"):
                for run in run_problem(
                    problem, LABEL_FRACTIONS["VI"], 1, methods, TLFParams(class_weight=weight, random_state=seed)
                ):
                    rare = next(entry for entry in run.metrics.per_class if entry.label == RARE_CLASS)
                    method = f"{run.method}, {weight}" if weight else run.method
                    rows.append((name, method, rare.precision or 0, rare.recall or 0, rare.f1 or 0))
        rows += [(name, f"paper's {method}", *values) for method, values in PUBLISHED_RARE.get(name, {}).items()]
    scores = pd.DataFrame(rows, columns=["data set", "method", "precision", "recall", "F1"])
    means = scores.groupby(["data set", "method"], sort=False).mean()
    return f"Table IX: the rare class\n{means.to_string(float_format='%.3f')}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("datasets", nargs="*", help="default: all that the paper reports")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument(
        "--tables", nargs="+", choices=[*LABEL_FRACTIONS, "IX", "ablation"], default=[*LABEL_FRACTIONS, "IX"]
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args(arguments)
    methods = {name: METHODS[name] for name in args.methods}
    directories = [
        args.directory / name
        for name in args.datasets or PUBLISHED
        if args.datasets or (args.directory / name).is_dir()
    ]
    for table in args.tables:
        required_directories = [args.directory / "keel"] if table == "IX" else directories
        if not required_directories or not all(directory.is_dir() for directory in required_directories):
            print(f"Table {table}: {args.directory} does not contain its data sets.")
        elif table == "IX":
            print(format_rare_class_table(required_directories[0], args.repeats, methods))
        elif table == "ablation":
            print(format_ablation_table(directories, args.repeats))
        else:
            print(format_accuracy_table(directories, table, args.repeats, methods))
        print(flush=True)


if __name__ == "__main__":
    main()
