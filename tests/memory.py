"""A cap on the memory of a running server and its children."""

import threading
from contextlib import suppress

import psutil

MB = 1 << 20


class MemoryCap:
    """A context manager that kills the processes, as a container would, and fails if RSS grows by over `growth`."""

    def __init__(self, service, growth, *, children=True):
        self._service, self._include_children = service, children
        self.peak = self._measure_rss()
        self._limit = self.peak + growth
        self._done = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor)

    def __enter__(self):
        self._monitor_thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._monitor_thread.join()
        assert self.peak <= self._limit, f"{self.peak // MB} MB exceeded the cap of {self._limit // MB} MB."

    def _list_processes(self):
        return [self._service.process, *(self._service.get_descendants() if self._include_children else ())]

    def _measure_rss(self):
        rss = 0
        for process in self._list_processes():
            with suppress(psutil.Error):
                rss += process.memory_info().rss
        return rss

    def _monitor(self):
        while self.peak <= self._limit:
            if self._done.wait(0.05):
                return
            self.peak = max(self.peak, self._measure_rss())
        for process in self._list_processes():
            with suppress(psutil.Error):
                process.kill()
