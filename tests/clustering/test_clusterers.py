import os
import pickle
import re
import subprocess
import sys
import threading
import types
from collections import UserDict
from contextlib import nullcontext
from functools import partial, update_wrapper

import genieclust
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import (
    DBSCAN,
    HDBSCAN,
    AgglomerativeClustering,
    Birch,
    KMeans,
    SpectralClustering,
)
from sklearn.compose import make_column_transformer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import hsim_dist as hs
from hsim_dist.clustering import clusterers
from hsim_dist.clustering.identity import read_code
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.recipes import recipes_for
from hsim_dist.clustering.table import Table, draw, stream
from hsim_dist.trees.levels import tied_cuts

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


def linked_by(rows, method):
    return hierarchy.linkage(rows, method)


def wrapped_partial(method):
    return update_wrapper(partial(linked_by, method=method), linked_by)


def with_attribute(method):
    def cluster(rows):
        return hierarchy.linkage(rows, cluster.method)

    cluster.method = method
    return cluster


def first_in_dictionary(method):
    methods = dict.fromkeys([method, "ward", "single", "average"])
    return lambda rows: hierarchy.linkage(rows, next(iter(methods)))


class Wrapper:
    def __init__(self, method):
        update_wrapper(self, linked_by)
        self.method = method

    def __call__(self, rows):
        return self.__wrapped__(rows, self.method)


@pytest.mark.parametrize("make", [wrapped_partial, with_attribute, first_in_dictionary, Wrapper])
def test_clusterers_that_look_alike_are_told_apart(tmp_path, make):
    methods = ["ward", "single", "average"]
    assert len({read_code(make(method)).digest for method in methods}) == 3
    trees = hs.build(DATA, tmp_path, methods=[make(method) for method in [*methods, "ward"]])
    assert_allclose([tree.linkage for tree in trees], [linked_by(DATA, each) for each in methods])
    with pytest.raises(hs.InputError, match="other options"):
        hs.build(DATA, tmp_path, methods=[make(method) for method in methods[::-1]])


FRAME = pd.DataFrame(DATA)


@pytest.mark.parametrize(
    "values",
    [
        (FRAME, 2 * FRAME, FRAME[::-1]),
        (np.random.default_rng(0), np.random.default_rng(1)),
        (np.log1p, np.sqrt, np.mean, np.median, max, min, special.expit, special.erf),
        (re.compile("a"), re.compile("b")),
        tuple(types.MappingProxyType(dict.fromkeys(keys)) for keys in ("ab", "ba")),
        tuple(UserDict.fromkeys(keys) for keys in ("ab", "ba")),
        (sparse.csr_array(DATA), sparse.csr_array(2 * DATA)),
    ],
)
def test_the_values_of_libraries_that_a_function_holds_count(values):
    def holding(value):
        return lambda rows: hierarchy.ward(rows) if value is not None else None

    identities = [identity_of(holding(value)) for value in (*values, values[0])]
    assert len(set(identities)) == len(values)


def from_environment(rows):
    return hierarchy.linkage(rows, os.environ["LINKAGE_METHOD"])


def test_a_store_holds_a_clusterer_to_what_it_does(tmp_path, monkeypatch):
    options = {"methods": from_environment, "resample": "bootstrap"}
    monkeypatch.setenv("LINKAGE_METHOD", "ward")
    hs.build(DATA, tmp_path, replicates=1, **options)
    monkeypatch.setenv("LINKAGE_METHOD", "single")
    with pytest.raises(hs.InputError, match="other options"):
        hs.build(DATA, tmp_path, replicates=2, **options)
    monkeypatch.delenv("LINKAGE_METHOD")  # a failure is reported as one, not as another clusterer
    with pytest.raises(hs.HsimError, match=r"(?s)Replicate 1.*KeyError"):
        hs.build(DATA, tmp_path, replicates=2, **options)
    monkeypatch.setenv("LINKAGE_METHOD", "ward")
    assert len(hs.build(DATA, tmp_path, replicates=2, **options)) == 2


@pytest.mark.filterwarnings("ignore:.*by its code alone")
def test_a_random_clusterer_and_one_that_keeps_notes_still_extend(tmp_path):
    sizes = []

    def noting(rows):
        sizes.append(len(rows))
        return hierarchy.ward(rows + np.random.default_rng().random(rows.shape))

    for replicates in (1, 2):
        trees = hs.build(DATA, tmp_path, methods=noting, resample="features", replicates=replicates)
        assert len(trees) == replicates


