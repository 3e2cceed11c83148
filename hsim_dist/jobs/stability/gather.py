"""From the tasks' receipts, read one at a time, to the result's variables."""

from typing import Any

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import warn
from hsim_dist.jobs.results import Gathered
from hsim_dist.jobs.stability.evidence import read_evidence, read_structure, read_tallies
from hsim_dist.jobs.stability.multiscale import fitted_support, sample_sizes
from hsim_dist.jobs.stability.reference import Reference, read_references
from hsim_dist.jobs.stability.rule import Evidence, stable_levels, suggest
from hsim_dist.jobs.stability.schedule import Schedule
from hsim_dist.kernels.overlaps import Tally
from hsim_dist.kernels.transfers import SupportTally
from hsim_dist.store.metadata import Variable
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_clades
from hsim_dist.trees.ties import tie_notice

_BY_LEVEL, _BY_CLUSTER, _BY_LEAF = ("k",), ("k", "cluster"), ("k", "leaf")


def gather(schedule: Schedule, workspace: Workspace) -> Gathered:
    study, chosen = schedule.study, schedule.choice.candidate(workspace)
    recipe, reference = study.candidates[chosen], read_references(study, workspace)[chosen]
    tallies = read_tallies(study, schedule.rows, schedule.batches(), workspace)
    scores, support = _add_batches(schedule, chosen, workspace)
    variables: dict[str, Variable] = {
        # Not among the plan's coordinates: while a study is extended, the old scores are there.
        "replicate": (("replicate",), np.arange(schedule.replicates)),
        "adjusted_rand": (("k", "replicate"), scores),
        "pac": (_BY_LEVEL, schedule.pairs.pac(workspace)),
        **_clusters(schedule, reference, tallies[chosen]),
    }
    if support is not None:
        variables |= _clades(schedule, reference, support, workspace)
    findings: dict[str, Any] = {
        "suggested_method": recipe.method,
        "arbitrary_tree": reference.is_arbitrary,
        "pac_exact": schedule.pairs.is_exact,
    }
    if reference.is_arbitrary:
        warn(tie_notice([recipe.name]))
    if study.null_sets:
        candidates = read_evidence(study, tallies, workspace)
        evidence, structure_p = candidates[chosen], read_structure(workspace).p
        variables |= _control(schedule, reference, evidence, scores, workspace)
        if study.is_auto:
            variables |= _candidates(schedule, candidates)
        findings |= {
            "structure_p": structure_p,
            **suggest(study.levels, evidence, structure_p, not study.is_flat)._asdict(),
            "noise": study.noise,
            "smallest_cluster": study.smallest_cluster,
            "mostly_repeats": study.mostly_repeats,
        }
    return variables, findings


def _add_batches(
    schedule: Schedule, chosen: int, workspace: Workspace
) -> tuple[Floats, SupportTally | None]:
    """The replicates' adjusted Rand indices, and their support for the clades of a tree."""
    scores, sums = np.empty((len(schedule.study.levels), schedule.replicates)), dict[str, Any]()
    for batch in schedule.batches():
        found = batch.result(workspace, chosen)
        scores[:, batch.replicates] = found["adjusted_rand"].T
        for name, values in (found["support"] or {}).items():
            sums[name] = sums.get(name, 0) + values
    return scores, SupportTally(**sums) if sums else None


def _clusters(schedule: Schedule, reference: Reference, tally: Tally) -> dict[str, Variable]:
    levels = schedule.study.levels
    sizes = reference.sizes(levels)
    exists = ~np.isnan(sizes)
    return {
        "cluster_size": (_BY_CLUSTER, sizes),
        "cluster_jaccard": (_BY_CLUSTER, tally.mean_jaccard()),
        "cluster_replicates": (_BY_CLUSTER, np.where(exists, tally.counted, np.nan)),
        "dissolved": (_BY_CLUSTER, np.where(exists, tally.dissolved, np.nan)),
        "recovered": (_BY_CLUSTER, np.where(exists, tally.recovered, np.nan)),
        "membership": (_BY_LEAF, reference.membership.astype(np.int32)),
        "leaf_stability": (_BY_LEAF, tally.leaf_stability()),
        "tied": (_BY_LEVEL, reference.tied(levels)),
        "largest_cluster": (_BY_LEVEL, np.nanmax(sizes, axis=1) / schedule.rows),
    }


def _clades(
    schedule: Schedule, reference: Reference, support: SupportTally, workspace: Workspace
) -> dict[str, Variable]:
    study, columns, linkage = schedule.study, schedule.columns, reference.tree.linkage
    by_clade = {"clade_tied": tied_clades(linkage), "clade_transfer": support.clade_transfer()}
    counts: dict[int, Floats] = {}
    if study.resample == "features":
        counts[columns] = np.where(support.tested > 0, support.exactly, np.nan)
    for batch in schedule.scale_batches():
        counts[batch.size] = counts.get(batch.size, 0) + workspace.result_of(batch.name)["clades"]
    if counts:
        by_clade["clade_frequency"] = counts[columns] / schedule.replicates
    if study.multiscale:
        sizes = sample_sizes(columns)
        frequency = np.array([counts[size] for size in sizes]) / schedule.replicates
        by_clade |= fitted_support(frequency, np.array(sizes) / columns)
    return {
        "linkage": (("clade", "column"), linkage),
        **{name: (("clade",), values) for name, values in by_clade.items()},
    }


def _control(
    schedule: Schedule,
    reference: Reference,
    evidence: Evidence,
    scores: Floats,
    workspace: Workspace,
) -> dict[str, Variable]:
    study = schedule.study
    null = np.empty((len(study.levels), study.null_sets, study.null_replicates))
    for batch in schedule.null_batches():
        found = workspace.result_of(batch.name)["adjusted_rand"]
        null[:, batch.null_set, batch.replicates] = found.T
    stable, needed = stable_levels(evidence, reference.tied(study.levels), scores, null)
    by_level = {**evidence._asdict(), "stable": stable, "adjusted_rand_needed": needed}
    if splits := [workspace.result_of(batch.name) for batch in schedule.split_batches()]:
        by_level["split_p"] = np.concatenate([found["split_p"] for found in splits])
    return {
        "null_adjusted_rand": (("k", "null_set", "null_replicate"), null),
        **{name: (_BY_LEVEL, values) for name, values in by_level.items()},
    }


def _candidates(schedule: Schedule, candidates: list[Evidence]) -> dict[str, Variable]:
    places = [evidence.best_place for evidence in candidates]
    best = [0 if place is None else schedule.study.levels[place] for place in places]
    by_level = {
        "candidate_score": [evidence.cut_score for evidence in candidates],
        "candidate_jaccard": [evidence.mean_jaccard for evidence in candidates],
        "candidate_separation": [evidence.separation for evidence in candidates],
    }
    return {
        "candidate_k": (("candidate",), np.array(best)),
        **{name: (("candidate", "k"), np.array(rows)) for name, rows in by_level.items()},
    }
