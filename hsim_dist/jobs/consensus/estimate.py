"""What a consensus needs."""

import math

from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.consensus.groups import GROUPS, ROUND
from hsim_dist.jobs.consensus.tasks import Division
from hsim_dist.jobs.consensus_matrix import MATRIX_LEAVES

_TASK_SECONDS, _TREE_SECONDS, _COMPARISON_SECONDS = 5e-3, 1.5e-4, 7e-11
# For a leaf of a tree: to read and cut it, and for each doubling of the tree, to find its support.
_LEAF_SECONDS, _SUPPORT_SECONDS = 1e-7, 1e-7
_PAIR_SECONDS = 5e-8


def estimate_of(division: Division, same_leaves: bool) -> Estimate:
    trees, leaves, levels = division.trees, division.leaves, len(division.levels)
    cells, bands = trees * leaves, len(division.bands())
    tasks = bands * (1 + division.has_majority_tree + division.has_clades)
    tasks += levels + division.has_majority_tree
    passes = 1 if same_leaves else 2
    if division.matrix:
        comparisons, pairs = cells * leaves / 2, leaves**2
        level_bytes, matrix_bytes = 28 * pairs, 2 * levels * pairs
    else:
        comparisons, pairs = 2 * cells * GROUPS, 20 * GROUPS**2
        level_bytes, matrix_bytes = 20 * ROUND * leaves + 10 * passes * MATRIX_LEAVES**2, 0

    seconds = tasks * _TASK_SECONDS + trees * _TREE_SECONDS + cells * _LEAF_SECONDS
    seconds += levels * (passes * comparisons * _COMPARISON_SECONDS + pairs * _PAIR_SECONDS)
    if division.has_clades:
        seconds += cells * math.log2(leaves) * _SUPPORT_SECONDS * (1 + division.unrooted / 2)
    band_bytes = 150 * min(division.band, trees) * leaves + 800 * leaves
    memory = PROCESS_BYTES + max(band_bytes, level_bytes + 7 * passes * cells)
    receipts = cells * (21 if division.has_majority_tree else 1) + 16 * bands * leaves
    return Estimate(
        "trees",
        trees,
        tasks,
        seconds,
        memory,
        receipts + matrix_bytes + 30 * levels * leaves + 50_000,
        less_memory="Use fewer trees: a level holds every tree's cut.",
        less_disk="Ask for fewer levels.",
    )
