"""Leaves in columns, dropped leaves, and the warnings for tables that hold more than data."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets

from hsim_dist import HsimWarning, InputError
from tests.formats.tables.shortcuts import content, read

pytestmark = pytest.mark.filterwarnings("error::hsim_dist.HsimWarning")

RANDOM = np.random.default_rng(0)
GENES, SAMPLES = [f"g{at}" for at in range(60)], [f"s{at}" for at in range(6)]
COUNTS = pd.DataFrame(RANDOM.integers(100, size=(60, 6)), GENES, SAMPLES).rename_axis("Geneid")


@pytest.mark.parametrize("transpose", [False, True])
def test_leaves_in_columns_equals_the_transposed_table(write, transpose):
    options = {"top_variance": 9, "standardize": True, "transpose": transpose}
    expected = content(COUNTS.T, **options)
    for source in (COUNTS, write("t.csv", COUNTS.to_csv())):
        assert content(source, leaves_in="columns", **options) == expected
    unnamed = content(sparse.csr_array(COUNTS), leaves_in="columns", **options)
    assert unnamed[1] == expected[1]


def test_features_may_share_a_name_but_leaves_may_not():
    assert read(COUNTS.rename({"g1": "g0"}), leaves_in="columns").leaves == tuple(SAMPLES)
    with pytest.raises(InputError, match="2 columns 's0'"):
        read(COUNTS.rename(columns={"s1": "s0"}), leaves_in="columns")


def test_top_variance_that_would_choose_among_samples_points_to_leaves_in():
    with pytest.warns(HsimWarning, match='among the 6 leaves.*leaves_in="columns"'):
        assert read(COUNTS, transpose=True, top_variance=4).rows == 4


@pytest.mark.parametrize("options", [{"leaves_in": "columns"}, {"transpose": True}])
def test_leaves_with_gaps_are_dropped_first_and_named(options):
    holed = COUNTS.astype(float)
    holed.loc["g3", ["s1", "s4"]] = np.nan
    with pytest.warns(HsimWarning, match="2 of 6 leaves.*'s1', 's4'.*'g3' has the most"):
        found = content(holed, missing="drop", standardize=True, **options)
    assert found == content(holed.dropna(axis=1), standardize=True, **options)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_leaves_without_names_keep_their_numbers_when_others_are_dropped(form):
    with pytest.warns(HsimWarning, match="1 of 3 leaves"):
        found = content(form([[1, 2], [np.nan, 0], [3, 4]]), missing="drop")
    assert found == (("0", "2"), [[1, 2], [3, 4]])
    with pytest.raises(
        InputError,
        match=r"0 leaves without gaps, so .* leaves no tree\. Of the features, '1' has the most, 2",
    ):
        read(form([[1, np.nan], [2, np.nan]]), missing="drop")


def test_leaves_with_no_measurements_are_named():
    birds = pd.DataFrame(RANDOM.random((30, 4)), GENES[:30]).assign(island="a", kind="b", year=1.5)
    birds.iloc[[3, 20], :4] = birds.iloc[7, 0] = np.nan
    with pytest.warns(HsimWarning, match="leaves 'g3', 'g20' are mostly gaps.*missing=.drop"):
        read(birds, "gower", missing="pairwise")


def test_columns_that_describe_genes_are_named(write):
    table = COUNTS.copy()
    for name, value in [("Length", 900), ("Strand", "+"), ("End", 1400), ("Start", 500)]:
        table.insert(0, name, value)
    with pytest.warns(HsimWarning) as caught:
        read(write("t.tsv", table.to_csv(sep="\t")), "euclidean", leaves_in="columns")
    assert any("'Start', 'End', 'Length' seem to describe" in str(w.message) for w in caught)


@pytest.mark.parametrize("genes", [3, 60])
def test_a_feature_that_makes_most_of_the_distances_is_named(genes):
    table = COUNTS.iloc[:genes, :4].copy()
    table.loc["__no_feature"] = [9000, 2000, 9100, 2100]
    with pytest.warns(HsimWarning, match="come from '__no_feature' alone"):
        read(table, "euclidean", transpose=True)
    read(table, "euclidean", leaves_in="columns", standardize=True)


def test_a_leaf_far_from_all_others_is_named():
    table = COUNTS.copy()
    table.loc["g7", "s2"] = -9999
    with pytest.warns(HsimWarning, match="'g7' is over ten times as far"):
        read(table, "euclidean")


def test_constant_features_are_named_where_they_change_the_distance():
    table = COUNTS.T.assign(level=0.03, numOtus=60, absent=0)
    with pytest.warns(HsimWarning, match="same 'level', 'numOtus', which still changes braycurtis"):
        read(table, "braycurtis")
    read(table, "euclidean")


@pytest.mark.parametrize("name", ["wine", "iris", "breast_cancer", "digits", "diabetes"])
def test_real_tables_and_their_distances_stay_quiet(name):
    data = getattr(datasets, f"load_{name}")().data[:400]
    read(data, "euclidean", "correlation")
    for distance in ("euclidean", "correlation", "canberra"):
        read(pdist(data, distance), precomputed=True)


def test_identities_in_a_triangle_look_like_similarities(write):
    with pytest.warns(HsimWarning, match="looks like similarities"):
        read(write("d.txt", "4\na\nb\t99.1\nc\t80.2\t80.5\nd\t80.1\t80.9\t98.7"), precomputed=True)


def test_a_matrix_of_correlations_that_is_taken_for_data():
    with pytest.warns(HsimWarning, match="square and symmetric"):
        read(COUNTS.corr())


@pytest.mark.parametrize("first", ["1.5", "1"])
def test_a_lower_triangle_under_a_header_with_no_row_names(write, first):
    path = write("d.csv", f"a,b,c,d\n{first},,,\n6,7,,\n8,9,2.5,\n")
    assert content(path, precomputed=True) == (tuple("abcd"), [float(first), 6, 8, 7, 9, 2.5])


def test_a_square_is_read_by_its_names():
    distances = pdist(COUNTS.T)
    square = pd.DataFrame(squareform(distances), SAMPLES, SAMPLES).iloc[:, [2, 0, 1, 5, 3, 4]]
    assert content(square, precomputed=True) == (tuple(SAMPLES), distances.tolist())


@pytest.mark.parametrize("noise", [0.05, 0.2, 5])
def test_the_root_of_a_rounded_correlation_is_forgiven_and_a_typing_error_is_not(noise):
    profiles = RANDOM.normal(size=500) + noise * RANDOM.normal(size=(30, 500))
    square = np.sqrt((1 - np.corrcoef(profiles, dtype=np.float32)) / 2)
    assert square.diagonal().any()
    assert (square != square.T).any()
    assert read(square, precomputed=True).rows == 30
    square[3, 7] *= 1.01
    with pytest.raises(InputError, match="not symmetric"):
        read(square, precomputed=True)


@pytest.mark.parametrize(
    "row", ["sp|P0{0}|X_HUMAN  {1}", "k__a;p__{0} {1}", "leaf {0}\t  {1}", "gi|7{0}|x\t{1}"]
)
@pytest.mark.parametrize("rows", [["0 1 4", "1 0 5", "4 5 0"], ["", "1", "4 5"]])
def test_phylip_with_marks_in_its_names(write, row, rows):
    text = "\n".join(["3", *(row.format(at, cells) for at, cells in enumerate(rows))])
    names = tuple(row.format(at, "").strip() for at in range(3))
    assert content(write("d.phy", text), precomputed=True) == (names, [1, 4, 5])


def test_a_name_in_both_of_unicodes_spellings_is_one_leaf(write):
    text = f"é,b,1\n{unicodedata.normalize('NFD', 'é')},c,4\nb,c,5\n"
    assert content(write("d.csv", text), precomputed=True) == (("é", "b", "c"), [1, 4, 5])


@pytest.mark.parametrize("lines", [1, 150])
def test_a_series_matrix(write, lines):
    top = '!Series_title\t"A study"\n\n' + "!Sample_title\t" + "\t".join(SAMPLES) + "\n"
    table = COUNTS.to_csv(sep="\t", quoting=2)
    text = f"\n{top * lines}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    with pytest.warns(HsimWarning, match=f"the {2 * lines + 2} lines that start with '!'"):
        assert content(write("GSE1_series_matrix.txt.gz", text)) == content(COUNTS)


def test_a_note_under_the_table_is_named(write):
    with pytest.raises(InputError, match=r"row 62.*holds only '!series_matrix_table_end'"):
        read(write("t.csv", f"{COUNTS.to_csv()}!series_matrix_table_end\n"))


def test_identities_of_many_species_look_like_similarities():
    random = np.random.default_rng(0)
    is_apart = pdist(np.arange(100)[:, None] // 5) > 0
    identities = np.where(is_apart, 78, 97) + random.uniform(-3, 3, len(is_apart))
    with pytest.warns(HsimWarning, match="looks like similarities"):
        read(identities, precomputed=True)
    read(100 - identities, precomputed=True)
