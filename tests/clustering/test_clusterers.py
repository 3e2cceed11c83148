import os
import re
import subprocess
import sys
import threading
from functools import partial

import genieclust
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hsim_dist as hs
from hsim_dist.clustering.identity import read_code
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.recipes import recipes_for
from hsim_dist.clustering.table import Table, draw, stream

GROUPS = np.arange(30) % 3
DATA = np.random.default_rng(0).normal(size=(30, 3)) + 12 * np.eye(3)[GROUPS]
TABLE = Table(DATA, len(DATA))


def linked(clusterer, table=TABLE):
    (recipe,) = recipes_for(table, [clusterer], ["euclidean"])
    return Linker(table).link(recipe, draw(table, None, 1, stream(0)), "Replicate 7").linkage


def identity_of(clusterer, **options):
    return recipes_for(TABLE, [clusterer], ["euclidean"], flat=True, **options)[0].identity


def spoiling_ward(rows):
    linkage = hierarchy.ward(rows)
    rows[:] = 0
    return linkage


def ward_backwards(rows):
    return hs.Tree(hierarchy.ward(rows[::-1]), range(len(rows))[::-1])


@pytest.mark.parametrize(
    "clusterer",
    [
        spoiling_ward,
        ward_backwards,
        partial(hierarchy.linkage, method="ward"),
        lambda rows: AgglomerativeClustering(compute_distances=True).fit(rows),
        AgglomerativeClustering(5, compute_full_tree=False),
        AgglomerativeClustering(None, distance_threshold=1),
        AgglomerativeClustering,
        make_pipeline(StandardScaler(with_std=False), AgglomerativeClustering()),
        "scipy.cluster.hierarchy:ward",
        "sklearn.cluster:AgglomerativeClustering",
    ],
)
def test_every_kind_of_clusterer_gives_its_tree(clusterer):
    before = DATA.copy()
    assert_allclose(hierarchy.cophenet(linked(clusterer)), hierarchy.cophenet(hierarchy.ward(DATA)))
    assert_array_equal(DATA, before)
    assert not hasattr(clusterer, "children_")


def test_genie_and_hdbscan_as_estimators():
    fitted = hs.Tree(genieclust.Genie().fit(DATA))
    assert_array_equal(fitted.cut(3), GROUPS)
    assert_allclose(linked(genieclust.Genie()), fitted.linkage, rtol=1e-9)
    assert_array_equal(hs.Tree(linked(HDBSCAN(copy=True))).cut(3), GROUPS)


def test_precomputed_distances_come_as_a_square_matrix():
    found = linked(lambda square: hierarchy.average(squareform(square)), Table(pdist(DATA), 30))
    assert_allclose(found, hierarchy.average(DATA))


@pytest.mark.parametrize("prototypes", [None, 12])
@pytest.mark.parametrize(
    "model", [KMeans(n_init=3), GaussianMixture(), make_pipeline(StandardScaler(), KMeans())]
)
def test_flat_estimators_are_fitted_for_each_level_and_seeded(model, prototypes):
    (recipe,) = recipes_for(TABLE, [model], ["euclidean"], prototypes, flat=True)
    whole, levels = draw(TABLE, None, 1, stream(0)), np.array([3, 8])
    first, again = (Linker(TABLE).partitions(recipe, whole, levels, "") for _ in range(2))
    assert len(set(zip(first[0], GROUPS, strict=True))) == 3
    assert len(set(first[1])) == 8
    assert_array_equal(first, again)


def test_a_failure_names_the_replicate_and_shows_the_users_traceback(tmp_path):
    def fragile(rows):
        return 1 / (len(rows) - 30)

    with pytest.raises(hs.HsimError) as caught:
        hs.build(DATA, tmp_path, methods=fragile, resample="features", replicates=1)
    assert re.match(r"Replicate 0: the clusterer fragile failed.\nTraceback", str(caught.value))
    assert f'File "{__file__}", line' in str(caught.value)
    assert "return 1 / (len(rows) - 30)" in str(caught.value)
    assert "clusterers.py" not in str(caught.value).replace(__file__, "")


