"""What MrBayes, BEAST and RevBayes write, and importing it night after night."""

import zipfile

import pytest

import hsim_dist as hs
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_files import import_trees
from tests.formats.samples import DATA, clusters

BEAST = """#NEXUS

Begin taxa;
\tDimensions ntax=3;
\tTaxlabels a "b c" d ;
End;
Begin trees;
\tTranslate
\t\t1 a,
\t\t2 "b c",
\t\t3 d
\t\t;
tree STATE_0 [&lnP=-5.2,joint=-3] = [&R] ((1[&at="x, y"]:[&rate=1.0]1.0,2:1E0):2,3:+3):0.0;
End;
"""
REVBAYES = (
    "Iteration\tPosterior\tpsi\tPrior\n"
    "0\t-1.5\t((a[&index=1]:1,b[&index=2]:1)[&index=4]:1,c[&index=3]:2)[&index=5]:0;\t3\n"
    "10\t-1.2\t[&R]((a[&index=1]:1,c[&index=3]:1)[&index=4]:1,b[&index=2]:2)[&index=5]:0;\t3\n"
)


def mrbayes(trees, run=1):
    head = "#NEXUS\n[ID: 1]\nbegin trees;\n   translate\n 1 a,\n 2 b,\n 3 c,\n 4 d;\n"
    line = "   tree gen.{0} = [&U] ((1:{1},2:{1}):{1},3:{2},4:{2});\n"
    return head + "".join(line.format(at, at + run, 2 * (at + run)) for at in range(trees))


def names(trees):
    return [tree.name for tree in trees]


@pytest.fixture
def append(tmp_path, ignoring):
    ignoring("without their lengths|no branch lengths")

    def append(*files, **options):
        chosen = ImportOptions.checked({"append": True, **options})
        return import_trees(list(map(str, files)), tmp_path / "trees.zarr", chosen).names

    return append


def test_beast(write):
    (tree,) = hs.read_trees(write("run.trees", BEAST))
    assert (tree.name, tree.leaves) == ("STATE_0", ("a", "b c", "d"))
    assert (tree.linkage[:, 2].tolist(), tree.attrs) == ([1, 3], {"file": "run.trees"})


@pytest.mark.parametrize("text", [REVBAYES, REVBAYES.replace(";", "").replace("\n", "\r\n")])
def test_a_trace_of_revbayes(write, text):
    first, second = hs.read_trees(write("run.trees", text))
    assert (first.name, second.name) == ("run_0", "run_10")
    assert (clusters(first, 2), clusters(second, 2)) == ({"ab", "c"}, {"ac", "b"})


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("TREE * best =", "best"),
        ("tree* best=", "best"),
        ("UTREE best = [&W 1/2]", "best"),
        ("tree 'the = best' [p = 0.5] =\n", "the = best"),
        ("tree PAUP 1 =", "PAUP 1"),
        ("tree =", "t"),
        ("title tree; link taxa = x; tree best =", "best"),
    ],
)
def test_every_form_of_tree_statement(write, statement, name):
    text = f"#NEXUS begin notes; tree no = (x,y); endblock; begin trees; {statement}(a:1,b:1);"
    (tree,) = hs.read_trees(write("t.nex", text))
    assert (tree.name, tree.leaves) == (name, ("a", "b"))


def test_each_block_of_trees_has_its_own_taxa(write):
    taxa = "begin taxa; title {}; dimensions ntax=2; taxlabels {}; end;"
    trees = "begin trees; link taxa = {}; tree t = (1:1,2:1); end;"
    text = f"#NEXUS {taxa.format('x', 'a b')}{taxa.format('y', 'c d')}"
    read = hs.read_trees(write("t.nex", text + trees.format("X") + trees.format("y")))
    assert [(tree.name, tree.leaves) for tree in read] == [("t", ("a", "b")), ("t#2", ("c", "d"))]


