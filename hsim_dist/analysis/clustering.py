"""A result that parts the leaves into clusters at each level: a study or a consensus."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hsim_dist.analysis.view import NO_VALUE, Groups, Variables, View, closest_first, groups_of
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.labels import labels_from
from hsim_dist.lazy import lazy
from hsim_dist.metrics.formulas import adjusted_rand
from hsim_dist.trees.leaves import match_labels
from hsim_dist.trees.tree import Tree

_FEW_CLASSES = 10


class Flows(NamedTuple):
    """How many leaves go from each cluster of one level to each of another, where any do."""

    sources: Integers
    targets: Integers
    leaves: Integers


class ClusteringView(View):
    # The variables that say how firm each cluster is, and how firmly each leaf belongs.
    cluster_score: ClassVar[str]
    leaf_score: ClassVar[str]
    options = ("labels",)

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        super().__init__(_in_stored_order(result), k)
        # The leaves' known classes, where the user gave them.
        self.classes: Groups | None = None

    @property
    @abstractmethod
    def default_focus(self) -> int:
        """The index of the level to show in detail, where the user names none."""

    @lazy
    def focus(self) -> int:
        return self.default_focus if self.asked is None else self.asked

    @lazy
    def tree(self) -> Tree:
        if "linkage" not in self.result:
            raise InputError("This figure needs a tree, and this result has only clusters.")
        return Tree(self.result["linkage"].values, self.result["leaf"].values.tolist())

    def take_classes(
        self, labels: Any, column: str | None = None, id_column: str | None = None
    ) -> None:
        """Match known classes to the leaves, just as a score would."""
        leaves, has_one_order = self.leaves_as_given()
        matched = match_labels(labels_from(labels, column, id_column), leaves, has_one_order)
        class_of = dict(zip(leaves, matched, strict=True))
        classes = [class_of[leaf] for leaf in self.names(np.arange(self.result.sizes["leaf"]))]
        if unlabelled := classes.count(""):
            warn(f"Leaves without a label are shown as (none): {unlabelled:,} of {len(classes):,}.")
        self.classes = groups_of(xr.DataArray(np.array(classes, object), name="Known class"))
        _refuse_measurements(self.classes)

    def leaves_as_given(self) -> tuple[list[str], bool]:
        """Return the leaves in the order of the job's input, and whether that had one order."""
        return self.names(np.arange(self.result.sizes["leaf"])), True

    def names(self, leaves: Integers) -> list[str]:
        return [str(name) for name in self.result["leaf"].values[leaves].tolist()]

    def membership(self, index: int) -> Integers:
        return self.leaves("membership", index).astype(np.int64)

    def sizes(self, index: int) -> Integers:
        return np.bincount(self.membership(index), minlength=self.levels[index])

    def clusters(self, name: str, index: int) -> Floats:
        """Read a variable's value for each cluster of one level."""
        return self.result[name].isel(k=index, cluster=slice(self.levels[index])).values

    def leaves(self, name: str, index: int) -> Floats:
        return self.result[name].isel(k=index).values

    def least_firm(self, index: int) -> Integers:
        """Sort the leaves that have a score, the lowest first."""
        return closest_first(self.leaves(self.leaf_score, index), -1)

    def support(self, name: str) -> Floats:
        """Read a support, with NaN for a clade that a tie made, since replicates break it alike."""
        return np.where(self.result["clade_tied"].values, np.nan, self.result[name].values)

    def flows(self, before: int, after: int) -> Flows:
        width = self.levels[after]
        cells = self.membership(before) * width + self.membership(after)
        found, leaves = np.unique(cells, return_counts=True)
        return Flows(found // width, found % width, leaves)

    def class_counts(self, of_leaf: Integers, groups: int) -> Integers:
        """Count, for each group of leaves, how many are of each known class."""
        assert self.classes is not None
        classes = len(self.classes.labels)
        cells = np.bincount(of_leaf * classes + self.classes.numbers, minlength=groups * classes)
        return cells.reshape(groups, classes)

    def cluster_summary(self) -> xr.Dataset:
        """Give the clusters and the leaves at the level in detail."""
        index, k = self.focus, self.levels[self.focus]
        variables: Variables = {
            "k": self.levels,
            "detail_k": k,
            "cluster": np.arange(k),
            "cluster_size": ("cluster", self.sizes(index)),
            self.cluster_score: ("cluster", self.clusters(self.cluster_score, index)),
            "leaf": self.result["leaf"].values,
            "membership": ("leaf", self.membership(index)),
            self.leaf_score: ("leaf", self.leaves(self.leaf_score, index)),
        }
        if self.classes:
            counts = self.class_counts(self.membership(index), k)
            variables["known_class"] = self.classes.labels
            variables["class_count"] = ("cluster", "known_class"), counts
            is_class = np.array(self.classes.labels) != NO_VALUE
            variables["class_agreement"] = _adjusted_rand(counts[:, is_class])
        return xr.Dataset(
            variables,
            attrs={"kind": self.result.attrs["kind"], "k_was_asked": self.asked is not None},
        )

    def clade_members(self) -> Variables:
        """Order the leaves so that each clade lies together, and say where it does."""
        from scipy.cluster.hierarchy import leaves_list

        linkage = self.tree.linkage
        order = leaves_list(linkage)
        starts = order.argsort().tolist()
        for left in linkage[:, 0].astype(np.int64).tolist():
            starts.append(starts[left])
        first = np.array(starts[len(order) :])
        return {
            "leaf_order": ("position", np.array(self.tree.leaves, object)[order]),
            "clade_start": ("clade", first),
            "clade_stop": ("clade", first + linkage[:, 3].astype(np.int64)),
        }


def _refuse_measurements(classes: Groups) -> None:
    """Refuse labels such as ages or doses, each of which would be shown as a class of its own."""
    values = pd.to_numeric([label for label in classes.labels if label != NO_VALUE], "coerce")
    if len(values) <= _FEW_CLASSES or np.isnan(values).any():
        return
    if (values % 1).any() or len(values) > 2 * np.sqrt(len(classes.numbers)):
        raise InputError(
            f"The labels are {len(values):,} different numbers, from {values.min():g} to "
            f"{values.max():g}, so they look like measurements and not like classes. Group them "
            "first, as pandas.qcut does. If they are classes, give them names that are no numbers."
        )


def _adjusted_rand(counts: Integers) -> float:
    """Give the adjusted Rand index from a table of leaves by cluster and class."""
    parts = counts.sum(), counts, counts.sum(axis=1), counts.sum(axis=0)
    return adjusted_rand(int(counts.sum()), *(float(np.sum(n * (n - 1) / 2)) for n in parts))


def _in_stored_order(result: xr.Dataset) -> xr.Dataset:
    """Undo a user's sorting, since the linkage and the memberships go by stored indices."""
    inputs = result.attrs["inputs"]
    leaves = inputs["table"]["rows"] if "table" in inputs else inputs["trees"]["leaves"]
    clades = (inputs["reference"]["leaves"] if inputs.get("reference") else leaves) - 1
    counts = {"leaf_number": leaves, "clade": clades, "cluster": int(result["k"].values[-1])}
    for numbers in [name for name in counts if name in result.coords]:
        held, count = result[numbers].values, counts[numbers]
        if not np.array_equal(np.sort(held, axis=None)[:count], np.arange(count)):
            raise InputError(
                "Some leaves, clades or clusters were selected from this result, but its findings "
                "are of them all. Give the whole result, or select only levels."
            )
        if (np.diff(held) < 0).any():
            result = result.sortby(numbers)
    return result
