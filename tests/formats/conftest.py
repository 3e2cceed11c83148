import gzip
import warnings

import pytest

from hsim_dist.errors import HsimWarning


@pytest.fixture(autouse=True)
def _notices_must_be_expected():
    with warnings.catch_warnings():
        warnings.simplefilter("error", HsimWarning)
        yield


@pytest.fixture
def write(tmp_path):
    """Writes text, exactly as given, to a file of that name."""

    def write(name, text, encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


@pytest.fixture
def ignoring(_notices_must_be_expected):
    """Lets through the notices that match a pattern."""
    return lambda pattern: warnings.filterwarnings("ignore", f".*({pattern})", HsimWarning)
