import runpy
import sys

import pytest
from hypothesis import HealthCheck, settings
from numba.core.dispatcher import Dispatcher

from tests import samples
from tests.running import Processes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kernels_keep_one_signature():
    """With two signatures, processes that compile at once can swap a kernel's cached code."""
    yield
    modules = [module for name, module in sys.modules.items() if name.startswith("hsim_dist.")]
    kernels = [k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)]
    assert not {k.__name__: k.signatures for k in kernels if len(k.signatures) > 1}


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.end_all()


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a benchmark or a workflow in this process, and returns what it printed."""

    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        monkeypatch.syspath_prepend((samples.ROOT / script).parent)
        runpy.run_path(str(samples.ROOT / script), run_name="__main__")
        return capsys.readouterr().out

    return run_script
