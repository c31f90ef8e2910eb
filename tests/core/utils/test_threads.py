import threading

from core.utils.threads import map_threads


def test_map_threads_runs_concurrently_and_preserves_order():
    barrier = threading.Barrier(2, timeout=30)

    def wait_and_capitalize(name):
        barrier.wait()
        return name.upper()

    assert map_threads(wait_and_capitalize, "ab", 2) == ["A", "B"]
