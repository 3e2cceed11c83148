"""Lines for stderr, and the look of a result in a notebook."""

import sys
from datetime import datetime
from typing import Any

from hsim_dist.errors import readable


def log(message: str) -> None:
    """Print a line on stderr, with the time in front where nobody is watching."""
    is_watched = sys.stderr.isatty() or in_notebook()
    stamp = "" if is_watched else f"{datetime.now().astimezone().isoformat(timespec='seconds')} "
    print(stamp + readable(message), file=sys.stderr, flush=True)


def in_notebook() -> bool:
    """Tell whether this process is the kernel of a notebook."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _as_html(dataset: Any) -> str:
    """Show a Dataset as xarray does, but do not fold away attributes that hold `suggested_k`."""
    settings = {"display_expand_attrs": True} if "suggested_k" in dataset.attrs else {}
    with sys.modules["xarray"].set_options(**settings):
        return str(dataset._repr_html_())


if in_notebook():
    _html = sys.modules["IPython"].get_ipython().display_formatter.formatters["text/html"]
    _html.for_type_by_name("xarray.core.dataset", "Dataset", _as_html)
