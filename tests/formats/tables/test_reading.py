import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from hsim_dist import HsimError
from tests.formats.samples import WINE
from tests.formats.tables.shortcuts import content, read

CLEAN = "code,x,y\n007,1.5,20\nNA,2.25,-3\nzé,4,0.5\n"
LEAVES = ("007", "NA", "zé")
VALUES = [[1.5, 20], [2.25, -3], [4, 0.5]]
FRAME = pd.DataFrame(VALUES, LEAVES, ["x", "y"])
DISTANCES = pdist([[0.0], [1], [3], [7.5]])


def test_wine_is_standardized_and_then_transposed():
    with pytest.warns(UserWarning, match="text column 'class'"):
        table = read(WINE, standardize=True, transpose=True)
    data = pd.read_csv(WINE).select_dtypes("number")
    np.testing.assert_allclose(table.values, ((data - data.mean()) / data.std()).T, atol=1e-12)
    assert (table.rows, table.leaves) == (13, tuple(data))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.removeprefix("code"),
        CLEAN.removeprefix("code,"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_ways_to_write_the_same_table(write, text):
    assert content(write("table.csv", text)) == (LEAVES, VALUES)


@pytest.mark.parametrize("title", ["Wine of 2024\n\n", "Wine,,\n,,\n", "# a, b, c, d\n", "sep=,\n"])
def test_a_title_is_left_out_with_a_notice(write, title):
    with pytest.warns(UserWarning, match="title"):
        assert content(write("table.csv", title + CLEAN)) == (LEAVES, VALUES)


def test_other_containers(write, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    filtered = FRAME.reset_index().set_axis([4, 9, 2])
    for source in (write("t.CSV.gz", CLEAN), *tmp_path.glob("t.[px]*"), FRAME, filtered):
        assert content(source) == (LEAVES, VALUES)
    np.save(tmp_path / "t.npy", np.asfortranarray(VALUES, np.float32))
    np.savetxt(tmp_path / "t.txt", VALUES)
    for source in (tmp_path / "t.npy", tmp_path / "t.txt", VALUES, pd.DataFrame(VALUES)):
        assert content(source) == (None, VALUES)


@pytest.mark.parametrize("delimiter", " ,\t")
def test_the_header_of_savetxt(tmp_path, delimiter):
    np.savetxt(tmp_path / "t.txt", VALUES, delimiter=delimiter, header=delimiter.join("xy"))
    assert content(tmp_path / "t.txt", transpose=True) == (
        ("x", "y"),
        np.transpose(VALUES).tolist(),
    )


def test_the_file_and_the_use_of_its_columns_are_recorded(write):
    assert read(write("t.csv", CLEAN), ignore_columns="y").origin == {
        "file": "t.csv",
        "names": "'code'",
        "used": "'x'",
        "left_out": "'y'",
    }


def test_sheets_are_chosen_by_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="raw")
        (2 * FRAME).to_excel(book, sheet_name="doubled")
    with pytest.warns(UserWarning, match="'raw', not 'doubled'"):
        assert content(tmp_path / "t.xlsx") == (LEAVES, VALUES)
    assert read(tmp_path / "t.xlsx", sheet="doubled").values[0, 0] == 3


def test_semicolons_within_names_are_no_delimiter(write):
    text = "taxon,x\nk;p;a,1.5\nk;p;b,2.5\n"
    assert content(write("t.csv", text)) == (("k;p;a", "k;p;b"), [[1.5], [2.5]])


def test_columns_by_option(write):
    path = write("t.csv", "junk,x,code\n?,1.5,007\n3,2.5,1e5\n")
    assert content(path, id_column="code", ignore_columns="junk") == (
        ("007", "1e5"),
        [[1.5], [2.5]],
    )
    assert content(np.array(VALUES), ignore_columns="0") == (None, [[20], [-3], [0.5]])
    with pytest.raises(HsimError, match=r"no column 'Code'.*'junk', 'x', 'code'"):
        read(path, id_column="Code")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CLEAN.replace("2.25", "lost"), "row 3, column 'x': 'lost' is not a number"),
        ("\n" + CLEAN.replace("\nNA,2.25", "\n\nNA,"), "row 5, column 'x': the cell is empty"),
        (CLEAN.replace(",-3", ""), "row 3, column 'y': the cell is empty"),
        (CLEAN.replace("20", "inf"), "row 2, column 'y': inf is not finite"),
        ("x,y\n1.5,2\nlost,3\n2.5,4\n", "row 3, column 'x'.*`id_column"),
        ("1.5,NA\n2.5,3.5\n4.5,5.5\n", "row 1, column '2': the value is missing"),
        ("id,x,y\na,1,5%\nb,2,7%\n", "'5%' is not a plain number"),
        ("id,x,y\na,1,NA\nb,2,NA\n", "column 'y': the value is missing"),
        (CLEAN.replace("zé", "NA"), "row 4, column 'code': the name 'NA' is also in row 3"),
        (CLEAN + "Total,7.75,17.5\n", "sum of the other rows"),
        ("id,x\n" + "a,1\n" * 150 + "b,2,3\n", "row 152 has 3 cells, not 2"),
        ("id;x\na;1,5\nb;2,5\nc;3.5\n", "row 4.*decimal mark"),
        ("id\tx\na\t1,234\nb\t5\n", "decimals or thousands"),
        ("id;x\na;1.234\nb;5\n", "decimals or thousands"),
        ("land,2019,2020\na,1.5,2.5\nb,3.5,1.5\n", "`header=True` or `header=False`"),
        ("land,2019,2020\na,1,2\nb,3,5\n", "`header=True` or `header=False`"),
        ("x\n1,5\n2,25\n4,0\n", "decimals or part two columns"),
        ("1.5,lost\n2.5,3.5\n4.5,5.5\n", "headings or data"),
        ("id,x\n", "no rows"),
        ("id,x\na,1\n", "1 leaves"),
    ],
)
def test_a_fault_is_named(write, text, reason):
    with pytest.raises(HsimError, match=reason):
        read(write("t.csv", text))


