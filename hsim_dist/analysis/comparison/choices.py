"""Which of the analyst's choices matters: agreement between trees that differ in just one."""

import numpy as np

from hsim_dist.analysis.attributes import Groups, checked_attribute, groups_of, own_attributes
from hsim_dist.analysis.comparison.excerpt import affordable_levels
from hsim_dist.analysis.comparison.pair_means import sums_by_sort
from hsim_dist.analysis.comparison.view import ComparisonView
from hsim_dist.analysis.reading import names_in
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.options import NameList
from hsim_dist.trees.tree import FILE

_MOST_LEVELS = 100


def choices_of(view: ComparisonView, by: NameList | None = None) -> list[Groups]:
    """The attributes in `by`, or else all that vary. With `against`, its trees come last."""
    if by is None:
        if view.metric not in view.with_matrices:
            return []
        held = [name for name in own_attributes(view.result, "tree_a") if _is_shared(view, name)]
        varying = [groups for name in held if len((groups := _choice(view, name)).labels) > 1]
        return [choice for choice in varying if not _is_only_a_container(choice, varying)]
    if view.metric not in view.with_matrices:
        raise InputError("by needs the matrices, which summary_only and pairs leave out.")
    return [_choice(view, name) for name in names_in(by)]


def agreement_across(
    view: ComparisonView, metric: str, choices: list[Groups], places: Integers
) -> Floats:
    """By level and choice: the mean over the pairs that differ in it and agree in the others."""
    if not choices:
        return np.empty((len(places), 0))
    if len(choices) == 1 and len(choices[0].labels) == len(choices[0].numbers):
        # Every pair differs in it, as among bootstrap replicates, so no matrix need be read.
        return np.atleast_1d(view.statistics(metric).mean)[places, None]
    second = view.shape[0] if view.against else 0

    def sorter(a: Integers, b: Integers) -> Integers:
        differs = np.array([choice.numbers[a] != choice.numbers[second + b] for choice in choices])
        sort = np.full(differs.shape[1:], -1)
        for at, is_the_only_one in enumerate(differs & (differs.sum(axis=0) == 1)):
            sort[is_the_only_one] = at
        return sort

    return sums_by_sort(view, metric, places, sorter, len(choices)).means()


def drawn_levels(view: ComparisonView) -> Integers:
    """The places of the levels at which a figure shows `agreement_across`."""
    if view.metric in view.whole_tree or view.asked is not None:
        return np.array([view.asked or 0])
    return affordable_levels(view, view.metric, _MOST_LEVELS)


def _is_only_a_container(choice: Groups, varying: list[Groups]) -> bool:
    """Where each file was imported with its own attributes, the file changes with every one."""
    if choice.attribute != FILE or len(varying) == 1:
        return False
    combinations = np.unique([groups.numbers for groups in varying], axis=1)
    return bool(combinations.shape[1] == len(choice.labels))


def _is_shared(view: ComparisonView, name: str) -> bool:
    return not view.against or f"{name}_b" in view.result.coords


def _choice(view: ComparisonView, name: str) -> Groups:
    if not _is_shared(view, checked_attribute(view.result, "tree_a", name)):
        raise InputError(f"The trees of the second ensemble have no attribute {name!r}.")
    names = [name, f"{name}_b"] if view.against else [name]
    return groups_of(*(view.result[name] for name in names))
