import subprocess
import sys

# The pickle imports a module, and then gives `int` as the work to call.
TWO_CALLS_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
from hsim_dist.engine import worker

def call(module):
    worker.call(worker.version(), f"c{module}\\n__name__\\n0cbuiltins\\nint\\n.".encode())

with ThreadPoolExecutor(2) as pool:
    list(pool.map(call, ["numba", "numba.core.event"]))
"""


def test_a_new_worker_loads_its_check_and_its_first_task_at_once():
    ran = subprocess.run([sys.executable, "-c", TWO_CALLS_AT_ONCE], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
