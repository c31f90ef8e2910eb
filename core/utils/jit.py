"""Decorators that compile Numba kernels, which are cached on disk and release the GIL."""

import inspect
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit

INLINED_DECORATOR = re.compile(rb"^@(inlined|inner_kernel|intrinsic)\b", re.MULTILINE)

# Only kernels call these functions and they allocate nothing, so reference counting of their arguments is disabled.
# Numba has no public option for that: pyproject.toml bounds its version, and a test fails if `_nrt` stops working.
_INNER_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
inner_kernel = njit(**_INNER_OPTIONS)
inlined = njit(forceinline=True, **_INNER_OPTIONS)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, as an entry point that Python code can call."""
    # Numba invalidates its cache only for the kernel's own file. The suffix adds inlined code to the cache key.
    function.__qualname__ += f"_{_hash_inlined_modules(sys.modules[function.__module__]):08x}"
    try:
        compiled: Any = njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # no cache directory is writable, so every process compiles the kernel
        compiled = njit(nogil=True, error_model="numpy")(function)
    return compiled


@cache
def _hash_inlined_modules(module: ModuleType) -> int:
    """Return a checksum of the modules with inlined functions that `module` imports, directly or transitively."""
    imported = {inspect.getmodule(value) for value in vars(module).values()} - {module}
    core_modules = sorted(
        (dependency for dependency in imported if dependency and dependency.__name__.startswith("core.")), key=repr
    )
    digest = 0
    for dependency in core_modules:
        if INLINED_DECORATOR.search(source := Path(inspect.getfile(dependency)).read_bytes()):
            digest ^= zlib.crc32(source, _hash_inlined_modules(dependency))
    return digest
