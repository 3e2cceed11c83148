"""Jobs on some of an ensemble's trees, on a file of trees, and without any store."""

import subprocess
import sys

import pytest
import xarray as xr

import hsim_dist as hs
from tests import samples
from tests.results import assert_same_result
from tests.running import hsim, receipts

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")


def tree(number):
    """The two runs have different leaves, and the trees of the second have them in any order."""
    run = number % 2
    leaves = "abcdefgh" if run == 0 else ("jihgfedc" * 2)[number % 8 :][:8]
    attrs = {"run": run, "file": f"run{run}.t", "odd": bool(run), "half": number / 2}
    return hs.Tree(samples.linkage(8, number), leaves, f"t{number}", attrs)


TREES = list(map(tree, range(12)))
CLASSES = dict(zip("abcdefghij", "xxxyyyzzzz", strict=True))
JOBS = {
    "compare": lambda trees, *out, **more: hs.compare(trees, *out, tile=2, **more),
    "consensus": hs.consensus,
    "score": lambda trees, *out, **more: hs.score(trees, CLASSES, *out, **more),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_chosen_trees_give_what_they_would_alone_also_after_an_append(tmp_path, job):
    store, where, last = tmp_path / "trees", tmp_path / "where", tmp_path / "last"
    for first, stop in ((0, 4), (4, 6), (6, 12)):
        hs.write_ensemble(store, TREES[first:stop], append=True)
        odd = TREES[1:stop:2]
        assert_same_result(job(store, where, where={"file": "run1.t"}), job(odd))
        assert_same_result(job(store, last, where={"run": 1}, last=3), job(odd[-3:]))
    assert_same_result(job(TREES, last=5), job(TREES[-5:]))


def test_a_result_of_chosen_trees_is_extended_and_not_made_again(tmp_path):
    hs.compare(TREES[:8], tmp_path, where={"run": 1}, tile=2)
    done = receipts(tmp_path)
    hs.compare(TREES, tmp_path, where={"run": 1}, tile=2)
    assert done.items() < receipts(tmp_path).items()


def test_a_result_of_the_last_trees_is_not_replaced_by_another_job(tmp_path):
    hs.compare(TREES[:6], tmp_path, last=3)
    with pytest.raises(hs.InputError, match="made from other trees"):
        hs.compare(TREES[6:], tmp_path, last=3)
    with pytest.raises(hs.InputError, match="last is 3 there and 4 here"):
        hs.compare(TREES, tmp_path, last=4)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"fle": "run1.t"}, "no attribute 'fle'. Did you mean 'file'"),
        ({"file": "run2.t"}, r"No tree has file='run2.t'.*'run0.t', 'run1.t'"),
        ({"run": 0, "odd": True}, "No tree has run=0 and odd=True"),
        ({"run": [0, 1]}, "one text, number or boolean"),
    ],
)
def test_a_choice_of_no_trees_says_what_there_is(where, message):
    with pytest.raises(hs.InputError, match=message):
        hs.compare(TREES, where=where)


@pytest.mark.slow
def test_the_command_chooses_trees_and_compares_them_against_a_file(tmp_path):
    hs.write_ensemble(tmp_path / "trees", TREES)
    (tmp_path / "true.nwk").write_text("(((c:1,d:1):1,e:2):1,((f:1,g:1):1,h:2):1);")
    choice = ("--where", "odd=true", "--where", "half=1.50", "--against", tmp_path / "true.nwk")
    hsim("compare", tmp_path / "trees", "-o", tmp_path / "out", *choice)
    expected = hs.compare([TREES[3]], against=hs.read_trees(tmp_path / "true.nwk"))
    assert_same_result(hs.open_result(tmp_path / "out"), expected)


@pytest.mark.parametrize("options", [{"metrics": "purity,cophenetic"}, {"digits": 2}, {"pairs": 9}])
def test_a_result_in_memory_is_identical_to_a_stored_one(tmp_path, options):
    found, stored = (hs.compare(TREES[:5], out, tile=2, **options) for out in (None, tmp_path))
    xr.testing.assert_identical(found, stored)
    assert found.dtypes == stored.dtypes


def test_a_job_without_a_store_writes_no_file_and_does_without_zarr():
    script = """if True:
        import sys, hsim_dist as hs
        from tests import samples
        def job():
            hs.compare(samples.forest(4, 20), progress=False)
        job()  # This may fill the cache of kernels.
        written = []
        def watch(event, given):
            if event in ("os.mkdir", "os.rename") or (event == "open" and given[2] & 3):
                written.append(given)
        sys.addaudithook(watch)
        job()
        assert not written and "zarr" not in sys.modules, written
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=samples.ROOT)
