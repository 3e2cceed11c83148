import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

import hsim_dist as hs
from tests import samples
from tests.oracles import levels as oracle
from tests.results import assert_same_result

CLASSES = {f"leaf{leaf}": "abc"[leaf % 7 % 3] for leaf in range(20)}


@pytest.mark.parametrize(("share", "levels"), [(1, "1-24"), (0.7, "all"), (0.7, "2-4")])
def test_scores_equal_the_oracle(share, levels):
    trees = samples.forest(4, 24, share=share)
    with pytest.warns(UserWarning, match="without a label are left out: 4 of 24"):
        result = hs.score(
            trees, CLASSES, metrics=list(oracle.SCORES), levels=levels, dtype="float64"
        )
    assert (result.attrs["classes"], result.attrs["unlabelled_leaves"]) == (3, 4)
    for tree in trees:
        labelled = [leaf in CLASSES for leaf in tree.leaves]
        truth = np.array([CLASSES[leaf] for leaf in tree.leaves if leaf in CLASSES])
        cuts = [oracle.cut(tree.linkage, k)[labelled] for k in result.k.values]
        for metric, function in oracle.SCORES.items():
            expected = [function(cut, truth) for cut in cuts]
            assert_allclose(result[metric].sel(tree=tree.name), expected, atol=1e-9, err_msg=metric)


def test_every_form_of_labels_gives_one_result(tmp_path):
    trees = hs.build(samples.WINE, tmp_path, standardize=True, ignore_columns="class")
    classes = pd.read_csv(samples.WINE, index_col=0)["class"]
    expected = hs.score(trees, samples.WINE, label_column="class")
    best = expected.adjusted_rand.sel(tree="ward-euclidean", k=3)
    assert best == pytest.approx(oracle.SCORES["adjusted_rand"](trees[0].cut(3), classes))
    for labels in (classes[::-1], classes.to_dict(), classes.to_numpy()):
        assert_same_result(hs.score(trees, labels), expected)


def test_appended_trees_are_scored_and_other_labels_refused(tmp_path):
    trees = samples.forest(5, 20)
    hs.score(trees[:2], CLASSES, tmp_path)
    assert_same_result(hs.score(trees, CLASSES, tmp_path), hs.score(trees, CLASSES))
    with pytest.raises(hs.HsimError, match="other labels"):
        hs.score(trees, CLASSES | {"leaf3": "z"}, tmp_path)


def test_an_index_of_whole_numbers_is_never_misread(tmp_path):
    points = pd.DataFrame({"x": np.r_[0:10, 100:110] * 1.5, "y": np.arange(20) % 3})
    truth, shuffled = pd.Series(np.arange(20) // 10), points.sample(frac=1, random_state=0)
    named = hs.build(shuffled, tmp_path, methods="ward")
    for labels in (truth, truth[::-1], truth.to_frame("class"), truth[shuffled.index].to_numpy()):
        assert hs.score(named, labels, levels=2).adjusted_rand.item() == 1
    with pytest.raises(hs.HsimError, match="the trees' leaves have none"):
        hs.score([named[0].linkage], truth[shuffled.index])


def test_one_cluster_against_one_remaining_class_is_no_perfect_score():
    outlier = hs.Tree([[0, 1], [4, 2], [5, 3]], "abcx", "outlier")
    full = hs.Tree([[0, 1], [2, 3], [4, 5]], "abcd", "full")
    with pytest.warns(UserWarning, match="without a label"):
        result = hs.score([outlier, full], {"a": 0, "b": 0, "c": 0, "d": 1}, levels=2)
    assert_allclose(result.adjusted_rand[0], [np.nan, 0])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({"x": 1, "y": 2}, {}, "match no leaf.*'x'"),
        ([0, 1] * 9, {}, "18 labels for 20 leaves"),
        ([0, 1] * 10, {}, "differ in their leaves' order"),
        (dict.fromkeys(CLASSES, 1), {}, "fewer than two classes"),
        (CLASSES, {"metrics": "cophenetic"}, "compares two trees"),
    ],
)
def test_labels_that_would_give_wrong_numbers_are_refused(labels, options, message):
    with pytest.raises(hs.HsimError, match=message):
        hs.score(samples.forest(2, 20), labels, **options)


def test_scores_carry_their_range_and_near_misses_are_named():
    tree = hs.Tree([[0, 1], [2, 3], [4, 5]], ["a", "b", "c", "Homo_sapiens"])
    with pytest.warns(hs.HsimWarning) as caught:
        scores = hs.score(tree, {"a": "x", "b": "x", "c": "y", "homo sapiens": "y"})
    assert "'Homo_sapiens' and 'homo sapiens'" in str(caught[0].message)
    assert scores.purity.attrs["long_name"]
    assert list(scores.purity.attrs["valid_range"]) == [0, 1]


@pytest.mark.parametrize("method", ["ward", KMeans(n_init=2)])
def test_a_study_is_scored_by_its_partitions(tmp_path, method):
    wine = pd.read_csv(samples.WINE, index_col=0).sample(60, random_state=0)
    classes = wine.pop("class")
    job = {"method": method, "levels": "2-4", "replicates": 3, "null_sets": 0}
    study = hs.stability(wine, tmp_path / "study", standardize=True, **job)
    result = hs.score(study, classes[::-1], metrics=list(oracle.SCORES), dtype="float64")
    assert result.adjusted_rand.dims == ("k", "tree")
    for metric, function in oracle.SCORES.items():
        expected = [function(cut, classes.to_numpy()) for cut in study.membership.values]
        assert_allclose(result[metric].squeeze("tree"), expected, atol=1e-9, err_msg=metric)
    stored = hs.score(tmp_path / "study", classes.to_numpy(), tmp_path / "score", levels=3)
    shuffled = study.sel(k=3).sortby("leaf")
    for scores in (stored, hs.score(shuffled, classes.to_numpy())):
        assert scores.nmi.item() == pytest.approx(result.nmi.sel(k=3).item())
    with pytest.raises(hs.InputError, match="k = 5, but the study has 2-4"):
        hs.score(study, classes, levels=5)
    with pytest.raises(hs.InputError, match="another result"):
        hs.score(stored, classes)


def test_where_last_and_a_file_choose_the_trees(tmp_path):
    trees = samples.forest(9, 20)
    chosen, job = trees[4::4], {"where": {"shape": "random"}, "last": 2}
    assert_allclose(hs.score(trees, CLASSES, **job).nmi, hs.score(chosen, CLASSES).nmi)
    assert_allclose(hs.compare(trees, **job).adjusted_rand, hs.compare(chosen).adjusted_rand)
    (tmp_path / "other.nwk").write_text("((leaf0:1,leaf1:1):1,(leaf2:1.5,leaf3:1.5):0.5);")
    other = hs.read_trees(tmp_path / "other.nwk")
    assert_same_result(*(hs.compare(trees, against=b) for b in (tmp_path / "other.nwk", other)))


def test_a_comparison_says_that_it_ignores_weights():
    trees = [hs.Tree(samples.linkage(5, n), attrs={"tree_weight": 0.1 + n}) for n in range(2)]
    with pytest.warns(hs.HsimWarning, match="a comparison counts each tree once"):
        hs.compare(trees)


def test_measurements_as_labels_get_a_warning():
    with pytest.warns(hs.HsimWarning, match="60 classes of 60 leaves"):
        hs.score([samples.linkage(60, 0)], np.linspace(0, 1, 60), levels=2)
