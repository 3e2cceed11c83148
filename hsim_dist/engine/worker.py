"""What runs on a worker.

Work arrives as bytes and is unpickled only after the version check. That also spares the scheduler
from importing the rest of the package.
"""

import hashlib
import pickle
import socket
from pathlib import Path

import hsim_dist
from hsim_dist.errors import JobError
from hsim_dist.importing import IMPORTING


def version() -> str:
    """The release and a digest of the code, since two checkouts can share a release number."""
    return f"{hsim_dist.__version__} (code {_CODE_DIGEST})"


def call(driver_version: str, payload: bytes, dask_worker: object = None) -> None:
    """`Client.run` fills in `dask_worker`, which is then passed on."""
    if version() != driver_version:
        raise JobError(
            f"A worker on {socket.gethostname()} runs hsim_dist version {version()}, and the "
            f"driver {driver_version}. Install one version everywhere, and restart the workers."
        )
    with IMPORTING:  # a worker that joins late gets its check and its first task at once
        work = pickle.loads(payload)
    work(*([] if dask_worker is None else [dask_worker]))


def _code_digest() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(hsim_dist.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


# Taken on import, so that it tells of the code in memory and not of a later upgrade on disk.
_CODE_DIGEST = _code_digest()