def test_runs_that_repeat_their_names(write, tmp_path):
    (tmp_path / "more").mkdir()
    files = [write(name, mrbayes(2)) for name in ("run1.t", "run2.t", "more/run2.t")]
    trees = hs.read_trees(files, burn_in=1)
    labels = ["run1.t", f"{tmp_path.name}/run2.t", "more/run2.t"]
    assert [tree.attrs for tree in trees] == [{"file": f, "rooting": "unrooted"} for f in labels]
    assert names(trees) == ["gen.1", f"{labels[1]}:gen.1", "more/run2.t:gen.1"]
    with pytest.raises(hs.InputError, match="Two trees are named"):
        hs.read_trees([files[0], files[0]])


@pytest.mark.parametrize(
    ("burn_in", "thin", "kept"),
    [(97, 1, [97, 98, 99]), (0.29, 30, [29, 59, 89]), (0.999, 1, [99]), (1, 50, [1, 51])],
)
def test_burn_in_and_thin_go_by_file(write, tmp_path, burn_in, thin, kept):
    files = [write("a.t", mrbayes(100)), write("b.nwk", "(a:1,b:1);" * 100), tmp_path / "store"]
    hs.write_ensemble(files[2], [[[0, 1, 1]]] * 100)
    expected = [f"{start}{at}" for start in ("gen.", "b_", "tree_") for at in kept]
    assert names(hs.read_trees(files, burn_in=burn_in, thin=thin)) == expected


@pytest.mark.parametrize(
    "option", [{"burn_in": 3}, {"burn_in": -1}, {"burn_in": 1.5}, {"thin": 0}, {"thin": 0.5}]
)
def test_a_burn_in_or_thinning_that_cannot_be_is_refused(write, option):
    with pytest.raises(hs.InputError, match=next(iter(option))):
        hs.read_trees(write("a.t", mrbayes(3)), **option)


@pytest.mark.parametrize("text", [mrbayes(2), REVBAYES, "(a:1,b:1);\n(('a b':1[x],c:1):1,d:2);"])
def test_a_last_tree_that_is_cut_off_is_left_out_with_a_warning(write, text):
    end = text.rindex(";")
    for cut in range(text.rindex("((") + 1, end + 1):
        with pytest.warns(hs.HsimWarning, match="cut off in the middle of its last tree"):
            assert len(hs.read_trees(write("run.trees", text[:cut]), burn_in=0.5)) == 1


@pytest.mark.parametrize(
    ("rest", "reason"),
    [("('a,b);\n(a,b);", "quote starts that is never closed"), ("(a,b)\n(a,b)\n", "semicolon")],
)
def test_a_fault_does_not_pass_for_a_cut(write, rest, reason):
    with pytest.raises(hs.InputError, match=reason):
        hs.read_trees(write("t.nwk", f"(a:1,b:1);\n{rest}"))


@pytest.mark.parametrize(
    "text", ["((a,b)1:0.4,(c,d)0.9:inf,e);", "((a:1,b:1),(c:1,d:1):1,e:2);", "((a:1,b),(c,d),e);"]
)
def test_lengths_on_only_some_branches_leave_the_topology(write, text):
    with pytest.warns(hs.HsimWarning, match="lengths on only some branches"):
        (tree,) = hs.read_trees(write("t.nwk", text))
    assert (clusters(tree, 3), tree.attrs["heights"]) == ({"ab", "cd", "e"}, "row numbers")


def test_growing_runs_keep_their_names_in_whatever_order_they_come(write, append):
    assert append(write("run2.t", mrbayes(1, 2))) == ["gen.0"]
    files = [write(f"run{run}.t", mrbayes(2, run)) for run in (1, 2)]
    expected = ["gen.0", "run1.t:gen.0", "run1.t:gen.1", "gen.1"]
    with pytest.warns(hs.HsimWarning, match="named like 'run1.t:gen.0'"):
        assert append(*files) == expected
    assert append(*files[::-1]) == append(files[0]) == append(files[0], burn_in=1) == expected
    with pytest.raises(hs.InputError, match="already has a tree named 'gen"):
        append(write("run2.t", mrbayes(2, run=7)))


def test_attributes_set_trees_of_one_name_apart(write, append, tmp_path):
    file = write("ward.txt", "0 1 1\n2 3 2\n")
    assert append(file, attrs="scale=raw") == ["ward"]
    with pytest.warns(hs.HsimWarning, match="named like"):
        assert append(file, attrs={"scale": "log"}) == ["ward", "log:ward"]
    assert append(file, attrs={"scale": "log"}) == ["ward", "log:ward"]
    assert hs.open_ensemble(tmp_path / "trees.zarr")[1].attrs == {"scale": "log"}


