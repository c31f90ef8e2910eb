"""Matching of the labels of several tables, which may format the same class differently."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.columns import FactorizedColumn, Vocabulary, merge_equivalent_values, quote_values, to_exact_key


@dataclass(frozen=True)
class LabelColumn:
    """A factorized column of class labels or domain names. None means that a row has no label.

    Attributes:
        raw_labels: The distinct values, as they appear in the file.
        labels: The same values after applying the label map and the missing-value rules.
        codes: Each row's index into both lists.
    """

    raw_labels: list[str | None]
    labels: list[str | None]
    codes: np.ndarray

    def count_rows(self) -> list[int]:
        """Return the row count of each of `raw_labels`."""
        return np.bincount(self.codes, minlength=len(self.raw_labels)).tolist()

    def count_labels(self) -> Counter[str]:
        """Return the row count of each label, omitting unlabeled rows."""
        counts: Counter[str] = Counter()
        for label, row_count in zip(self.labels, self.count_rows(), strict=True):
            if label is not None:
                counts[label] += row_count
        return counts

    def canonicalize(self, classes: Sequence[str]) -> FactorizedColumn:
        """Replace each label with its equivalent in `classes`. A label without an equivalent is unchanged."""
        class_codes = Vocabulary(classes).get_codes(self.labels)
        values = [classes[code] if code >= 0 else label for code, label in zip(class_codes, self.labels, strict=True)]
        return FactorizedColumn(values, self.codes)


class MergedClasses(NamedTuple):
    """The canonical class names, and a note if variants within one column were merged."""

    classes: tuple[str, ...]
    notes: list[str]


def merge_classes(columns: Sequence[LabelColumn], match_case: bool | None) -> MergedClasses:
    """Merge equivalent labels. A class is named by its most frequent variant in the first column that contains it."""
    column_counts = [column.count_labels() for column in columns]
    classes = merge_equivalent_values(column_counts, match_case)
    vocabulary = Vocabulary(classes)
    merged_variants: dict[str, None] = {}
    for counts in column_counts:
        first_variants: dict[int, str] = {}
        for label in counts:
            first_variant = first_variants.setdefault(vocabulary.get_code(label), label)
            if to_exact_key(first_variant) != to_exact_key(label):
                merged_variants |= dict.fromkeys([first_variant, label])
    note = (
        f"Near-identical labels were merged into one class: {quote_values(merged_variants, 8)}. "
        "Set `match_label_case` to keep them distinct."
    )
    return MergedClasses(classes, [note] if merged_variants else [])
