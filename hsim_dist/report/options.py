"""The options of report."""

from typing import Annotated, Any, TypedDict

from hsim_dist.options import IS_PATH, Options


class ReportOptions(Options):
    k: int | None = None
    """The number of clusters to show in detail, in place of the one that the report chooses."""
    labels: Annotated[Any, IS_PATH] = None
    """Known classes, to lay beside the leaves: a table with each leaf's name and class."""
    label_column: str | None = None
    """The column of the labels' table that holds the classes."""
    id_column: str | None = None
    """The column of the labels' table that holds the leaf names."""


class ReportKeywords(TypedDict, total=False):
    k: int | None
    labels: Any
    label_column: str | None
    id_column: str | None
