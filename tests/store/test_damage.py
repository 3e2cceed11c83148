import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.store.location import locate
from hsim_dist.store.verify import inspect_store
from tests import samples
from tests.results import assert_same_result
from tests.running import hsim, receipts
from tests.store.test_ensemble import assert_same_trees

TREES = samples.forest(5, 12, share=0.9)
OPTIONS = {"metrics": "purity,cophenetic", "tile": 2}


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


DAMAGE = [flip_a_bit, lambda file: file.unlink(), lambda file: file.write_bytes(b"")]


@pytest.mark.parametrize(
    ("damage", "key", "redone"),
    [
        *((damage, "purity/c/0/2/1", {"tile-1-2-2-1-1"}) for damage in DAMAGE),
        (DAMAGE[1], "shared_leaves/c/0/0", {"tile-0-0-2-2-1"}),
        (DAMAGE[2], "tied/c/0/1", {"band-a-1-2"}),
        (DAMAGE[0], "purity_tree_mean/c/0/0", {"gather-0-5-5"}),
        (DAMAGE[1], "purity_summary/c/0/0", set()),
        (DAMAGE[0], "tree_a/c/0", set()),
    ],
)
def test_damage_to_a_result_is_an_error_and_only_that_is_redone(tmp_path, damage, key, redone):
    expected = hs.compare(TREES, tmp_path, **OPTIONS).load()
    before = receipts(tmp_path, "")
    damage(tmp_path / key)
    with pytest.raises(hs.HsimError, match=key):
        hs.open_result(tmp_path).load()
    with pytest.raises(hs.HsimError, match=key):
        hs.verify(tmp_path)
    with pytest.warns(hs.HsimWarning, match="run its job again"):
        assert list(hs.verify(tmp_path, repair=True)["faults"]) == [key]
    assert_same_result(hs.compare(TREES, tmp_path, **OPTIONS), expected)
    assert {name for name, _ in receipts(tmp_path, "").items() - before.items()} == redone
    assert hs.verify(tmp_path)["complete"]


def test_verify_finds_a_sound_chunk_in_the_wrong_place_and_damaged_bookkeeping(tmp_path):
    expected = hs.compare(TREES, tmp_path, **OPTIONS).load()
    (tmp_path / "purity/c/0/0/1").write_bytes((tmp_path / "purity/c/0/1/0").read_bytes())
    flip_a_bit(tmp_path / "_hsim/receipts/band-a-0-2")
    (tmp_path / "tied/zarr.json").write_text(
        (tmp_path / "tied/zarr.json").read_text().replace("bool", "int8")
    )
    assert hsim("verify", tmp_path, "--repair", code=1).stdout.splitlines() == [
        "_hsim/receipts/band-a-0-2 has a wrong checksum",
        "tied/zarr.json is missing or changed",
        "purity/c/0/0/1 is not what its task wrote",
    ]
    assert (
        "unfinished: 10 of 12"
        in hsim("export", tmp_path, "-o", tmp_path.with_suffix(".csv"), code=1).stderr
    )
    assert_same_result(hs.compare(TREES, tmp_path, **OPTIONS), expected)
    assert "checksums are right" in hsim("verify", tmp_path).stdout


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("chunk", ["c/0/0", "zarr.json"])
def test_damage_to_an_ensemble_is_an_error(tmp_path, damage, chunk):
    data, options = (
        np.random.default_rng(0).random((12, 3)),
        {"resample": "bootstrap", "replicates": 4},
    )
    expected = list(hs.build(data, tmp_path / "built", **options))
    hs.write_ensemble(tmp_path / "imported", TREES)
    for name in ("imported", "built"):
        damage(next(tmp_path.glob(f"{name}/parts/*/{chunk}")))
        for read in (hs.compare, lambda store: list(hs.open_ensemble(store))):
            with pytest.raises(hs.HsimError, match=chunk):
                read(tmp_path / name)
        inspection = inspect_store(locate(tmp_path / name))
        assert (len(inspection.faults), len(inspection.beyond_repair)) == (1, name == "imported")
    inspect_store(locate(tmp_path / "built"), repair=True)
    assert_same_trees(hs.build(data, tmp_path / "built", **options), expected)
