from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from hsim_dist import InputError
from hsim_dist.clustering.distances import distances_of
from hsim_dist.clustering.table import Draw, Table
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.reading import read_table

DATA = Path(__file__).parents[1] / "data" / "distances"
R = pd.read_csv(DATA / "answers.csv")


def table_of(data, *distances, **options):
    return read_table(data, TableOptions(missing="pairwise", **options), distances)


def special_distances(table, distance, rows=None, columns=None):
    rows = np.arange(table.rows) if rows is None else rows
    return distances_of(table, Draw(rows, columns, 0), distance, "The table")


def measured(data, distance, **options):
    return special_distances(table_of(data, distance, **options), distance)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, equal_nan=False)


@pytest.mark.parametrize("distance", R.columns[:7])
def test_rows_with_gaps_are_measured_as_in_r(distance):
    assert_close(measured(DATA / "numbers.csv", distance), R[distance])


def test_other_answers_of_r():
    numbers = pd.read_csv(DATA / "numbers.csv", index_col=0)
    assert_close(measured(numbers, "sqeuclidean"), R.euclidean**2)
    assert_close(measured(numbers, "euclidean", standardize=True), R.standardized)
    assert_close(measured(numbers * (numbers > 1), "jaccard"), R.jaccard_above_1)
    assert_close(measured(DATA / "complete.csv", "spearman"), R.spearman_complete)


def test_gower_tells_the_kinds_of_column_apart_as_daisy_does(tmp_path):
    assert_close(measured(DATA / "mixed.csv", "gower"), R.gower_from_csv)
    frame = pd.read_csv(DATA / "mixed.csv", keep_default_na=False, na_values="NA")
    frame.to_excel(tmp_path / "mixed.xlsx", index=False)
    for data in (frame, frame.convert_dtypes(), frame.iloc[:, 2:].join(frame.iloc[:, :2])):
        assert_close(measured(data, "gower"), R.gower_from_csv)
    assert_close(measured(tmp_path / "mixed.xlsx", "gower"), R.gower_from_csv)
    frame["size"] = pd.Categorical(frame["size"], ["S", "M", "L", "XL", "XXL"], ordered=True)
    assert_close(measured(frame, "gower"), R.gower_ordered)
    varying = frame.drop(columns="flat")
    assert_close(measured(varying, "gower", standardize=True), measured(varying, "gower"))


@pytest.mark.parametrize("distance", ["cosine", "braycurtis", "hamming", "correlation", "spearman"])
@pytest.mark.parametrize("seed", range(3))
def test_a_ratio_is_that_of_the_shared_columns(distance, seed):
    random = np.random.default_rng(seed)
    values = random.integers(6, size=(7, 30)).astype(float)
    values[random.random(values.shape) < 0.25] = np.nan

    def on_shared(a, b):
        pair = np.array([a, b])[:, ~np.isnan(a + b)]
        return 1 - spearmanr(*pair)[0] if distance == "spearman" else pdist(pair, distance)[0]

    assert_close(measured(values, distance), pdist(values, on_shared))


def test_spearman_over_several_blocks_of_rows():
    values = np.random.default_rng(0).integers(9, size=(300, 15))
    expected = squareform(1 - spearmanr(values, axis=1)[0], checks=False)
    assert_close(measured(values, "spearman"), expected)


@pytest.mark.parametrize(
    ("file", "distance"),
    [("mixed", "gower"), ("numbers", "spearman"), ("complete", "spearman"), ("numbers", "cosine")],
)
def test_drawing_rows_changes_no_distance(file, distance):
    table, rows = table_of(DATA / f"{file}.csv", distance), np.array([1, 2, 5, 8])
    whole = squareform(special_distances(table, distance))
    among = squareform(special_distances(table, distance, rows))
    assert among.tolist() == whole[np.ix_(rows, rows)].tolist()


@pytest.mark.parametrize(("file", "distance"), [("mixed", "gower"), ("complete", "spearman")])
def test_drawn_columns_count_as_often_as_they_are_drawn(file, distance):
    frame, columns = pd.read_csv(DATA / f"{file}.csv").iloc[:, 1:], np.array([0, 2, 2, 1, 4, 3, 0])
    drawn = special_distances(table_of(frame, distance), distance, columns=columns)
    assert_close(drawn, measured(frame.iloc[:, columns], distance))


def test_other_distances_leave_out_the_categories_that_gower_uses():
    table = table_of(DATA / "mixed.csv", "gower", "cityblock")
    with pytest.warns(UserWarning, match="text column"):
        alone = table_of(DATA / "mixed.csv", "cityblock", ignore_columns="colour")
    np.testing.assert_array_equal(table.measured_by("cityblock").values, alone.values)


@pytest.mark.parametrize(
    ("rows", "distance", "reason"),
    [
        ([[1, 2, 3], [1, None, None], [None, 2, 5]], "euclidean", "'b' and 'c'.*no column"),
        ([[1, 2, 3], [4, 5, 7], [None, None, None]], "gower", "'c' has nothing but gaps"),
        ([[1, 2, 3], [0.1, 0.1, 5], [3, 1, None]], "correlation", "'b' is constant in the 2"),
        ([[1, 2, 3], [4, 4, 4], [3, 1, 2]], "spearman", "'b' is constant\\."),
        ([[1, 2, 3], [0, 0, None], [3, 1, 2]], "cosine", "'b' is all zeros"),
        ([[1e200, 2, 3], [0, 0, None], [3, 1, 2]], "euclidean", "too large"),
    ],
)
def test_an_undefined_distance_names_its_rows_and_the_cause(rows, distance, reason):
    with pytest.raises(InputError, match=reason):
        special_distances(Table(np.array(rows, float), 3, tuple("abc")), distance)


def test_gower_passes_over_a_logical_column_that_is_all_true_as_daisy_does():
    frame = pd.DataFrame({"x": [1.0, 2, 5], "varies": [True, False, False], "always": True})
    assert_close(measured(frame, "gower"), [0.625, 1, 0.75])
