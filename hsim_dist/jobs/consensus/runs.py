"""How often each run of a sampler has each split. A consensus and a comparison both store this."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.engine.tasks import Stage, Task
from hsim_dist.errors import InputError, warn
from hsim_dist.jobs.consensus.clades import (
    ROUNDING,
    Clade,
    common_clades,
    count_clades,
    find_clades,
    sum_by_clade,
)
from hsim_dist.jobs.running import Gathered, ResultPlan
from hsim_dist.kernels.clades.keys import tabulate_keys
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.ensemble import Catalog, Selection
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.tree import FILE, SAMPLER, UNROOTED, WEIGHT, Attribute, is_sample

MOST_RUNS, FEWEST_TREES = 100, 5
# One task holds up to ten splits for each leaf of each run, so runs times leaves are limited.
_MOST_RUN_LEAVES = 50_000
# As in MrBayes, a split counts if its frequency reaches this in some run.
LEAST_FREQUENCY = 0.1
# The splits on which the runs differ most are stored with the names of their leaves.
_NAMED_SPLITS, _NAMED_LEAVES = 100, 1000
# A clade with most of the leaves is named by those that it lacks.
ALL_BUT = "all but "

# These are the files of MrBayes and PhyloBayes, and any that a user has called run1 or chain_2,
# unless it holds bootstrap trees.
_RUN_FILE = re.compile(
    r"\.(t|treelist)$|^(?!.*(ufboot|boottrees|bootstrap)).*(?<![a-z])(run|chain)[._ -]?\d", re.I
)


class Runs(NamedTuple):
    """The files that hold many trees, and each tree's index among them, or -1."""

    files: list[str]
    of_tree: Integers
    # Only the runs of a sampler are meant to agree, so only they get a verdict.
    from_sampler: bool


def runs_among(
    names: Sequence[str], files: Sequence[Attribute | None], samplers: Sequence[Attribute | None]
) -> Runs:
    """Find the files that a sampler wrote or, short of two such, all the files with many trees.

    `files` and `samplers` are the trees' attributes, and `samplers` may be empty.
    """
    sizes = Counter(files)
    first_tree = dict(zip(files[::-1], range(len(files))[::-1], strict=True))

    def is_run(file: Attribute | None) -> bool:
        at = first_tree[file]
        attrs = {SAMPLER: samplers[at]} if samplers else {}
        return is_sample(names[at], attrs) or bool(_RUN_FILE.search(str(file)))

    named = [file for file in sizes if file not in (None, "") and sizes[file] > 1]
    sampled = [file for file in named if is_run(file)]
    large = [file for file in named if sizes[file] >= FEWEST_TREES]
    chosen = sampled if len(sampled) > 1 else large
    index: dict[Attribute | None, int] = {file: at for at, file in enumerate(chosen)}
    of_tree = np.array([index.get(file, -1) for file in files], np.int64)
    return Runs(list(map(str, chosen)), of_tree, bool(chosen) and chosen == sampled)


def runs_in(comparison: xr.Dataset) -> Runs:
    """Find the runs among the trees of a comparison."""
    if "tree_a" not in comparison.coords or FILE not in comparison.coords:
        return Runs([], np.empty(0, np.int64), False)
    samplers = comparison[SAMPLER].values.tolist() if SAMPLER in comparison.coords else []
    return runs_among(
        comparison["tree_a"].values.tolist(), comparison[FILE].values.tolist(), samplers
    )


def weights_of(catalog: Catalog) -> Floats:
    """Return each tree's weight, which is 1 where it has none."""
    given = catalog.attrs.get(WEIGHT, [None] * len(catalog))
    for name, weight in zip(catalog.names, given, strict=True):
        if isinstance(weight, str) or not 0 <= (weight or 0) < np.inf:
            raise InputError(
                f"Tree {name!r} has the {WEIGHT} {weight!r}. A weight is a number, 0 or more."
            )
    return np.array([1 if weight is None else weight for weight in given], float)


