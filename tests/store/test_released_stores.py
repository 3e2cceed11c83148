"""Stores written by each format version open whole, and their jobs can go on."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hsim_dist as hs
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_files import import_trees
from tests import samples
from tests.oracles import levels as oracle
from tests.results import assert_same_result
from tests.running import receipts

# What the stores were made from.
TABLE = np.array([[row // 6 * 20 + row**2 % 7 + row / 50, row * 5 % 11 / 3] for row in range(12)])
CLASSES = dict(zip("abcdef", "xxxyyz", strict=True))
COMPARISON = {"metrics": "adjusted_rand,purity,cophenetic", "tile": 2}
BUILD = {"methods": "ward", "resample": "bootstrap"}
STUDY = {"levels": "2-3", "null_sets": 2, "null_replicates": 2}
POLYTOMIES = "((a:1,b:1,c:1):1,(d:1,e:1):1);\n(((a:1,b:1):1,c:2):1,(d:1,e:1):2);\n" * 2
NEW_IN_FORMAT_2 = {
    "rounded": (hs.compare, {"metrics": "nmi,robinson_foulds", "digits": 3}),
    "sampled": (hs.compare, {"pairs": 4}),
    "consensus": (hs.consensus, {}),
}


@pytest.fixture(params=[1, 2])
def stores(request, tmp_path):
    shutil.unpack_archive(samples.DATA / f"stores/format-{request.param}.zip", tmp_path)
    assert {hs.info(store)["format_version"] for store in tmp_path.iterdir()} == {request.param}
    assert all(hs.verify(store)["complete"] for store in tmp_path.iterdir())
    return tmp_path


def test_ensemble_comparison_and_score(stores):
    trees = hs.open_ensemble(stores / "imported")
    assert (trees.names, trees[2].leaves) == (["first", "second", "later"], tuple("fedcb"))
    assert trees[0].attrs == {"method": "ward", "replicate": 1}
    assert trees[0].linkage.tolist()[-1] == [8, 9, 5.5, 6]
    result, scores = hs.open_result(stores / "comparison").load(), hs.open_result(stores / "score")
    assert_allclose(result.purity[:, 2, 0], oracle.curve("purity", trees[2], trees[0], [2, 3, 4]))
    assert_same_result(result, hs.compare(trees, **COMPARISON))
    assert_same_result(scores, hs.score(trees, CLASSES))

    new = hs.Tree(samples.linkage(6, 0), "abcdef", "new")
    trees = hs.write_ensemble(stores / "imported", [new], append=True)
    assert_same_result(
        hs.compare(trees, stores / "comparison", **COMPARISON), hs.compare(trees, **COMPARISON)
    )
    assert_same_result(hs.score(trees, CLASSES, stores / "score"), hs.score(trees, CLASSES))


def test_built_ensemble_and_stability_study(stores):
    grown = hs.build(TABLE, stores / "built", replicates=3, **BUILD)
    for old, new in zip(
        grown, hs.build(TABLE, stores / "fresh", replicates=3, **BUILD), strict=True
    ):
        assert old.leaves == new.leaves
        assert_allclose(old.linkage, new.linkage)
    assert (
        hs.open_result(stores / "stability").load().membership.sel(k=2).values.tolist()
        == [0] * 6 + [1] * 6
    )
    longer = hs.stability(TABLE, stores / "stability", replicates=6, **STUDY)
    assert_allclose(
        longer.cluster_jaccard, hs.stability(TABLE, replicates=6, **STUDY).cluster_jaccard
    )


@pytest.mark.parametrize("stores", [2], indirect=True)
def test_polytomies_and_the_results_that_format_2_added(stores):
    trees = stores / "polytomies"
    assert hs.open_result(stores / "rounded").robinson_foulds[0].values.tolist() == [0, 1, 0, 1]
    for name, (job, options) in NEW_IN_FORMAT_2.items():
        # A consensus has since gained variables, and another definition of transfer support.
        stored = hs.open_result(stores / name).drop_vars("clade_transfer", errors="ignore")
        assert_same_result(stored, job(trees, **options)[list(stored.variables)])
    hs.write_ensemble(trees, [hs.Tree(samples.linkage(5, 0), "abcde", "new")], append=True)
    for name, (job, options) in NEW_IN_FORMAT_2.items():
        assert_same_result(job(trees, stores / name, **options), job(trees, **options))


@pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")
@pytest.mark.parametrize("stores", [2], indirect=True)
def test_results_outlive_the_import_that_gives_old_trees_their_lengths(stores):
    trees, (job, options) = stores / "polytomies", NEW_IN_FORMAT_2["rounded"]
    file = stores / "trees.nwk"
    file.write_text(POLYTOMIES + "((a:1,b:5):1,(c:2,d:3):1,e:0.25);\n")
    with pytest.raises(hs.InputError, match="did not keep"):
        hs.compare(trees, metrics="branch_score")
    for how in ({"append": True}, {"overwrite": True}):
        import_trees([str(file)], trees, ImportOptions.checked(how))
        done = receipts(stores / "rounded")
        assert_same_result(job(trees, stores / "rounded", **options), job(trees, **options))
        assert_same_result(hs.consensus(trees, stores / "consensus"), hs.consensus(trees))
    assert receipts(stores / "rounded") == done
    assert hs.compare(trees, metrics="branch_score").branch_score[0, 4] > 0
