import subprocess
import sys

import pytest

from tests import samples

# In a process of its own, since other tests have called kernels in this one.
LIST_MISSED_KERNELS = """
import importlib, inspect, pkgutil
import hsim_dist
from hsim_dist.cli.warm_up import compile_kernels
from hsim_dist.kernels.compiling import KERNELS

for module in pkgutil.walk_packages(hsim_dist.__path__, "hsim_dist."):
    importlib.import_module(module.name)
compile_kernels()

# A kernel that another one calls is compiled with it.
reached = [kernel.py_func for kernel in KERNELS if kernel.signatures]
for function in reached:
    names = function.__code__.co_names
    called = [function.__globals__.get(name) for name in names]
    called += [getattr(m, name, None) for m in called if inspect.ismodule(m) for name in names]
    for each in (getattr(each, "py_func", each) for each in called):
        if inspect.isfunction(each) and each.__module__.startswith("hsim") and each not in reached:
            reached.append(each)
for kernel in KERNELS:
    if kernel.py_func not in reached:
        print(kernel.py_func.__module__, kernel.__name__)
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_compile_command_misses_no_kernel():
    command = [sys.executable, "-c", LIST_MISSED_KERNELS]
    assert subprocess.check_output(command, cwd=samples.ROOT, text=True) == ""
