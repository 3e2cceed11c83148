"""Giving each leaf of an ensemble its known class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.labels import read_labels
from hsim_dist.jobs.score.options import ScoreOptions
from hsim_dist.store.ensemble import Catalog
from hsim_dist.trees.leaves import loosely


def classes_of_leaves(catalog: Catalog, labels: Any, chosen: ScoreOptions) -> Integers:
    """A class for each leaf number, or -1."""
    names, codes = read_labels(labels, chosen.label_column, chosen.id_column)
    return _matched(catalog, _settled_names(catalog, labels, names, len(codes)), codes)


def _settled_names(
    catalog: Catalog, labels: Any, names: Sequence[str] | None, count: int
) -> Sequence[str] | None:
    """Whole numbers in an index can be names or positions, and only the trees can tell which."""
    if names is None:
        index = (
            [str(row) for row in range(count)]
            if isinstance(labels, pd.Series | pd.DataFrame)
            else []
        )
        return index if catalog.leaf_names and set(catalog.leaf_names) <= set(index) else None
    if not catalog.leaf_names and not isinstance(labels, Mapping):
        rows = np.array([int(name) if name.isdecimal() else -1 for name in names], object)
        if rows.min() < 0 or rows.max() >= catalog.universe or (rows[1:] < rows[:-1]).any():
            raise InputError(
                f"The labels have names such as {names[0]!r}, but the trees' leaves have none. "
                "Name the leaves, or give the labels without names, in the order of the leaves."
            )
    return names


def _matched(catalog: Catalog, names: Sequence[str] | None, codes: Integers) -> Integers:
    if names is None:
        _refuse_unclear_order(catalog, len(codes))
        classes = codes
    else:
        leaves = catalog.leaf_names or [str(position) for position in range(catalog.universe)]
        code_of = dict(zip(names, codes.tolist(), strict=True))
        _warn_of_other_spellings(leaves, names)
        if code_of.keys().isdisjoint(leaves):
            like = f"named like {leaves[0]!r}" if catalog.leaf_names else "unnamed"
            raise InputError(
                f"The labels match no leaf: they are for names like {names[0]!r}, and the leaves "
                f"are {like}. Check id_column, or give an array in the order of the leaves."
            )
        classes = np.array([code_of.get(leaf, -1) for leaf in leaves])
    labelled = classes >= 0
    # Numbered by first leaf, so that the same classes have one fingerprint under any names.
    _, first, inverse = np.unique(classes[labelled], return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError(
            "The labels give the leaves fewer than two classes: there is nothing to score."
        )
    if not labelled.all():
        warn(f"Leaves without a label are left out: {np.sum(~labelled):,} of {len(classes):,}.")
    numbered = np.full(len(classes), -1)
    numbered[labelled] = first.argsort().argsort()[inverse]
    return numbered


def _refuse_unclear_order(catalog: Catalog, count: int) -> None:
    """Labels without names go by position, so all trees must agree on the order of their leaves."""
    by_name = "Give the labels as a Series, a mapping or a table with the leaf names."
    if count != catalog.universe:
        raise InputError(f"There are {count:,} labels for {catalog.universe:,} leaves. {by_name}")
    if catalog.leaf_names and not catalog.has_one_leaf_order:
        raise InputError(
            f"The labels have no names, and the trees differ in their leaves' order. {by_name}"
        )


def _warn_of_other_spellings(leaves: Sequence[str], names: Sequence[str]) -> None:
    unused = {loosely(name): name for name in set(names) - set(leaves)}
    missed = sorted(leaf for leaf in set(leaves) - set(names) if loosely(leaf) in unused)
    if missed:
        warn(
            "Names that differ only by underscore and space, or by case, are not matched: "
            f"{len(missed):,}, such as {missed[0]!r} and {unused[loosely(missed[0])]!r}. "
            "Spell the labels' names as the trees do."
        )
