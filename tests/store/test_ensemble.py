import base64
import json
import pickle
import shutil

import numpy as np
import pytest
import zarr
from numcodecs import Zstd
from numpy.testing import assert_array_equal

import hsim_dist as hs
from hsim_dist.store import ensemble_writer
from hsim_dist.store.ensemble import open_catalog
from hsim_dist.store.location import Folder
from hsim_dist.trees.tree import added_merges, tree_with_polytomies
from tests import samples
from tests.running import contents


def assert_same_trees(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_array_equal(a.linkage, b.linkage)
        assert_array_equal(added_merges(a), added_merges(b))
        assert (a.lengths is None) == (b.lengths is None)
        assert_array_equal(a.lengths, b.lengths)
        assert (a.leaves, a.name, a.attrs) == (b.leaves, b.name, b.attrs)


def stored_trees(folder):
    return {file: data for file, data in contents(folder).items() if "_hsim" not in file.parts}


@pytest.mark.parametrize("chunk_rows", [7, 24, 1000])
def test_trees_come_back_as_they_went_in(tmp_path, monkeypatch, chunk_rows):
    monkeypatch.setattr(ensemble_writer, "CHUNK_ROWS", chunk_rows)
    trees = samples.forest(5, 30, share=0.8)
    for at in (1, 4):
        added = np.arange(len(trees[at].linkage))[::-1] % 3 == 1
        trees[at] = tree_with_polytomies(trees[at], added)
    trees[2] = hs.Tree(trees[2], lengths=np.random.default_rng(0).random(2 * len(trees[2].linkage)))
    attrs = {"n": 3, "x": 0.1, "flag": True, "text": "é"}
    trees.append(hs.Tree([[0, 1, np.inf, 2]], ["new leaf", "leaf3"], "=odd/name", attrs))
    hs.write_ensemble(tmp_path, iter(trees[:3]))
    hs.write_ensemble(tmp_path, iter(trees[3:]), append=True)
    ensemble = hs.open_ensemble(tmp_path)
    assert_same_trees(ensemble, trees)
    assert_same_trees(
        [ensemble["t4"], ensemble[-1], *ensemble[1:3]], [trees[4], trees[5], *trees[1:3]]
    )
    assert_same_trees(pickle.loads(pickle.dumps(ensemble)), trees)
    with pytest.raises(hs.HsimError, match="no tree named 'absent'"):
        ensemble["absent"]


def index_of(part):
    return json.loads(Zstd().decode(base64.b64decode(part.attrs["index"])))


def test_an_append_adds_two_files_that_plain_zarr_reads_as_documented(tmp_path):
    linkages = [samples.linkage(6, seed) for seed in range(3)]
    hs.write_ensemble(tmp_path, linkages[:1])
    before = len(contents(tmp_path))
    trees = [linkages[1], hs.Tree(linkages[2], lengths=np.arange(10) / 7)]
    assert hs.write_ensemble(tmp_path, trees, append=True).names == ["tree_0", "tree_1", "tree_2"]
    assert len(contents(tmp_path)) == before + 2
    root = zarr.open_group(tmp_path, mode="r")
    first, part = (root["parts"][name] for name in root.attrs["parts"])
    assert first.attrs["columns"] == ["merges", "heights", "leaves"]
    assert part.attrs["columns"] == ["merges", "heights", "leaves", "lengths"]
    start, size = index_of(part)["starts"][1], index_of(part)["sizes"][1]
    words = part[:, start : start + size - 1].T
    assert_array_equal(words[:, :2], linkages[2][:, :2])
    assert_array_equal(words[:, 2:4].copy().view("f8")[:, 0], linkages[2][:, 2])
    assert_array_equal(words[:, 5:].copy().view("f8"), linkages[2][:, :2] / 7)


@pytest.mark.parametrize("how", [{"append": True}, {"overwrite": True}])
@pytest.mark.parametrize(
    ("last", "message"),
    [
        (np.zeros((9, 4)), r"Tree 'tree_\d', row 0"),
        (samples.linkage(10, 0), "has no leaf names"),
        (hs.Tree(samples.forest(1, 10)[0], name="fresh"), "both named 'fresh'"),
    ],
)
def test_a_refused_write_changes_nothing(tmp_path, monkeypatch, how, last, message):
    monkeypatch.setattr(ensemble_writer, "CHUNK_ROWS", 4)
    trees = samples.forest(2, 10)
    hs.write_ensemble(tmp_path / "old", trees)
    before = stored_trees(tmp_path)
    for name in ("old", "new"):
        with pytest.raises(hs.HsimError, match=message):
            hs.write_ensemble(tmp_path / name, [hs.Tree(trees[0], name="fresh"), last], **how)
    assert stored_trees(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_an_ensemble_is_replaced_only_with_overwrite(tmp_path):
    old, new = samples.forest(3, 10), samples.forest(2, 5, seed=1)
    ensemble = hs.write_ensemble(tmp_path, old)
    with pytest.raises(hs.HsimError, match="already holds an ensemble"):
        hs.write_ensemble(tmp_path, new)
    with pytest.raises(hs.HsimError, match="already has a tree named 't0'"):
        hs.write_ensemble(tmp_path, new, append=True)
    with pytest.raises(hs.HsimError, match="overlaps the input"):
        hs.write_ensemble(tmp_path, ensemble, overwrite=True)
    assert_same_trees(hs.write_ensemble(tmp_path, new, overwrite=True), new)
    assert len(list(tmp_path.glob("parts/*/zarr.json"))) == 1
    with pytest.raises(hs.HsimError, match="was replaced since it was opened"):
        ensemble[0]


def test_a_newer_format_is_refused(tmp_path):
    hs.write_ensemble(tmp_path, samples.forest(1, 5))
    zarr.open_group(tmp_path).attrs["format_version"] = 4
    for attempt in (
        hs.open_ensemble,
        hs.open_result,
        lambda store: hs.write_ensemble(store, [], overwrite=True),
    ):
        with pytest.raises(hs.HsimError, match=r"format version 4.*Upgrade"):
            attempt(tmp_path)


def test_a_tree_edited_behind_the_checksums_never_reaches_a_kernel(tmp_path):
    for word in (0, 4):
        hs.write_ensemble(tmp_path, samples.forest(1, 5), overwrite=True)
        zarr.open_array(next(tmp_path.glob("parts/*/c")).parent)[word, 1] = 4000
        with pytest.raises(hs.HsimError, match="tree 't0' is not a tree"):
            hs.compare(tmp_path)


def test_a_url_with_credentials_is_refused_without_repeating_them():
    with pytest.raises(hs.HsimError, match="may not hold credentials") as refusal:
        hs.open_ensemble("memory://key:secret@bucket/trees")
    assert "secret" not in str(refusal.value)


def test_any_choice_of_trees_is_read_as_one_block(tmp_path, monkeypatch):
    monkeypatch.setattr(ensemble_writer, "CHUNK_ROWS", 50)
    trees = samples.forest(9, 30, share=0.8)
    hs.write_ensemble(tmp_path, trees[:4])
    catalog = open_catalog(hs.write_ensemble(tmp_path, trees[4:], append=True))
    positions = [7, 2, 3, 4, 5, 2, 0, 8]
    block = pickle.loads(pickle.dumps(catalog.pick(positions))).block()
    for at, position in enumerate(positions):
        assert_array_equal(block.linkage(at), trees[position].linkage)
        names = tuple(catalog.leaf_names[number] for number in block.leaves_of(at))
        assert names == trees[position].leaves


def test_an_appended_part_is_checked_and_outlives_the_root(tmp_path):
    trees = samples.forest(4, 10, share=0.7)
    for tree in trees:
        hs.write_ensemble(tmp_path, [tree], append=True)
    for root in ("zarr.json", "_hsim/root"):
        (tmp_path / root).unlink()
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(tmp_path, repair=True)
    assert_same_trees(hs.open_ensemble(tmp_path), trees)
    index = next(tmp_path.glob("parts/*/zarr.json"))
    index.write_bytes(index.read_bytes().replace(b'"heights", "leaves"', b'"leaves", "heights"'))
    for attempt in (hs.open_ensemble, hs.verify):
        with pytest.raises(hs.HsimError, match="is missing or changed"):
            attempt(tmp_path)


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    store = tmp_path_factory.mktemp("nightly")
    trees = [hs.Tree([[0, 1, 1, 2]], [f"a{n}", f"a{n + 1}"], f"night {n}") for n in range(30)]
    for tree in trees:
        hs.write_ensemble(store, [tree], append=True)
    return store, trees


def count_reads(monkeypatch):
    keys, get = [], Folder.get
    monkeypatch.setattr(Folder, "get", lambda self, key: keys.append(key) or get(self, key))
    return keys


def test_opening_and_appending_read_few_of_many_parts(nightly, tmp_path, monkeypatch):
    store, trees = shutil.copytree(nightly[0], tmp_path / "copy"), nightly[1]
    keys = count_reads(monkeypatch)
    assert len(hs.write_ensemble(store, [hs.Tree(trees[0], name="new")], append=True)) == 31
    assert len(hs.open_ensemble(store)) == 31
    assert sum(key.startswith("parts/") for key in keys) < 16
    # The joined index is only a cache: one that is damaged or another store's is passed by.
    foreign = (store / "_hsim/index").read_bytes()
    hs.write_ensemble(store, trees[::-1][:1], overwrite=True)
    for tree in trees[::-1][1:]:
        hs.write_ensemble(store, [tree], append=True)
    for cache in (foreign, foreign[:50]):
        (store / "_hsim/index").write_bytes(cache)
        assert_same_trees(hs.open_ensemble(store), trees[::-1])


def test_repair_without_a_spare_root_reads_each_part_a_few_times(nightly, tmp_path, monkeypatch):
    without = shutil.ignore_patterns("_hsim")
    store = shutil.copytree(
        nightly[0], tmp_path / "copy", ignore=without, copy_function=shutil.copy
    )
    (store / "zarr.json").unlink()
    keys = count_reads(monkeypatch)
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(store, repair=True)
    assert sum(key.startswith("parts/") for key in keys) <= 5 * 30
    assert_same_trees(hs.open_ensemble(store), nightly[1])
    shutil.rmtree(store / "_hsim")
    shutil.rmtree(sorted(store.glob("parts/*/"))[10])
    (store / "zarr.json").unlink()
    with pytest.raises(hs.HsimError, match="has lost the part"):
        hs.verify(store, repair=True)
