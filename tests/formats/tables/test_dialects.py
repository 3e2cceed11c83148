import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from hsim_dist import InputError, read_trees
from tests.formats.tables.shortcuts import content, read

GENES = (("7157", "672", "007"), [[0.3, 2.2], [1.5, -1], [4, 0.5]])
GCT = "#1.2\n3\t2\nName\tDescription\ts1\ts2\n7157\tna\t0.3\t2.2\n672\t12\t1.5\t-1\n007\t\t4\t0.5\n"
GCT_1_3 = (
    "#1.3\n3\t2\t2\t1\nid\tsymbol\tlength\ts1\ts2\ndose\tna\tna\t10\t20\n"
    "7157\tx\t5\t0.3\t2.2\n672\ty\t6\t1.5\t-1\n007\tz\t7\t4\t0.5\n"
)
PCL = (
    "UID\tNAME\tGWEIGHT\ts1\ts2\nEWEIGHT\t\t\t1\t1\n"
    "7157\tx\t1\t0.3\t2.2\n672\t12\t1\t1.5\t-1\n007\t\t1\t4\t0.5\n"
)
CDT = (
    "GID\tUID\tNAME\tGWEIGHT\ts1\ts2\nAID\t\t\t\tARRY0X\tARRY1X\nEWEIGHT\t\t\t\t1\t1\n"
    "GENE0X\t7157\tx\t1\t0.3\t2.2\nGENE2X\t672\ty\t1\t1.5\t-1\nGENE1X\t007\tz\t1\t4\t0.5\n"
)
ABC = (tuple("abc"), [0.1, 0.4, 0.5])
TRIANGLE = "3\na\nb\t0.1\nc\t0.4\t0.5\n"
PAIRS = "a\tb\t0.1\na\tc\t0.4\nb\tc\t0.5\n"


def resaved(text):
    """As it is, and as spreadsheets save it: every row padded to the same length."""
    rows = [line.split("\t") for line in text.splitlines()]
    padded = [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]
    yield text
    for delimiter in "\t,;":
        yield "\ufeff" + "".join(delimiter.join(row) + "\r\n" for row in padded)


@pytest.mark.parametrize(
    "text", [GCT, GCT_1_3, PCL, PCL.replace("EWEIGHT\t\t\t1\t1\n", ""), CDT], ids=range(5)
)
def test_expression_formats(write, text):
    for saved in resaved(text):
        assert content(write("t.txt", saved)) == GENES
    assert read(write("t.gct.gz", text), transpose=True).leaves == ("s1", "s2")


def test_a_title_over_a_pcl_table(write):
    with pytest.warns(UserWarning, match="title"):
        assert content(write("t.txt", "Yeast\n" + PCL), missing="pairwise") == GENES


def test_weights_that_are_not_applied_get_a_notice(write):
    with pytest.warns(UserWarning, match="EWEIGHT"):
        assert content(write("t.pcl", PCL.replace("\t1\t1\n", "\t1\t0.5\n"))) == GENES


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (GCT.removesuffix("007\t\t4\t0.5\n"), "announces 3 rows of data, but has 2"),
        (GCT.replace("3\t2", "3\t5"), "announces 5 columns"),
        (GCT.replace("3\t2\n", ""), "second row"),
        (GCT.replace("1.5", "x"), "row 5, column 's1'"),
        (PCL.replace("1.5", ""), "row 4, column 's1'.*`missing"),
        (PCL.replace("\nEW", "\n\t\t\tmg\tmg\nEW"), "row 3: EWEIGHT belongs"),
        (TRIANGLE, "`precomputed"),
    ],
)
def test_faults_in_files_of_data(write, text, reason):
    with pytest.raises(InputError, match=reason):
        read(write("t.txt", text))


@pytest.mark.parametrize(
    "text",
    [
        TRIANGLE,
        "\t" + TRIANGLE,
        TRIANGLE.removeprefix("3\n"),
        "3\na\t0\nb\t0.1\t0\nc\t0.4\t0.5\t0\n",
        "3\na\t0\t0.1\t0.4\nb\t0.1\t0\t0.5\nc\t0.4\t0.5\t0\n",
        "\ta\tb\tc\na\nb\t0.1\nc\t0.4\t0.5\n",
        "\ta\tb\tc\na\t0\t0.1\t0.4\nb\t\t0\t0.5\nc\t\t\t0\n",
        PAIRS,
        "from\tto\tdistance\n" + PAIRS,
        "d\tfrom\tto\n0.1\ta\tb\n0.5\tb\tc\n0.4\ta\tc\n",
        "a\ta\t0\nb\ta\t0.1\n" + PAIRS,
        "\tVar1\tVar2\tvalue\n1\ta\tb\t0.1\n2\tc\ta\t0.4\n3\tb\tc\t0.5\n",
    ],
)
def test_ways_to_write_the_same_distances(write, text):
    for saved in resaved(text):
        assert content(write("d.txt", saved), precomputed=True) == ABC


