"""Array types, kernel compilation, threads, sampling and statistics."""

from core.utils.arrays import Bools, Floats, Ints
from core.utils.progress import Progress
from core.utils.sampling import sample_rows
from core.utils.threads import map_threads

__all__ = ["Bools", "Floats", "Ints", "Progress", "map_threads", "sample_rows"]