def test_options_settle_what_is_ambiguous(write):
    years = write("t.csv", "land,2019,2020\na,1.5,2.5\nb,3.5,1.5\n")
    assert read(years, header=True).leaves == ("a", "b")
    assert read(years, header=False).leaves == ("land", "a", "b")
    assert content(write("t.tsv", "id\tx\na\t1,234\nb\t5\n"), decimal=",")[1] == [[1.234], [5]]
    assert content(write("t.csv", "x\n1,5\n2,25\n"), decimal=",") == (None, [[1.5], [2.25]])
    assert content(write("t.csv", 'id,x\na,"1,5"\nb,2\n'), decimal=",")[1] == [[1.5], [2]]
    assert content(write("t.txt", "1,5 2,5\n3,5 1,0\n"), decimal=",")[1] == [[1.5, 2.5], [3.5, 1]]
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(HsimError, match="`encoding"):
            read(write("t.csv", CLEAN, encoding))
        assert content(write("t.csv", CLEAN, encoding), encoding=encoding) == (LEAVES, VALUES)


@pytest.mark.parametrize(
    ("text", "notice", "shape"),
    [
        ("n,x\n1,0.5\n2,0.1\n3,0.7\n", "'n' looks like row numbers", (3, 2)),
        ("a,1.5,0.5\nb,2.5,3.5\n", "no header", (2, 2)),
        ("0,1,2\n1.5,0.5,2.5\n2.5,3.5,1.5\n", "read as a header", (2, 3)),
        ("id,x\na,1\nb,2\nMean,1.5\n", "looks like a summary", (3, 1)),
    ],
)
def test_a_doubtful_reading_gets_a_notice(write, text, notice, shape):
    with pytest.warns(UserWarning, match=notice):
        assert read(write("t.csv", text)).values.shape == shape


def test_a_constant_column_cannot_be_standardized():
    with pytest.raises(HsimError, match=r"constant feature.*'flat'"):
        read(FRAME.assign(flat=[0.3, 0.1 + 0.2, 0.3]), standardize=True)


def test_the_users_array_is_not_changed():
    data = np.array(VALUES)
    assert read(data, standardize=True).values.std(axis=0, ddof=1) == pytest.approx(1)
    assert data.tolist() == VALUES