def on_a_worker(recipe, monkeypatch):
    """Link as a process does that has yet to meet the clusterer."""
    monkeypatch.setattr(clusterers, "_PROBED", set())
    return Linker(TABLE).link(pickle.loads(recipe), draw(TABLE, None, 1, stream(0)), "").linkage


def test_a_worker_on_which_the_clusterer_behaves_otherwise_is_refused(monkeypatch):
    monkeypatch.setenv("LINKAGE_METHOD", "ward")
    recipe = pickle.dumps(recipes_for(TABLE, [from_environment], ["euclidean"])[0])
    assert_allclose(on_a_worker(recipe, monkeypatch), hierarchy.ward(DATA))
    monkeypatch.setenv("LINKAGE_METHOD", "single")
    with pytest.raises(hs.HsimError, match="another result on a worker"):
        on_a_worker(recipe, monkeypatch)


def test_a_traceback_from_a_worker_shows_the_users_lines(monkeypatch):
    recipe = pickle.dumps(recipes_for(TABLE, [lambda rows: rows.absent], ["euclidean"])[0])
    with pytest.raises(hs.HsimError, match=r"test_clusterers.py.*\n.*rows\.absent"):
        on_a_worker(recipe, monkeypatch)


def test_a_worker_with_an_outdated_module_runs_the_drivers_code(monkeypatch):
    code = "from scipy.cluster import hierarchy\ndef link(rows): return hierarchy.{}(rows)"
    monkeypatch.setitem(sys.modules, "edited", module := types.ModuleType("edited"))
    module.__file__ = "edited.py"
    exec(code.format("single"), vars(module))
    recipe = pickle.dumps(recipes_for(TABLE, [module.link], ["euclidean"])[0])
    exec(code.format("ward"), vars(module))
    assert_allclose(on_a_worker(recipe, monkeypatch), hierarchy.single(DATA))


def test_release_0_2_knew_a_clusterer_by_another_digest():
    recorded = "ward#434e41667057103b"
    (recipe,) = recipes_for(TABLE, ["fastcluster:ward"], ["euclidean"])
    assert recipe.continuing(["average-euclidean", recorded]).identity == recorded
    assert recipe.continuing(["ward#0123456789abcdef"]).identity == recipe.identity


@pytest.mark.parametrize("make", [wrapped_partial, with_attribute, Wrapper])
def test_a_digest_of_0_2_that_fits_other_clusterers_too_gets_a_warning(make):
    (recipe,) = recipes_for(TABLE, [make("single")], ["euclidean"])
    recorded = f"{recipe.method}#{read_code(make('ward')).former_digest}"
    with pytest.warns(hs.HsimWarning, match="If they have changed, start afresh"):
        recipe.continuing([recorded])


def test_an_upgrade_of_scikit_learn_leaves_a_pipeline_the_same_clusterer(monkeypatch):
    class_init = StandardScaler.__init__

    def with_new_parameter(self, *, copy=True, with_mean=True, with_std=True, new=1):
        class_init(self, copy=copy, with_mean=with_mean, with_std=with_std)
        self.new = new

    before = identity_of(make_pipeline(StandardScaler(), KMeans()))
    monkeypatch.setattr(sklearn.base, "__version__", "99.0")
    monkeypatch.setattr(StandardScaler, "__init__", with_new_parameter)
    assert identity_of(make_pipeline(StandardScaler(), KMeans())) == before


def partitions(clusterer, settings, table=TABLE, **options):
    (recipe,) = recipes_for(table, [clusterer], ["euclidean"], flat=True, **options)
    return Linker(table).partitions(recipe, draw(table, None, 1, stream(0)), settings, "The table")


def test_a_random_state_is_seeded_however_deep_it_lies():
    inner = make_pipeline(GaussianRandomProjection(1))
    model = make_pipeline(make_column_transformer((inner, [0, 1, 2])), AgglomerativeClustering())
    assert_array_equal(linked(model), linked(model))
    assert inner[0].random_state is None


def test_birch_keeps_its_inner_clusterer():
    single = AgglomerativeClustering(linkage="single")
    (found,) = partitions(Birch(threshold=0.01, n_clusters=single), [9])
    assert_array_equal(found, hs.Tree(hierarchy.single(DATA)).cut(9))


