"""Lines for stderr, with the time in front where nobody is watching."""

import sys
from datetime import datetime


def log(message: str) -> None:
    stamp = datetime.now().astimezone().isoformat(timespec="seconds")
    print(message if sys.stderr.isatty() else f"{stamp} {message}", file=sys.stderr, flush=True)