def test_a_missing_value_in_memory_is_named():
    with pytest.raises(HsimError, match="row 1, column 0"):
        read(np.ma.masked_equal(VALUES, 2.25))
    with pytest.raises(HsimError, match=r"row 1 .*column 'x'"):
        read(FRAME.convert_dtypes().replace(2.25, pd.NA))


@pytest.mark.parametrize("names", [list("abcd"), ["101", "102", "103", "104"], list("0123")])
@pytest.mark.parametrize(
    "settings", [{}, {"index": False}, {"header": False}, {"index_label": "code"}]
)
def test_square_distances_with_names(tmp_path, names, settings):
    pd.DataFrame(squareform(DISTANCES), names, names).to_csv(tmp_path / "d.csv", **settings)
    assert content(tmp_path / "d.csv", precomputed=True) == (tuple(names), DISTANCES.tolist())


@pytest.mark.parametrize("matrix", [DISTANCES, DISTANCES[None], squareform(DISTANCES)])
def test_distances_without_names(tmp_path, matrix):
    np.savetxt(tmp_path / "d.txt", matrix)
    for source in (matrix, tmp_path / "d.txt"):
        assert content(source, precomputed=True) == (None, DISTANCES.tolist())
        assert read(source, precomputed=True).rows == 4


def test_rounding_in_distances_is_forgiven():
    matrix = [[1e-16, -1e-17, 1], [0, 0, 2], [1 + 1e-15, 2, 0]]
    assert content(matrix, precomputed=True)[1] == [0, 1, 2]


@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        ([[0, 1], [2, 0]], "row 0, column 1.*not symmetric"),
        (np.array([[0, 2], [1, 0]], np.uint8), "not symmetric"),
        ([[1, 0.5], [0.5, 1]], "similarities"),
        ([[0, -1], [-1, 0]], "negative"),
        ([1, -2, 3], "row 1.*negative"),
        ([1, 2, 3, 4], "3 for 3 and 6 for 4.*`header"),
        (VALUES, "3 rows and 2 columns"),
    ],
)
def test_what_is_no_distance_matrix(matrix, reason):
    with pytest.raises(HsimError, match=reason):
        read(matrix, precomputed=True)


@pytest.mark.parametrize(
    "heading",
    [
        *("GeneID", "EntrezID", "PatientID", "taxid", "patient_id", "geneid", "ID_REF", "No."),
        *("Probe", "SampleNo"),
    ],
)
@pytest.mark.parametrize("rows", [2, 3])
def test_a_column_of_numeric_ids_is_never_clustered_in_silence(write, heading, rows):
    lines = [f"{heading},s1,s2", "7157,1.2,3.4", "672,0.3,2.2", "1956,0.1,0.5"][: rows + 1]
    path = write("t.csv", "\n".join(lines))
    with pytest.warns(UserWarning, match=f"'{heading}'.*clustered as data.*`id_column"):
        read(path)
    assert read(path, id_column=heading).leaves[:2] == ("7157", "672")


def test_ids_are_noticed_in_any_column_but_measurements_are_not():
    counts = pd.DataFrame({"x": [0.5, 0.1, 0.7], "lipid": [9, 2, 4], "ID1": [7, 0, 3]})
    assert read(counts).columns == 3
    with pytest.warns(UserWarning, match="'SubjectID'"):
        read(counts.assign(SubjectID=[31, 31, 17]))


def test_the_only_text_column_gives_the_names_if_all_differ(write):
    text = "x,y,code\n1.5,20,a\n2.25,-3,b\n4,0.5,c\n"
    assert content(write("t.csv", text)) == (tuple("abc"), VALUES)
    with pytest.warns(UserWarning, match="left out the text column 'code'"):
        assert content(write("t.csv", text.replace(",c\n", ",a\n"))) == (None, VALUES)