def test_heights_that_an_estimator_levels_are_no_ties_but_real_ones_stay():
    values = np.random.default_rng(1).standard_t(2, size=(80, 2))
    table, levels = Table(values, 80), np.arange(2, 80)
    assert tied_cuts(genieclust.Genie().fit(values).distances_, levels).any()
    assert not tied_cuts(linked(genieclust.Genie(), table)[:, 2], levels).any()
    rounded = Table(values.round(), 80)
    for model in (AgglomerativeClustering(compute_distances=True), HDBSCAN(copy=True)):
        assert_array_equal(linked(model, rounded), hs.Tree(model.fit(rounded.values)).linkage)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(), "expects features. Give the table"),
        (AgglomerativeClustering(), "Set its metric='precomputed'"),
        (SpectralClustering(affinity="precomputed"), "expects similarities"),
        (make_pipeline(StandardScaler(), HDBSCAN(metric="precomputed")), "expects features"),
        (AgglomerativeClustering(metric="precomputed", linkage="average"), None),
        (SpectralClustering(affinity="precomputed_nearest_neighbors"), None),
        (make_pipeline(FunctionTransformer(np.negative), KMeans()), None),
    ],
)
def test_precomputed_distances_go_only_to_estimators_that_take_them(model, message):
    with pytest.raises(hs.InputError, match=message) if message else nullcontext():
        recipes_for(Table(pdist(DATA), 30), [model], ["euclidean"], flat=True)


def named_labels(rows, *, eps):
    return [f"cluster {label}" for label in DBSCAN(eps).fit_predict(rows)]


@pytest.mark.parametrize(
    ("clusterer", "parameter"),
    [
        (DBSCAN(), "eps"),
        (make_pipeline(FunctionTransformer(), DBSCAN()), "eps"),
        (make_pipeline(FunctionTransformer(), DBSCAN()), "dbscan__eps"),
        (named_labels, "eps"),
        (lambda rows, **settings: DBSCAN(**settings).fit(rows), "eps"),
    ],
)
def test_a_sweep_gives_the_clusterers_own_labels_with_noise_as_a_cluster(clusterer, parameter):
    values = [0.1, 1.5, 5]
    found = partitions(clusterer, values, sweep={parameter: values})
    assert_array_equal(found, [pd.factorize(DBSCAN(eps).fit_predict(DATA))[0] for eps in values])


@pytest.mark.parametrize(
    ("clusterer", "message"),
    [
        (DBSCAN(), "no parameter 'epsi'. Did you mean 'eps'"),
        (named_labels, "no parameter 'epsi'"),
        (spoiling_ward, "takes only the rows"),
        (lambda rows, epsi: hierarchy.ward(rows), r"at epsi = 1: .* a label for each of 30 rows"),
    ],
)
def test_a_sweep_that_does_not_suit_the_clusterer_is_refused(clusterer, message):
    with pytest.raises(hs.InputError, match=message):
        partitions(clusterer, [1], sweep={"epsi": [1]})


@pytest.mark.parametrize(
    "code",
    [
        "def clusterer(rows, held=settings): return held.METHOD",
        "clusterer = (lambda held: lambda rows: held.METHOD)(settings)",
        "clusterer = functools.partial(lambda rows, held: held.METHOD, held=settings)",
    ],
)
def test_the_digest_reads_an_own_module_however_it_is_held(monkeypatch, code):
    monkeypatch.setitem(sys.modules, "settings", module := types.ModuleType("settings"))
    module.__file__, digests = "settings.py", []
    for module.METHOD in ("ward", "single", "ward"):
        digests.append(notebook_digest(f"import functools, settings\n{code}"))
    assert digests[0] == digests[2] != digests[1]


def needing_many_rows(rows):
    assert len(rows) > 100
    return from_environment(rows)


def test_going_on_with_a_clusterer_that_fails_its_probe_gets_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("LINKAGE_METHOD", "ward")
    table = np.random.default_rng(0).normal(size=(120, 3))
    options = {"methods": needing_many_rows, "resample": "features"}
    hs.build(table, tmp_path, replicates=1, **options)
    with pytest.warns(hs.HsimWarning, match="by its code alone"):
        hs.build(table, tmp_path, replicates=2, **options)


def test_a_worker_that_can_be_neither_probed_nor_sent_the_code_gets_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "locked", module := types.ModuleType("locked"))
    module.__file__, module.lock = "locked.py", threading.Lock()
    exec("def link(rows):\n with lock: raise ValueError", vars(module))
    with pytest.warns(hs.HsimWarning, match="restart the workers after you edit it"):
        identity_of(module.link)


def test_a_name_that_an_own_module_shares_by_chance_does_not_count(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", module := types.ModuleType("settings"))
    module.__file__, module.METHOD = "settings.py", "ward"
    code = "import settings, time\ndef log(): time.time()\ndef clusterer(x): log(), settings.METHOD"
    first = notebook_digest(code)
    module.time = 5
    assert notebook_digest(code) == first