@pytest.mark.parametrize(
    ("clusterer", "message"),
    [
        ("kmeans", "flat partition.*sklearn.cluster:KMeans"),
        ("K-Means", "flat partition"),
        ("dbscan", "flat partition"),
        (KMeans(), "KMeans makes a flat partition and no tree"),
        (DBSCAN(), "DBSCAN holds no tree once it is fitted"),
        ("ward.D", "ward.D2, which gives another tree"),
        (lambda rows: KMeans(2).fit(rows), "Give the estimator itself"),
        (7, "type int"),
        (lambda rows: rows[:, 0] > 0, "Replicate 7: .*lambda gave a label for each row"),
        (lambda rows: None, "gave no tree"),
        (lambda rows: hierarchy.ward(rows[1:]), "given 30 rows, and gave a tree of 29"),
        (partial(spoiling_ward, threading.Lock()), "cannot be sent to the workers"),
        ("absent:cluster", "no module 'absent'"),
        ("mine.py:cluster", "without .py"),
        ("scipy.cluster:nothing", "has no 'nothing'"),
        ("a b:c", "not of the form module:name"),
    ],
)
def test_messages_name_the_cause(clusterer, message):
    with pytest.raises(hs.InputError, match=message):
        linked(clusterer)


NOTEBOOK = """
import functools, numpy as np
from scipy.cluster import hierarchy
METHOD, WEIGHTS = "ward", np.ones(3)
class Scaler:
    def __init__(self, by): self.by = by
    def __call__(self, rows): return rows * self.by
@functools.cache
def power(n): return 1 if n == 0 else 2 * power(n - 1)
scale = Scaler(2)
def make(shift):
    def cluster(rows, extra=0, *, metric="euclidean"):
        assert METHOD in {"ward", "single", "average"}
        return hierarchy.linkage([scale(r) * WEIGHTS * power(2) + shift for r in rows], METHOD)
    return cluster
clusterer = make(1)
"""


def notebook_digest(text):
    names = {"__name__": "__main__"}
    exec(text, names)
    return read_code(names["clusterer"]).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('= "ward"', '= "single"'),
        ("np.ones", "np.zeros"),
        ("rows * self.by", "rows + self.by"),
        ("Scaler(2)", "Scaler(3)"),
        ("2 * power", "3 * power"),
        ("make(1)", "make(1.5)"),
        ("extra=0", "extra=1"),
        ('"euclidean"', '"cosine"'),
        ("hierarchy.linkage", "hierarchy.other"),
    ],
)
def test_the_digest_sees_all_that_a_function_refers_to(old, new):
    assert notebook_digest(NOTEBOOK.replace(old, new)) != notebook_digest(NOTEBOOK)


