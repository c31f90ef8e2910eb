"""Print an ablation of the published meta-forest, under leave-one-domain-out validation.

    python -m benchmarks.meta_forest_table DIRECTORY DATASET ... [--domains 4] [--rows 800]

DIRECTORY has the same layout as for `benchmarks.paper_tables`.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.paper_tables import read_domains
from core.inputs import domain_inputs
from core.learners.config import FitConfig
from core.learners.sklearn_forest import SklearnForestData
from core.meta_forest.paper import fit_paper
from core.params import MetaForestParams
from core.problem import DomainProblem
from core.studies.methods import BASELINE_TREES
from core.studies.splits import generate_domain_splits


def compute_accuracies(directory: Path, max_domains: int, max_rows: int) -> Iterator[dict[str, float]]:
    """Yield the accuracies in percent for each held-out domain, using at most `max_rows` rows per domain."""
    frames = {name: frame.sample(frac=1, random_state=0)[:max_rows] for name, frame in read_domains(directory).items()}
    table = pd.concat(frames)
    problem = domain_inputs(table.drop(columns="label"), table["label"], table.index.get_level_values(0)).problem
    params = MetaForestParams(variant="paper")
    for split in generate_domain_splits(problem, max_domains, seed=0):
        assert isinstance(split.train, DomainProblem)
        config = FitConfig(split.seed, 1)
        paper = fit_paper(split.train, params, config).forest
        pooled = SklearnForestData(split.train.rows, len(problem.classes), config)
        forests = {
            "paper": paper,
            "equal weights": replace(paper, weights=np.full_like(paper.weights, 1 / len(paper.weights))),
            "pooled, same depth": pooled.grow(n_trees=BASELINE_TREES, seed=split.seed, max_depth=params.max_depth),
            "pooled, full depth": pooled.grow(n_trees=BASELINE_TREES, seed=split.seed),
        }
        X, y = split.test.X, split.test.y
        yield {
            name: 100 * float(np.mean(forest.predict_scores(X).argmax(axis=1) == y)) for name, forest in forests.items()
        }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--domains", type=int, default=4, help="the number of domains to hold out")
    parser.add_argument("--rows", type=int, default=800)
    args = parser.parse_args(arguments)
    means = {
        name: pd.DataFrame(compute_accuracies(args.directory / name, args.domains, args.rows)).mean()
        for name in args.datasets
    }
    print(pd.DataFrame(means).T.to_string(float_format="%.1f"))


if __name__ == "__main__":
    main()
