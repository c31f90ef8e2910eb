import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit

import core
from core.utils.jit import inner_kernel

INLINED_MODULE = "from core.utils.jit import inlined\n@inlined\ndef callee():\n    return {}\n"
KERNEL_MODULE = (
    "from core.utils.jit import kernel\nfrom core.callee import callee\n@kernel\ndef caller():\n    return callee()\n"
)


def test_kernel_is_recompiled_when_inlined_function_in_another_file_changes(tmp_path):
    (package := tmp_path / "core").mkdir()
    (package / "utils").mkdir()
    shutil.copy(Path(core.__file__).parent / "utils" / "jit.py", package / "utils")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(KERNEL_MODULE)
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}  # an earlier test may have set PYTHONSAFEPATH
    for value in (1, 22):
        (package / "callee.py").write_text(INLINED_MODULE.format(value))
        command = [sys.executable, "-c", "from core.caller import caller; print(caller())"]
        assert int(subprocess.check_output(command, cwd=tmp_path, env=variables)) == value


def test_inner_kernels_have_no_reference_counting():
    def select_first_item(first, second, use_first):
        return (first if use_first else second)[0]

    inner = inner_kernel(select_first_item)
    assert njit(lambda values: inner(values, values, True))(np.ones(1)) == 1
    assert all("NRT_incref" not in code for code in inner.inspect_llvm().values())

    allocating = inner_kernel(lambda size: np.zeros(size).sum())
    with pytest.raises(Exception, match="NRT"):  # shows that Numba applies the option
        njit(lambda: allocating(1))()


def test_kernels_run_without_writable_cache_directory(tmp_path):
    (tmp_path / "caller.py").write_text("from core.utils.jit import kernel\n@kernel\ndef caller():\n    return 7\n")
    (blocking_file := tmp_path / "__pycache__").touch()  # a file at the directory's path blocks root too
    variables = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocking_file))
    variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(Path(core.__file__).parents[1])])
    command = [sys.executable, "-c", "from caller import caller; print(caller(), caller.stats.cache_path)"]
    assert subprocess.check_output(command, cwd=tmp_path, env=variables).split() == [b"7", b"None"]
