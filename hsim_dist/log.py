"""Lines for stderr, with the time in front where nobody is watching."""

import sys
from datetime import datetime

from hsim_dist.errors import readable


def log(message: str) -> None:
    is_watched = sys.stderr.isatty() or in_notebook()
    stamp = "" if is_watched else f"{datetime.now().astimezone().isoformat(timespec='seconds')} "
    print(stamp + readable(message), file=sys.stderr, flush=True)


def in_notebook() -> bool:
    """Tell whether this process is the kernel of a notebook."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