@pytest.mark.parametrize(
    "text",
    [
        "    3\na         \nb          0.1\nc          0.4\n 0.5\n",
        "    3\na   0.0  0.1\n  0.4\nb   0.1  0.0\n  0.5\nc   0.4  0.5\n  0.0\n",
        PAIRS.replace("\t", " "),
        TRIANGLE.replace("\t", ";").replace(".", ","),
    ],
)
def test_distances_with_spaces_and_wrapped_rows(write, text):
    assert content(write("d.txt", text), precomputed=True) == ABC


@pytest.mark.parametrize("n", [2, 3, 4, 7, 30])
@pytest.mark.parametrize("name", ["{}", "leaf {}", "0{}"])
def test_random_distances_in_each_form(write, n, name):
    random = np.random.default_rng(n)
    distances, names = random.random(n * (n - 1) // 2), [name.format(at + 1) for at in range(n)]
    square = pd.DataFrame(squareform(distances), names, names)
    rows = ["\t".join([names[at], *map(str, square.iloc[at, :at])]) for at in range(n)]
    table = read(write("d.txt", "\n".join([str(n), *rows])), precomputed=True)
    assert (table.leaves, table.values.tolist()) == (tuple(names), distances.tolist())
    pairs = square.stack().reset_index().sample(frac=1, random_state=n)
    for source in (pairs, write("d.csv", pairs.to_csv(index=False, header=False))):
        table = read(source, precomputed=True)
        order = list(table.leaves)
        assert squareform(table.values).tolist() == square.loc[order, order].to_numpy().tolist()


def test_a_list_of_pairs_that_is_taken_for_data(write):
    with (
        pytest.raises(InputError, match=r"'a' is also in row 1.*`precomputed"),
        pytest.warns(UserWarning, match="text column"),
    ):
        read(write("d.txt", PAIRS), header=False)


def test_a_list_of_pairs_with_further_columns(write):
    path = write("mash.tsv", PAIRS.replace("\n", "\t0\t456/1000\n"))
    with pytest.raises(InputError, match=r"which of '3', '4'.*`ignore_columns"):
        read(path, precomputed=True)
    assert content(path, precomputed=True, ignore_columns="4,5") == ABC


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (PAIRS.replace("a\tc\t0.4\n", ""), "no distance for the pair 'a' and 'c'\\."),
        (PAIRS.replace("b\tc\t0.5\n", ""), "no distance for the pair 'b' and 'c'\\."),
        (PAIRS + "c\td\t1\n", "pair 'a' and 'd', nor for 1 more"),
        (PAIRS + "c\ta\t0.9\n", "row 4.*0.9 apart here, but 0.4 in row 2"),
        (PAIRS + "c\tc\t1\n", "similarities"),
        (PAIRS.replace("0.4", "NA"), "row 2.*missing"),
        (PAIRS.replace("0.4", "-0.4"), "row 2.*negative"),
        (TRIANGLE.replace("3", "4"), "announces 4 leaves.*has 3"),
        (TRIANGLE.replace("\t0.5", ""), "row 4: 'c' has 1 cells"),
        (TRIANGLE.replace("0.5", "nan"), "row 4: 'nan' is not a distance"),
        (TRIANGLE.replace("0.5", "-0.5"), "'c' to 'b'.*negative"),
        (TRIANGLE.replace("0.1", "x"), "row 3: 'x' is not a distance"),
        (TRIANGLE.replace("c", "a"), "row 4: the name 'a' is taken"),
    ],
)
def test_faults_in_files_of_distances(write, text, reason):
    with pytest.raises(InputError, match=reason):
        read(write("d.txt", text), precomputed=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("delimiter", " \t")
def test_one_column_from_write_table(write, delimiter):
    path = write("t.txt", '"cluster"\n"a" 1\n"b" 1\n"c" 2\n'.replace(" ", delimiter))
    assert content(path) == (tuple("abc"), [[1], [1], [2]])
    assert read_trees(path, partitions="cluster")[0].leaves == tuple("abc")
