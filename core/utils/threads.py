"""Thread pools for kernels, which release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_thread_controller = cache(ThreadpoolController)  # scanning the loaded libraries takes milliseconds


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it does not oversubscribe the cores or make sums depend on their count."""
    with _get_thread_controller().limit(limits=1, user_api="blas"):
        yield


def map_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Apply `function` to `items` in up to `threads` threads, and return the results in order.

    It uses Python threads, because Numba's thread pools are not safe under forks or concurrent calls.
    """
    tasks = list(items)
    if threads == 1 or len(tasks) < 2:
        return [function(task) for task in tasks]
    with ThreadPoolExecutor(min(threads, len(tasks))) as pool:
        return list(pool.map(function, tasks))
