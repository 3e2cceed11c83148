import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import hsim_dist as hs
from tests import samples
from tests.results import assert_same_result
from tests.running import hsim, receipts

pytestmark = pytest.mark.cluster


@contextmanager
def mounted(folder, *arguments):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", *arguments, folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_loses_nothing(tmp_path):
    trees = hs.write_ensemble(tmp_path / "trees", samples.forest(40, 30))
    # Small files take a page each, which the plan does not count: the disk fills up half way.
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=1m", "tmpfs") as disk:
        command = ("compare", tmp_path / "trees", "-o", disk / "result", "--tile", 2)
        assert "No space left on device" in hsim(*command, code=1).stderr
        before = receipts(disk / "result")
        assert before
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        hsim(*command)
        assert before.items() < receipts(disk / "result").items()
        assert_same_result(hs.open_result(disk / "result"), hs.compare(trees))


def test_a_read_only_install_and_home(tmp_path):
    hs.write_ensemble(tmp_path / "trees", samples.forest(3, 30))
    package = Path(hs.__file__).parent
    with (
        mounted(package, "--bind", "-o", "ro", package),
        mounted(tmp_path / "home", "-t", "tmpfs", "-o", "ro", "tmpfs") as home,
    ):
        environment = {"HOME": str(home), "PYTHONPATH": str(package.parent), "PATH": os.defpath}
        hsim("compare", tmp_path / "trees", "-o", tmp_path / "result", env=environment, cwd=home)
    assert_same_result(hs.open_result(tmp_path / "result"), hs.compare(tmp_path / "trees"))


def test_a_worker_that_cannot_see_the_trees_is_caught(tmp_path, processes):
    hs.write_ensemble(tmp_path / "trees", samples.forest(3, 30))
    scheduler = processes.scheduler()
    hide = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs tmpfs "$0" && exec "$@"',
        tmp_path / "trees",
    )
    processes.worker(scheduler, wrapper=hide)
    with pytest.raises(hs.HsimError, match=f"cannot see {tmp_path}/trees"):
        hs.compare(tmp_path / "trees", tmp_path / "result", scheduler=scheduler.address)
    assert not receipts(tmp_path / "result", "")