def test_distances_that_are_taken_for_data_get_a_warning():
    for data in (squareform(DISTANCES), pd.DataFrame(squareform(DISTANCES), list("abcd"))):
        with pytest.warns(UserWarning, match="`precomputed"):
            assert read(data).columns == 4
    assert read(np.triu(squareform(DISTANCES)) / 7).columns == 4


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "n/a", "?", "#N/A"])
def test_gaps_are_kept_only_when_asked_for(write, gap):
    path = write("t.csv", CLEAN.replace("2.25", gap))
    with pytest.raises(HsimError, match=r"row 3, column 'x'.*missing=.pairwise"):
        read(path)
    table = read(path, missing="pairwise")
    assert table.has_gaps
    np.testing.assert_array_equal(table.values, [[1.5, 20], [np.nan, -3], [4, 0.5]])


@pytest.mark.parametrize("cell", ["lost", "inf", "5%"])
@pytest.mark.parametrize("distance", ["euclidean", "gower"])
def test_a_fault_is_neither_a_gap_nor_a_category(write, cell, distance):
    with pytest.raises(HsimError, match=f"row 3, column 'x'.*{cell}"):
        read(write("t.csv", CLEAN.replace("2.25", cell)), distance, missing="pairwise")


def test_what_allowing_gaps_would_hide(write):
    text = "sex,x,y\nf,1.5,2\nm,2.5,\nf,0.5,3\n"
    with pytest.raises(HsimError, match="sum of the other rows"):
        read(write("t.csv", text + "Total,4.5,5\n"), "gower", missing="pairwise")
    with pytest.warns(UserWarning, match="leaves '3' are mostly gaps"):
        read(write("t.csv", text + "Source: a survey\n"), "gower", missing="pairwise")
    with pytest.warns(UserWarning, match="nothing but gaps in 'spare'"):
        read(FRAME.assign(spare=np.nan), missing="pairwise")


@pytest.mark.parametrize("mark", ["NA", "null", "NULL", "n/a", ".", "?"])
def test_text_and_numbers_have_the_same_marks_for_a_gap(write, mark):
    text = f"x,smokes\n1.5,None\n{mark},{mark}\n2.5,None\n0.5,-\n0.7,daily\n"
    with pytest.warns(UserWarning, match="mostly gaps"):
        table = read(write("t.csv", text), "gower", missing="pairwise")
    assert np.isnan(table.values).sum(axis=1).tolist() == [0, 2, 0, 0, 0]


def test_the_columns_of_a_mixed_table(write):
    text = "sex,x,fit,who\nf,1.5,TRUE,a\nm,2.5,FALSE,b\nf,0.5,TRUE,c\n"
    table = read(write("t.csv", text), "gower")
    assert (table.leaves, table.kinds) == (tuple("abc"), ("category", "number", "logical"))
    assert table.values.tolist() == [[0, 1.5, 1], [1, 2.5, 0], [0, 0.5, 1]]
    with pytest.raises(HsimError, match=r"row 3, column 'sex'.*missing=.pairwise"):
        read(write("t.csv", text.replace("m,", "NA,")), "gower")
    with pytest.warns(UserWarning, match="'who' has 29 categories in 30 rows"):
        read(pd.DataFrame({"who": [f"p{at % 29}" for at in range(30)], "x": 0.5}), "gower")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"standardize": True}, "jaccard.*standardize"),
        ({"layer": "counts"}, "not AnnData"),
        ({"layer": "counts", "use_rep": "X_pca"}, "only one"),
        ({"precomputed": True, "top_variance": 1}, "top_variance` is for rows"),
        ({"precomputed": True, "missing": "pairwise"}, "missing` is for rows"),
    ],
)
def test_options_that_do_not_go_together(options, reason):
    with pytest.raises(HsimError, match=reason):
        read(FRAME, "jaccard", **options)


class Endless:
    """Like AnnData, each of its items is another such object."""

    def __len__(self):
        return 1000

    def __getitem__(self, at):
        raise AssertionError("it was taken apart")


@pytest.mark.parametrize("data", [Endless(), [Endless()], {"x": [1, 2]}, None, 7, iter(VALUES)])
def test_an_object_of_an_unknown_kind_is_refused_at_once(data):
    with pytest.raises(HsimError, match=r"(Endless|dict|NoneType|int|iterator).*DataFrame"):
        read(data)
