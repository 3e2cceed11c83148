"""From the tasks' receipts, read one at a time, to the result's variables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.results import Gathered
from hsim_dist.jobs.stability.multiscale import fitted_support, sample_sizes
from hsim_dist.jobs.stability.replicates import read_reference
from hsim_dist.jobs.stability.rule import SMALLEST_CLUSTER, judge
from hsim_dist.jobs.stability.schedule import Schedule
from hsim_dist.kernels.overlaps import JACCARD_SCALE, Tally, blank_tally
from hsim_dist.store.metadata import Variable
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import largest_cluster_share, tied_clades, tied_cuts

_BY_LEVEL, _BY_CLUSTER, _BY_LEAF = ("k",), ("k", "cluster"), ("k", "leaf")


def gather(schedule: Schedule, workspace: Workspace) -> Gathered:
    study, levels = schedule.study, schedule.study.levels
    reference = read_reference(workspace)
    membership = reference.membership(levels)
    scores, tally, clades = _add_batches(schedule, workspace)
    exists = np.arange(levels[-1]) < levels[:, None]
    counts = [np.bincount(labels, minlength=levels[-1]) for labels in membership]
    sizes = np.where(exists, counts, np.nan)
    jaccard = _share(tally.jaccard / JACCARD_SCALE, tally.counted)
    tied = tied_cuts(reference.tree.linkage[:, 2], levels)
    variables: dict[str, Variable] = {
        # Not among the plan's coordinates: while a study is extended, the old scores are there.
        "replicate": (("replicate",), np.arange(schedule.replicates)),
        "adjusted_rand": (("k", "replicate"), scores),
        "cluster_size": (_BY_CLUSTER, sizes),
        "cluster_jaccard": (_BY_CLUSTER, jaccard),
        "cluster_replicates": (_BY_CLUSTER, np.where(exists, tally.counted, np.nan)),
        "dissolved": (_BY_CLUSTER, np.where(exists, tally.dissolved, np.nan)),
        "recovered": (_BY_CLUSTER, np.where(exists, tally.recovered, np.nan)),
        "membership": (_BY_LEAF, membership.astype(np.int32)),
        "leaf_stability": (_BY_LEAF, _share(tally.kept, tally.drawn)),
        "pac": (_BY_LEVEL, schedule.consensus.pac(workspace)),
        "tied": (_BY_LEVEL, tied),
        "largest_cluster": (_BY_LEVEL, largest_cluster_share(reference.splits, levels)),
        "linkage": (("clade", "column"), reference.tree.linkage),
        "clade_tied": (("clade",), tied_clades(reference.tree.linkage)),
        **_clade_support(schedule, workspace, clades),
    }
    attributes: dict[str, Any] = {"pac_exact": schedule.consensus.is_exact}
    if study.null_sets:
        null = _null_scores(schedule, workspace)
        verdict = judge(levels, sizes, jaccard, tied, scores, null)
        variables |= {
            "null_adjusted_rand": (("k", "null_set", "null_replicate"), null),
            "main_clusters": (_BY_LEVEL, verdict.main_clusters),
            "weakest_jaccard": (_BY_LEVEL, verdict.weakest_jaccard),
            "adjusted_rand_needed": (_BY_LEVEL, verdict.adjusted_rand_needed),
            "stable": (_BY_LEVEL, verdict.stable),
        }
        attributes |= {
            "suggested_k": verdict.suggested_k,
            "smallest_cluster": SMALLEST_CLUSTER,
            "mostly_repeats": study.mostly_repeats,
        }
    return variables, attributes


def _add_batches(schedule: Schedule, workspace: Workspace) -> tuple[Floats, Tally, Integers]:
    levels = schedule.study.levels
    scores = np.empty((len(levels), schedule.replicates))
    tally, clades = blank_tally(levels, schedule.rows), np.zeros(schedule.rows - 1, np.int64)
    for batch in schedule.batches():
        found = workspace.result_of(batch.name)
        scores[:, batch.replicates] = found["adjusted_rand"].T
        clades += found["clades"]
        for name, total in tally._asdict().items():
            total += found["tally"][name]
    return scores, tally, clades


def _null_scores(schedule: Schedule, workspace: Workspace) -> Floats:
    study = schedule.study
    scores = np.empty((len(study.levels), study.null_sets, study.null_replicates))
    for batch in schedule.null_batches():
        found = workspace.result_of(batch.name)["adjusted_rand"]
        scores[:, batch.null_set, batch.replicates] = found.T
    return scores


def _clade_support(
    schedule: Schedule, workspace: Workspace, at_full_size: Integers
) -> dict[str, Variable]:
    study, columns = schedule.study, schedule.columns
    if not study.multiscale and study.resample != "features":
        return {}
    counts = {columns: at_full_size}
    for batch in schedule.scale_batches():
        counts[batch.size] = counts.get(batch.size, 0) + workspace.result_of(batch.name)["clades"]
    support = {"clade_frequency": counts[columns] / schedule.replicates}
    if study.multiscale:
        sizes = sample_sizes(columns)
        frequency = np.array([counts[size] for size in sizes]) / schedule.replicates
        support |= fitted_support(frequency, np.array(sizes) / columns)
    return {name: (("clade",), values) for name, values in support.items()}


def _share(part: NDArray[Any], whole: NDArray[Any]) -> Floats:
    shares: Floats = np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
    return shares
