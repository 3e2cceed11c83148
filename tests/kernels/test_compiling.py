"""The kernels' cache, on a small package that has the real compiling.py."""

import shutil
import subprocess
import sys

import pytest

from hsim_dist import arrays
from hsim_dist.kernels import compiling

RUN = """
from hsim_dist.kernels.outer import outer
print(outer(1), sum(outer.stats.cache_misses.values()))
"""
WITH_A_FULL_DISK = """
import pathlib
def fail(*_): raise OSError("No space left on device")
pathlib.Path.write_bytes = fail
"""


@pytest.fixture
def kernels(tmp_path):
    folder = tmp_path / "hsim_dist/kernels"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(compiling.__file__, folder)
    shutil.copy(arrays.__file__, folder.parent)
    (folder / "outer.py").write_text(
        "from hsim_dist.kernels.compiling import kernel\n"
        "from hsim_dist.kernels.inner import STEP\n"
        "outer = kernel(lambda x: x + STEP)\n"
    )
    (folder / "inner.py").write_text("STEP = 1\n")
    return folder


def start(kernels, code=RUN, **variables):
    """Prints the kernel's answer, and whether it was compiled."""
    root = kernels.parents[1]
    command = [sys.executable, "-B", "-c", code]
    environment = {"HOME": str(root / "home"), **variables}
    environment["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix or ""
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    return process.communicate()[0].split()


def test_one_of_several_processes_compiles_and_a_torn_cache_is_mended(kernels):
    together = [start(kernels) for _ in range(3)]
    assert sorted(map(outcome, together)) == [["2", "0"], ["2", "0"], ["2", "1"]]
    (cached,) = kernels.glob("__pycache__/*.kernel")
    cached.write_bytes(cached.read_bytes()[:100])
    assert outcome(start(kernels)) == ["2", "1"]
    assert cached.stat().st_size > 100


def test_no_stale_kernel_runs_after_an_upgrade_whose_cache_write_failed(kernels):
    assert outcome(start(kernels)) == ["2", "1"]
    (kernels / "inner.py").write_text("STEP = 5\n")
    assert outcome(start(kernels, WITH_A_FULL_DISK + RUN)) == ["6", "1"]
    assert outcome(start(kernels)) == ["6", "1"]


def test_kernels_run_with_no_folder_to_cache_in(kernels):
    # A file in a folder's place cannot be written to, even by root.
    (kernels / "__pycache__").touch()
    (kernels.parents[1] / "home").touch()
    assert outcome(start(kernels)) == ["2", "1"]


def test_an_unreadable_cache_gives_way_to_one_in_the_home_folder(kernels):
    assert outcome(start(kernels)) == ["2", "1"]
    (cached,) = kernels.glob("__pycache__/*.kernel")
    cached.unlink()
    cached.mkdir()
    assert outcome(start(kernels)) == ["2", "1"]
    assert outcome(start(kernels)) == ["2", "0"]


def test_kernels_are_compiled_although_the_user_has_turned_the_compiler_off(kernels):
    check = "import numba; print(numba.config.DISABLE_JIT)"
    assert outcome(start(kernels, RUN + check, NUMBA_DISABLE_JIT="1")) == ["2", "1", "1"]
