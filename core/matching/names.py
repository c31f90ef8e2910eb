"""The similarity of column names, and of category texts, from 0 to 1."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from core.columns import to_name_key
from core.utils.arrays import Floats

WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*|\d+")
MAX_WORDS, MAX_LETTERS, MAX_KEY_LETTERS = 8, 30, 100
MAX_CANDIDATES_PER_WORD = 200
# Words that do not identify the measurement: units, and the default names of unnamed columns.
STOP_WORDS = frozenset({
    "mm", "cm", "km", "inch", "inches", "ft", "mg", "kg", "lb", "lbs", "ml", "dl", "mol", "mmol", "umol", "mgdl",
    "hg", "mmhg", "kpa", "bpm", "pct", "percent", "yrs", "years", "months", "days", "celsius", "fahrenheit",
    "of", "in", "per", "the", "is", "has", "value", "var", "col", "column", "feat", "feature", "field", "attr",
    "attribute", "unnamed",
})  # fmt: skip
SYNONYMS = (("1", "y", "yes", "true", "pos", "positive"), ("0", "n", "no", "false", "neg", "negative"))
PREFIX_SIMILARITY, ABBREVIATION_SIMILARITY, INITIALS_SIMILARITY = 0.9, 0.7, 0.7
ONE_NUMBERED_FACTOR = 0.7  # applies if only one of two names contains a number


def compute_name_similarity(names: Sequence[str], source_names: Sequence[str]) -> Floats:
    """Compute, for each pair, the mean fraction of a name's words that the other contains, in full or abbreviated."""
    (words, numbers), (source_words, source_numbers) = _tokenize_names(names), _tokenize_names(source_names)
    incidence, vocabulary = _build_incidence_matrix(words)
    source_incidence, source_vocabulary = _build_incidence_matrix(source_words)
    shared = (incidence @ _compute_word_similarity(vocabulary, source_vocabulary) @ source_incidence.T).toarray()
    counts, source_counts = (np.array([max(len(name), 1) for name in side]) for side in (words, source_words))
    similarity = (np.minimum(shared / counts[:, None], 1) + np.minimum(shared / source_counts, 1)) / 2

    for left, right, view in ((words, source_words, similarity), (source_words, words, similarity.T)):
        initials = np.array(["".join(word[0] for word in name) if len(name) > 1 else "?" for name in left])
        view[initials[:, None] == np.array(["".join(name) for name in right])] = INITIALS_SIMILARITY
    one_numbered = (numbers == "")[:, None] | (source_numbers == "")
    return similarity * np.where(numbers[:, None] == source_numbers, 1, ONE_NUMBERED_FACTOR * one_numbered)


def compute_category_similarity(texts: Sequence[str], source_texts: Sequence[str]) -> Floats:
    """Compute, for each pair, 1 for equal normalized texts, and less for `m` and `male`, or `1` and `yes`."""
    keys, source_keys = (
        np.array([to_name_key(text)[:MAX_KEY_LETTERS] for text in side]) for side in (texts, source_texts)
    )
    keys = keys[:, None]
    is_synonym = np.any([np.isin(keys, words) & np.isin(source_keys, words) for words in SYNONYMS], axis=0)
    is_prefix = np.strings.startswith(keys, source_keys) & np.strings.isalpha(source_keys)
    is_prefix |= np.strings.startswith(source_keys, keys) & np.strings.isalpha(keys)
    is_equal = (keys == source_keys) & ~np.strings.isdigit(keys)  # the 1 of {0, 1} need not be the 1 of {1, 2}
    is_synonym &= keys != source_keys
    return np.select([is_equal, is_prefix, is_synonym], [1, PREFIX_SIMILARITY, ABBREVIATION_SIMILARITY])


def _tokenize_names(names: Sequence[str]) -> tuple[list[list[str]], np.ndarray]:
    """Return each name's words, without stop words, and its numbers joined into one string."""
    words, numbers = [], []
    for name in names:
        tokens = [token.casefold()[:MAX_LETTERS] for token in WORD.findall(name)[:MAX_WORDS]]
        words.append([token for token in tokens if len(token) > 1 and not token.isdigit() and token not in STOP_WORDS])
        numbers.append(" ".join(token for token in tokens if token.isdigit()))
    return words, np.array(numbers)


def _build_incidence_matrix(words: list[list[str]]) -> tuple[sparse.csr_array, list[str]]:
    indices: dict[str, int] = {}
    columns = [indices.setdefault(word, len(indices)) for name in words for word in name]
    rows = np.repeat(np.arange(len(words)), [len(name) for name in words])
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(words), len(indices))), list(indices)


def _compute_word_similarity(words: list[str], source_words: list[str]) -> sparse.csr_array:
    by_initial = defaultdict(list)
    for index, word in enumerate(source_words):
        by_initial[word[0]].append(index)
    indices = {word: index for index, word in enumerate(source_words)}
    similarity = sparse.lil_array((len(words), len(source_words)))
    for row, word in enumerate(words):
        if word in indices:
            similarity[row, indices[word]] = 1
            continue
        for index in by_initial[word[0]][:MAX_CANDIDATES_PER_WORD]:
            shorter, longer = sorted((word, source_words[index]), key=len)
            letters = iter(longer)
            if len(shorter) > 2 and all(letter in letters for letter in shorter):
                similarity[row, index] = PREFIX_SIMILARITY if longer.startswith(shorter) else ABBREVIATION_SIMILARITY
    return similarity.tocsr()
