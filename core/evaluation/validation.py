"""Out-of-fold predictions, as trainers produce them and as they are stored."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from core.evaluation.predictions import Sampling
from core.evaluation.report import Verdict
from core.model.heads import Head
from core.problem import DomainProblem, TransferProblem
from core.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class PairedTest:
    """A trainer's verdict, from a test by log loss or squared error. The names are keys of `Validation.baselines`."""

    verdict: Verdict
    baseline: str | None = None  # None if nothing was compared, with the verdict "unknown"
    tested: str | None = None  # the baseline that was tested in place of the model, if any
    sources_are_noise: bool = False  # TLF: the loss fell, but the sources do not outperform shuffled labels


@dataclass(frozen=True)
class Validation:
    """The out-of-fold predictions from which a report is built.

    A prediction is (rows, classes) probabilities, or (rows,) numbers in the label's units. A unit is an independent
    observation: a row, a group of related rows, or a domain. Unit codes start at 0.
    """

    rows: Ints  # indices among the labeled rows
    y: np.ndarray  # class indices, or numbers
    unit: Ints
    fold: Ints
    model: Floats  # each unit is predicted by an ensemble whose weights were fitted without it
    baselines: Mapping[str, Floats]  # by the keys of `core.titles.BASELINES`
    test: PairedTest
    candidates: Mapping[str, Floats] = field(default_factory=dict)
    sources: Mapping[str, Floats] = field(default_factory=dict)  # TLF: by a model of each source alone
    costs: Floats | None = None
    weight: Floats | None = None  # (rows,), mean 1: importance weights from these rows to the target population
    inferred_groups: bool = False  # the units are clusters of rows that look related, not the user's groups

    def get_sampling(self, by_domain: bool = False) -> Sampling:
        return Sampling.from_folds(self.unit, self.weight, by_domain)


STORED_ARRAYS = ("rows", "y", "outputs", "unit", "fold", "weight", "domain")


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The stored part of a `Validation`, in the order of the labeled rows. `outputs` is `Validation.model`."""

    classes: tuple[str, ...]
    domain_names: tuple[str, ...]
    rows: Ints
    y: np.ndarray
    outputs: Floats
    unit: Ints
    fold: Ints
    weight: Floats | None = None
    domain: Ints | None = None  # meta-forests only: indices in `domain_names`

    @classmethod
    def from_validation(
        cls, problem: TransferProblem | DomainProblem, validation: Validation, keep_mask: Bools | None = None
    ) -> Self:
        """Extract the predictions. `keep_mask` selects the user's labeled rows that are in `problem`, if not all."""
        order = np.argsort(validation.rows)
        rows = validation.rows[order]
        names, domain = (
            (problem.domain_names, problem.domain_indices[rows]) if isinstance(problem, DomainProblem) else ((), None)
        )
        y, outputs = validation.y[order], validation.model[order]
        unit, fold = validation.unit[order], validation.fold[order]
        weight = None if validation.weight is None else validation.weight[order]
        indices = rows if keep_mask is None else np.flatnonzero(keep_mask)[rows]
        return cls(problem.classes, names, indices, y, outputs, unit, fold, weight, domain)

    def get_sampling(self) -> Sampling:
        return Sampling.from_folds(self.unit, self.weight, by_domain=self.domain is not None)

    def to_columns(self, head: Head, labels: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return a table of the predictions. `head` decides the class, and `labels` are the user's class values."""
        columns: dict[str, np.ndarray] = {"row": self.rows, "fold": self.fold}
        if self.domain is not None:
            columns["domain"] = np.array(self.domain_names, object)[self.domain]
        elif self.get_sampling().groups is not None:
            columns["group"] = self.unit
        if self.weight is not None:
            columns["weight"] = self.weight
        if not self.classes:
            return columns | {"label": self.y, "prediction": self.outputs}
        names = np.array(self.classes, object) if labels is None else labels
        columns |= {
            "label": names[self.y.astype(np.intp)],
            "prediction": names[head.decide(self.outputs).astype(np.intp)],
        }
        return columns | {f"probability_{name}": self.outputs[:, index] for index, name in enumerate(self.classes)}

    def to_bytes(self) -> bytes:
        """Serialize as NumPy's .npz. This format is stored with models, so later releases must read it."""
        names = json.dumps({"classes": self.classes, "domain_names": self.domain_names}).encode()
        arrays = {name: array for name in STORED_ARRAYS if (array := getattr(self, name)) is not None}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, names=np.frombuffer(names, np.uint8), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            names, arrays = (
                json.loads(file["names"].tobytes()),
                {name: file[name] for name in STORED_ARRAYS if name in file},
            )
        return cls(tuple(names["classes"]), tuple(names["domain_names"]), **arrays)
