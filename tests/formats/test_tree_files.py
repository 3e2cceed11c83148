"""Folders, patterns, and the names of trees and leaves."""

import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.formats import tree_files
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_files import import_trees
from tests.formats.samples import AVERAGE, FIXTURES


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "runs [1]"
    folder.mkdir()
    for name in ("run10", "run2", "run1"):
        np.save(folder / name, AVERAGE)
    (folder / ".DS_Store").write_text("x")
    return folder


@pytest.mark.parametrize("pattern", ["", "*.npy", "**/run*"])
def test_folders_and_patterns_go_in_natural_order(folder, pattern):
    assert [tree.name for tree in hs.read_trees(folder / pattern)] == ["run1", "run2", "run10"]


def test_other_files_in_a_folder_get_a_notice_but_the_leaves_do_not(folder):
    (folder / "plot.png").write_text("x")
    (folder / "leaves.txt").write_text("a\nb\nc\nd\ne\n")
    with pytest.warns(UserWarning, match="trees: 'plot.png'.$"):
        trees = hs.read_trees(folder, leaves=folder / "leaves.txt")
    assert [tree.leaves for tree in trees] == [tuple("abcde")] * 3


@pytest.mark.parametrize("name", ["absent.npy", "*.nwk"])
def test_a_missing_file_is_refused_before_any_tree(folder, name):
    with pytest.raises(hs.HsimError, match="o file"):
        hs.read_trees([folder, folder / name])


def test_a_clash_names_both_files(folder):
    np.savetxt(folder / "run2.txt", AVERAGE)
    with pytest.raises(hs.HsimError, match=r"'run2'.*run2\.npy.*run2\.txt"):
        hs.read_trees(folder)


def test_an_ensemble_store_gives_its_trees(tmp_path):
    hs.write_ensemble(tmp_path / "store", [hs.Tree(AVERAGE, "edcba", "Z", {"replicate": 3})])
    (tree,) = hs.read_trees(tmp_path / "store")
    assert (tree.name, tree.leaves, tree.attrs) == ("Z", tuple("edcba"), {"replicate": 3})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("leaves.txt", "007\r\nNA\r\n\r\na, b\r\n d \r\ne"),
        ("leaves.txt", 'name\n"007"\n"NA"\n"a, b"\n"d"\n"e"\n'),
        ("leaves.csv", '0\n007\nNA\n"a, b"\nd\ne\n'),
        ("leaves.csv", '# Exported today\nsample\n007\nNA\n"a, b"\nd\ne\n'),
        ("leaves.csv", ',0\n0,007\n1,NA\n2,"a, b"\n3,d\n4,e\n'),
        ("leaves.csv", '0,007\n1,NA\n2,"a, b"\n3,d\n4,e\n'),
        ("leaves.csv", ',0\n3,007\n1,NA\n9,"a, b"\n0,d\n4,e\n'),
        ("leaves.csv", ',name,age\n0,007,3\n1,NA,3\n2,"a, b",3\n3,d,4\n4,e,5\n'),
        ("leaves.txt", '"1" "007"\n"2" "NA"\n"3" "a, b"\n"4" "d"\n"5" "e"\n'),
        ("leaves.txt", '"x"\n"1" "007"\n"2" "NA"\n"3" "a, b"\n"4" "d"\n"5" "e"\n'),
        ("leaves.tsv", "code\tweight\n007\t1\nNA\t2\na, b\t3\nd\t4\ne\t5\n"),
    ],
)
def test_files_of_leaf_names(write, name, text):
    if text.startswith("#"):
        with pytest.warns(UserWarning, match="title"):
            (tree,) = hs.read_trees(FIXTURES / "ascii.txt", leaves=write(name, text))
    else:
        (tree,) = hs.read_trees(FIXTURES / "ascii.txt", leaves=write(name, text))
    assert tree.leaves == ("007", "NA", "a, b", "d", "e")