def test_the_digest_is_the_same_in_another_process_and_on_other_lines():
    script = f"# a comment\n\n{NOTEBOOK}\nclusterer(np.eye(3))\n"
    script += "from hsim_dist.clustering.identity import read_code\n"
    script += "print(read_code(clusterer).digest)"
    environment = {**os.environ, "PYTHONHASHSEED": "5"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == notebook_digest(NOTEBOOK)


def test_an_estimators_digest_is_that_of_its_parameters():
    assert (
        identity_of(KMeans(3))
        == identity_of(KMeans(3).fit(DATA))
        != identity_of(KMeans(3, n_init=2))
    )
    pipelines = [make_pipeline(StandardScaler(with_std=std), KMeans()) for std in (True, False)]
    assert identity_of(pipelines[0]) != identity_of(pipelines[1])


def test_a_fitted_model_that_a_function_uses_counts_with_what_it_has_learnt():
    def on_scale_of(rows):
        scaler = StandardScaler().fit(rows)
        return lambda rows: hierarchy.ward(scaler.transform(rows))

    assert len({identity_of(on_scale_of(rows)) for rows in (DATA, DATA.copy(), 2 * DATA)}) == 2


def test_a_build_takes_lambdas_to_processes_and_goes_on_only_with_the_same(tmp_path):
    def methods(second):
        return ["genie", lambda rows: hierarchy.ward(rows), lambda x: hierarchy.linkage(x, second)]

    options = {"resample": "subsample", "replicates": 1}
    trees = hs.build(
        DATA, tmp_path, methods=methods("single"), processes=True, workers=1, **options
    )
    assert trees.names == ["genie-euclidean-0", "lambda-0", "lambda.2-0"]
    assert_allclose(trees[2].linkage, hierarchy.single(DATA[list(map(int, trees[2].leaves))]))
    with pytest.raises(hs.InputError, match=r"other options: trees is .*lambda.2#"):
        hs.build(DATA, tmp_path, methods=methods("average"), **options)
    assert (
        len(hs.build(DATA, tmp_path, methods=methods("single"), **options | {"replicates": 2})) == 6
    )
    assert not any(b"hierarchy" in data for data in stored_bytes(tmp_path))


def stored_bytes(folder):
    return (file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_module_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "own_linkage.py").write_text(
        "from scipy.cluster.hierarchy import ward\ndef merges(rows): return ward(rows)[:, :2]\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tree,) = hs.build(DATA, tmp_path / "trees", methods="own_linkage:merges")
    assert (tree.name, tree.attrs) == ("merges", {"method": "merges", "heights": "row numbers"})
    assert_array_equal(tree.cut(3), GROUPS)


def test_what_a_pipeline_was_fitted_to_counts_for_nothing():
    model = make_pipeline(StandardScaler(), GaussianMixture(2, warm_start=True, random_state=0))
    (before,) = recipes_for(TABLE, [model], ["euclidean"], flat=True)
    (after,) = recipes_for(TABLE, [model.fit(DATA)], ["euclidean"], flat=True)
    assert after.identity == before.identity
    labels = Linker(TABLE).partitions(after, draw(TABLE, None, 1, stream(0)), np.array([3]), "")
    assert_array_equal(labels[0], GROUPS)


def test_levels_beyond_the_distinct_prototypes_keep_each_apart():
    table = Table(DATA[GROUPS], len(DATA))
    (recipe,) = recipes_for(table, [KMeans()], ["euclidean"], 20, flat=True)
    labels = Linker(table).partitions(recipe, draw(table, None, 1, stream(0)), np.array([2, 4]), "")
    assert [len(set(level)) for level in labels] == [2, 3]


def test_an_estimators_failure_shows_one_traceback():
    with pytest.raises(hs.HsimError, match="The table: the clusterer KMeans failed") as caught:
        linked(KMeans(n_init=-1))
    assert str(caught.value).count("Traceback") == 1


@pytest.mark.parametrize(
    "code",
    [
        "import own_package.settings\ndef clusterer(rows): return own_package.settings.METHOD",
        "def clusterer(rows):\n import own_package.settings as s\n return s.METHOD",
        "def clusterer(rows):\n from own_package import settings\n return settings.METHOD",
        "def clusterer(rows):\n from own_package.settings import METHOD\n return METHOD",
    ],
)
def test_the_digest_follows_imports_of_the_users_own_modules(tmp_path, monkeypatch, code):
    (tmp_path / "own_package").mkdir()
    (tmp_path / "own_package/settings.py").write_text("METHOD = 'single'")
    monkeypatch.syspath_prepend(tmp_path)
    first = notebook_digest(code)
    assert notebook_digest(code) == first
    sys.modules["own_package.settings"].METHOD = "complete"
    changed = notebook_digest(code)
    del sys.modules["own_package.settings"], sys.modules["own_package"]
    assert changed != first