def with_run_frequencies(
    plan: ResultPlan, catalog: Catalog, ignore_root: bool, any_files: bool = False
) -> ResultPlan:
    """Add the counting of each run's splits to a plan, if the trees are runs on the same leaves.

    The clades of rooted trees are counted in place of splits, unless the job would `ignore_root`.
    With `any_files`, files that no sampler wrote are counted too.
    """
    runs = runs_among(catalog.names, catalog.attrs.get(FILE, []), catalog.attrs.get(SAMPLER, []))
    in_runs = runs.of_tree >= 0
    if len(runs.files) < 2 or not (any_files or runs.from_sampler):
        return plan
    sizes = catalog.sizes[in_runs]
    most = min(MOST_RUNS, _MOST_RUN_LEAVES // int(sizes.max()))
    is_countable = len(runs.files) <= most and not np.ptp(sizes)
    name, weights = f"runs-of-{len(catalog)}", weights_of(catalog)
    by_run = [np.flatnonzero(runs.of_tree == run) for run in range(len(runs.files))]

    def tasks(_: set[str]) -> Iterator[Task]:
        trees = [(catalog.pick(positions), weights[positions]) for positions in by_run]
        is_marked = bool(catalog.marked(UNROOTED)[in_runs].any())
        yield Task(name, len(trees), partial(_count_splits, trees, is_marked, ignore_root))

    def gather(workspace: Workspace) -> Gathered:
        variables, attributes = plan.gather(workspace)
        found = workspace.result_of(name) if is_countable else {}
        if not found and runs.from_sampler and any_files:
            cause = "their trees differ in their leaves"
            if len(runs.files) > most:
                cause = f"with so many leaves, the limit is {most:,} runs"
            warn(f"The {len(runs.files):,} runs get no verdict: {cause}.")
        if not found or not found["frequency"].size:
            return variables, attributes
        leaves = catalog.spelled_leaves()
        texts = np.full(found["frequency"].shape[1], "", object)
        texts[: len(found["named"])] = [_text_of(leaves, **split) for split in found["named"]]
        of_runs: dict[str, Variable] = {
            "run_file": (("run_file",), np.array(runs.files, object)),
            "run_size": (("run_file",), np.array([len(positions) for positions in by_run])),
            "run_frequency": (("run_file", "run_split"), found["frequency"]),
            "run_split_leaves": (("run_split",), texts),
        }
        root = "absent" if found["has_no_root"] else "ignored" if ignore_root else "counted"
        about_runs = {"runs_root": root, "runs_from_sampler": runs.from_sampler}
        return {**variables, **of_runs}, {**attributes, **about_runs}

    if not is_countable:
        return replace(plan, gather=gather)
    stages = [
        *plan.work.stages,
        Stage("Counting splits", "runs", tasks, catalog.location.in_memory),
    ]
    estimate = replace(plan.work.estimate, tasks=plan.work.estimate.tasks + 1)
    return replace(plan, work=replace(plan.work, stages=stages, estimate=estimate), gather=gather)


def _count_splits(
    runs: list[tuple[Selection, Floats]], is_marked: bool, ignore_root: bool, _: Workspace
) -> Record:
    """Find the common splits in one pass over the trees, and count them in a second.

    Gives nothing if the runs differ in their leaves.
    """
    first = next(runs[0][0].blocks())
    has_no_root, own = is_marked or bool(first.root_polytomies().all()), np.sort(first.leaves_of(0))
    unrooted, least = has_no_root or ignore_root, LEAST_FREQUENCY * (1 - ROUNDING)
    blocks = (each for run in runs for each in _weighted_blocks(*run, own))
    try:
        keys, clades = common_clades(count_clades(b, unrooted, by, least) for b, by in blocks)
    except _OtherLeavesError:
        return {}
    frequency, table = np.zeros((len(runs), len(keys))), tabulate_keys(keys)[2]
    for of_run, (trees, weights) in zip(frequency, runs, strict=True):
        for block, by in _weighted_blocks(trees, weights, own):
            of_run += sum_by_clade(find_clades(block, unrooted, table), by, len(keys))
        of_run /= weights.sum() or 1
    order = np.lexsort((keys[:, 0], -np.ptp(frequency, axis=0)))
    order = order[frequency.max(axis=0)[order] >= least]
    named = [_smaller_side(clades[at], own) for at in order[:_NAMED_SPLITS]]
    return {"frequency": frequency[:, order], "named": named, "has_no_root": has_no_root}


class _OtherLeavesError(Exception):
    """A run's tree has a leaf that the first one lacks."""


def _weighted_blocks(
    trees: Selection, weights: Floats, leaves: Indices
) -> Iterator[tuple[TreeBlock, Floats]]:
    """Number the runs' own `leaves` from 0, since trees beside the runs may have brought others."""
    numbers = np.full(int(leaves[-1]) + 2, len(leaves), np.uint32)
    numbers[leaves] = np.arange(len(leaves))
    for block in trees.blocks():
        own, weights = np.split(weights, [len(block.sizes)])
        if (renumbered := numbers.take(block.leaves, mode="clip")).max() == len(leaves):
            raise _OtherLeavesError
        yield block._replace(leaves=renumbered), own


def _smaller_side(clade: Clade, leaves: Indices) -> Record:
    inside, outside = np.split(np.roll(leaves[clade.order], -clade.start), [clade.size])
    side = min(inside, outside, key=len)
    return {"leaves": np.sort(side)[:_NAMED_LEAVES], "size": len(side), "is_rest": side is outside}


def _text_of(names: list[str], leaves: Integers, size: int, is_rest: bool) -> str:
    # A comma and a space part the names, so no name may keep both.
    text = ", ".join(sorted(names[leaf].replace(", ", ",") for leaf in leaves.tolist()))
    more = f" and {size - len(leaves):,} more" if size > len(leaves) else ""
    return f"{ALL_BUT if is_rest else ''}{text}{more}"