def test_numbers_before_names_are_the_names_only_under_such_a_heading(write):
    rows = "".join(f"{number},{name}\n" for number, name in enumerate("abcde", 1))
    with pytest.warns(UserWarning, match="read from 'name'"):
        (tree,) = hs.read_trees(FIXTURES / "ascii.txt", leaves=write("a.csv", "idx,name\n" + rows))
    assert tree.leaves == tuple("abcde")
    (tree,) = hs.read_trees(FIXTURES / "ascii.txt", leaves=write("a.csv", "id,town\n" + rows))
    assert tree.leaves == tuple("12345")


def test_leaf_names_from_r():
    (tree,) = hs.read_trees(FIXTURES / "merge.csv", leaves=FIXTURES / "leaves.csv")
    assert tree.leaves == tuple("abcde")


def test_one_name_too_many_is_not_taken_for_a_heading(write):
    with pytest.raises(hs.HsimError, match="5 leaves but 6"):
        hs.read_trees(FIXTURES / "ascii.txt", leaves=write("leaves.txt", "\n".join("abcdef")))


def test_a_tree_keeps_its_own_leaf_names():
    with pytest.warns(UserWarning, match="not used"):
        (tree,) = hs.read_trees(FIXTURES / "single.rds", leaves=list("vwxyz"))
    assert tree.leaves == tuple("abcde")


def imported(store, *files, **options):
    return import_trees(list(map(str, files)), store, ImportOptions(**options))


@pytest.mark.parametrize("held_back", [3, 2**21])
def test_skip_bad_names_each_bad_file_and_takes_none_of_it(folder, monkeypatch, held_back):
    monkeypatch.setattr(tree_files, "_LEAVES_HELD_BACK", held_back)
    (folder / "run3.npy").write_bytes((folder / "run1.npy").read_bytes()[:-9])
    (folder / "run4.npy").touch()
    np.save(folder / "run5.npy", [AVERAGE, AVERAGE[::-1]])
    store = folder.parent / "store"
    with pytest.raises(hs.InputError):
        imported(store, folder)
    with pytest.warns(hs.HsimWarning) as notices:
        assert imported(store, folder, skip_bad=True).names == ["run1", "run2", "run10"]
    assert [f"run{3 + at}.npy" in str(each.message) for at, each in enumerate(notices)] == [
        True
    ] * 3


@pytest.mark.parametrize("pattern", ["", "*.npy"])
def test_an_empty_folder_is_nothing_to_append(folder, tmp_path, pattern):
    (empty := tmp_path / "empty").mkdir()
    store = tmp_path / "store"
    assert imported(store, empty / pattern, append=True) is None
    assert not store.exists()
    imported(store, folder)
    assert len(imported(store, empty / pattern, append=True)) == 3
    with pytest.raises(hs.InputError, match="o file"):
        imported(store, empty / pattern, overwrite=True)


def test_skip_bad_passes_over_a_file_that_changed_since_its_import(write, tmp_path):
    files = [write("a.nwk", "(a:1,b:2);"), write("b.nwk", "(a:1,b:1);")]
    imported(tmp_path / "store", *files)
    write("a.nwk", "(a:1.5,b:2);")
    files.append(write("c.nwk", "(a:3,b:1);"))
    with pytest.warns(hs.HsimWarning, match=r"Skipped .*a\.nwk.*has probably changed"):
        assert imported(tmp_path / "store", *files, append=True, skip_bad=True).names == list("abc")


def test_skip_bad_passes_over_a_file_whose_leaves_have_no_names(write, tmp_path):
    np.save(tmp_path / "b.npy", AVERAGE)
    files = [write("a.nwk", "(a:1,b:2);"), tmp_path / "b.npy", write("c.nwk", "(a:3,b:1);")]
    with pytest.warns(hs.HsimWarning, match=r"Skipped .*b\.npy.*no leaf names"):
        assert imported(tmp_path / "store", *files, skip_bad=True).names == ["a", "c"]


def test_the_leaves_of_a_skipped_file_do_not_count_against_the_next(write, tmp_path):
    np.save(tmp_path / "b.npy", AVERAGE)
    files = [write("a.nwk", "(a:1,b:2);(a:1,b:1);(a:1,a:1);"), tmp_path / "b.npy"]
    with pytest.warns(hs.HsimWarning, match=r"Skipped .*a\.nwk"):
        assert imported(tmp_path / "store", *files, skip_bad=True).names == ["b"]
