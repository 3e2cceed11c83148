import numpy as np
import pandas as pd
import pytest

from hsim_dist import HsimError
from hsim_dist.formats.labels import labels_from
from hsim_dist.trees.leaves import class_numbers
from tests.formats.samples import WINE

NAMES = ("007", "NA", "c", "d")
CODES = [0, 1, -1, 0]


def content(*arguments, **options):
    labels = labels_from(*arguments, **options)
    return labels.names, class_numbers(labels.classes).tolist()


@pytest.mark.parametrize(
    "source",
    [
        ["x", "NA", None, "x"],
        ["x", "y", np.nan, "x"],
        np.array(["x", "y", "", "x"]),
        np.array([5, -1, np.nan, 5]),
        pd.Series([5, 2, pd.NA, 5], dtype="Int64"),
        pd.Categorical(["y", "x", None, "y"]),
        pd.DataFrame({"class": ["x", "y", None, "x"]}),
    ],
)
def test_labels_by_position(source):
    assert content(source) == (None, CODES)


def test_labels_by_name():
    series = pd.Series(["x", "y", None, "x"], NAMES)
    filtered = series.reset_index().set_axis([9, 3, 4, 1])
    for source in (series, series.to_dict(), series.to_frame(), series.reset_index(), filtered):
        assert content(source) == (NAMES, CODES)
    assert content({0: "x", 1: "y"}) == (("0", "1"), [0, 1])
    assert content(pd.Series(["x", "y"], [1, 0])) == (("1", "0"), [0, 1])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("code,class\n007,x\nNA,y\nc,\nd,x\n", NAMES),
        ("class,code\nx,007\ny,NA\n,c\nx,d\n", NAMES),
        ("007\tx y\nNA\tz\nc\t\nd\tx y\n", NAMES),
        ("007;1\nNA;2\nc;\nd;1,0\n", NAMES),
        (",0\n007,1.1\nNA,1.10\nc,\nd,1.1\n", NAMES),
        ('"code" "class"\n007 "x y"\nNA z\nc ""\nd "x y"\n', NAMES),
        ("1,x\n2,y\n3,\n4,x\n", ("1", "2", "3", "4")),
        ('"","x"\n"1","p"\n"2","q"\n"3",""\n"4","p"\n', None),
    ],
)
def test_files(write, text, names):
    assert content(write("labels.csv", text)) == (names, CODES)


@pytest.mark.parametrize("text", ["class,\nx,\ny,\nNA,\nx,\n", "x\ny\n\nx\n", "3\n1\nnan\n3\n"])
def test_a_leaf_without_a_class_keeps_its_position(write, text):
    with pytest.warns(UserWarning, match=r"(no|without a) class"):
        assert content(write("labels.txt", text)) == (None, CODES)


def test_a_column_of_a_wider_table():
    names, codes = content(WINE, "class")
    assert (names[0], np.bincount(codes).tolist()) == ("s001", [59, 71, 48])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (WINE, "which column holds the classes"),
        ([None, None], "no leaf has a class"),
        (np.eye(3), "one class for each leaf"),
        (pd.Series(["x", "y"], ["a", "a"]), "'a' is also in row 0"),
    ],
)
def test_labels_that_are_refused(source, reason):
    with pytest.raises(HsimError, match=reason):
        labels_from(source)


def test_a_file_of_names_alone_holds_no_classes(write):
    with pytest.raises(HsimError, match="holds no classes"):
        labels_from(write("labels.csv", "sample\na\nb\nc\n"))


@pytest.mark.parametrize("other", ["typ\xe9\xa0A", "typ\xe9  A", "type\u0301 A", "typ\xe9 A\u200b"])
def test_classes_that_look_the_same_are_one(write, other):
    classes = ["typ\xe9 A", "B", other, "B"]
    for source in (classes, write("labels.csv", "\n".join(["class", *classes]))):
        assert labels_from(source).classes == ["typ\xe9 A", "B"] * 2


def test_classes_that_are_nearly_the_same_are_named():
    with pytest.warns(UserWarning, match="'Tumour' and 'tumour'"):
        assert content(["Tumour", "tumour", "A", "a"]) == (None, [0, 1, 2, 3])
