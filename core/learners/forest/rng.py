"""The SplitMix64 random number generator, for use inside kernels. `rng_state` is an array of one uint64."""

import numpy as np

from core.utils.arrays import Ints
from core.utils.jit import inlined

WORD_BITS = np.uint64(32)


@inlined
def draw_words(rng_state: Ints) -> tuple[np.uint32, np.uint32]:
    """Advance `rng_state` and return the high and low halves of its 64-bit output as two random words."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = rng_state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.uint32(z >> WORD_BITS), np.uint32(z)


@inlined
def to_index(random_word: np.uint32, bound: int) -> int:
    """Map `random_word` to an integer in [0, `bound`)."""
    return np.int64(np.uint64(random_word) * np.uint64(bound) >> WORD_BITS)  # type: ignore[return-value]


@inlined
def to_uniform(random_word: np.uint32) -> np.float32:
    """Map `random_word` to a float in [0, 1)."""
    return np.float32(np.int32(random_word >> np.uint32(8))) * np.float32(2.0**-24)