@pytest.fixture
def released(tmp_path):
    with zipfile.ZipFile(DATA / "stores/format-1-newick.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_trees_that_the_first_release_stored_are_passed_over(released, write, append):
    files, stored = (
        [released / "run1.t", released / "boot.nwk"],
        ["gen.0", "gen.100", "boot_0", "boot_1"],
    )
    assert append(*files) == stored
    other_run = write("run0.t", files[0].read_text().replace("3:1", "3:1.00001"))
    with pytest.warns(hs.HsimWarning, match="named like"):
        assert append(other_run, *files) == [*stored, "run0.t:gen.0", "run0.t:gen.100"]
    with pytest.raises(hs.InputError, match="already has a tree named 'boot_0'"):
        append(write("boot.nwk", "((f,e),((d,c),b),a);" * 2))


def test_a_comparison_that_the_first_release_made_from_a_file_extends(released, write):
    more = write("more.nwk", "((((f:1,b:1):1,a:2):1,d:3):2,(e:4,c:4):1);")
    trees = hs.read_trees([released / "dated.nwk", more])
    extended = hs.compare(trees, released / "dated.zarr", progress=False)
    assert extended.adjusted_rand.equals(hs.compare(trees, progress=False).adjusted_rand)


def test_a_file_of_one_tree_may_grow(write, append):
    assert append(write("g.nwk", "(a:1,b:1);")) == ["g"]
    assert append(write("g.nwk", "(a:1,b:1);(a:2,b:2);")) == ["g", "g_1"]


def test_a_run_keeps_its_label_and_its_prefix_as_it_overtakes_another(write, append, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    append(write("a/x.t", mrbayes(1)))
    for counts in ((2, 3), (4, 3), (4, 5)):
        append(write("a/x.t", mrbayes(counts[0])), write("b/x.t", mrbayes(counts[1], run=2)))
    found = {(tree.attrs["file"], tree.name) for tree in hs.open_ensemble(tmp_path / "trees.zarr")}
    first = {("x.t", f"gen.{at}") for at in range(4)}
    assert found == first | {("b/x.t", f"b/x.t:gen.{at}") for at in range(5)}


def test_growth_that_spoils_the_sample_gets_a_warning(released, write, append):
    grown = (released / "run1.t").read_text().replace("end;", "tree gen.200 = (1:1,2:1);")
    with pytest.warns(hs.HsimWarning, match="without the attribute file"):
        append(write("run1.t", grown))
    append(write("x.nwk", "(a:1,b:1);" * 4), burn_in=0.25)
    with pytest.warns(hs.HsimWarning, match="has grown"):
        append(write("x.nwk", "(a:1,b:1);" * 8), burn_in=0.25)


def test_the_parameters_of_mrbayes_point_to_its_trees(write):
    with pytest.raises(hs.InputError, match=r"trees are in the \.t file"):
        hs.read_trees(write("run1.p", "[ID: 1]\nGen\tlnLike\n0\t-1.5\n"))


def test_a_trace_of_several_runs_gets_a_warning(write):
    with pytest.warns(hs.HsimWarning, match="combines several runs"):
        hs.read_trees(write("run.trees", REVBAYES.replace("Posterior", "Replicate_ID")))


def test_negative_lengths_put_no_node_below_its_leaves(write):
    with pytest.warns(hs.HsimWarning, match="negative branch lengths"):
        (tree,) = hs.read_trees(write("t.nwk", "((a:-1,b:-2):3,c:2);"))
    assert tree.linkage[:, 2].tolist() == [0, 2]


def test_a_newick_export_keeps_the_runs(write, append, tmp_path):
    stored = append(*(write(f"run{run}.t", mrbayes(1, run)) for run in (1, 2)))
    hs.export(tmp_path / "trees.zarr", tmp_path / "out.nwk")
    back = hs.read_trees(tmp_path / "out.nwk")
    assert names(back) == stored
    assert [tree.attrs for tree in back] == [t.attrs for t in hs.Ensemble(tmp_path / "trees.zarr")]
