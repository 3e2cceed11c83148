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
from hsim_dist.jobs.stability.variables import Values, described
from hsim_dist.kernels.overlaps import Tally
from hsim_dist.kernels.transfers import SupportTally
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_clades
from hsim_dist.trees.ties import tie_notice


def gather(schedule: Schedule, workspace: Workspace) -> Gathered:
    study, chosen = schedule.study, schedule.choice.candidate(workspace)
    recipe, reference = study.candidates[chosen], read_references(study, workspace)[chosen]
    tallies = read_tallies(study, schedule.rows, schedule.batches(), workspace)
    scores, support = _add_batches(schedule, chosen, workspace)
    variables: Values = {
        # Not among the plan's coordinates: while a study is extended, the old scores are there.
        "replicate": np.arange(schedule.replicates),
        "adjusted_rand": scores,
        "pac": schedule.pairs.pac(workspace),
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
            **suggest(study.levels, evidence, structure_p, variables.get("split_p"))._asdict(),
            "noise": study.noise,
            "smallest_cluster": study.smallest_cluster,
            "mostly_repeats": study.mostly_repeats,
        }
    return described(variables), findings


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


def _clusters(schedule: Schedule, reference: Reference, tally: Tally) -> Values:
    levels = schedule.study.levels
    sizes = reference.sizes(levels)
    exists = ~np.isnan(sizes)
    return {
        "cluster_size": sizes,
        "cluster_jaccard": tally.mean_jaccard(),
        "cluster_replicates": np.where(exists, tally.counted, np.nan),
        "dissolved": np.where(exists, tally.dissolved, np.nan),
        "recovered": np.where(exists, tally.recovered, np.nan),
        "membership": reference.membership.astype(np.int32),
        "leaf_stability": tally.leaf_stability(),
        "tied": reference.tied(levels),
        "largest_cluster": np.nanmax(sizes, axis=1) / schedule.rows,
    }


def _clades(
    schedule: Schedule, reference: Reference, support: SupportTally, workspace: Workspace
) -> Values:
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
    return {"linkage": linkage, **by_clade}


def _control(
    schedule: Schedule,
    reference: Reference,
    evidence: Evidence,
    scores: Floats,
    workspace: Workspace,
) -> Values:
    study = schedule.study
    null = np.empty((len(study.levels), study.null_sets, study.null_replicates))
    for batch in schedule.null_batches():
        found = workspace.result_of(batch.name)["adjusted_rand"]
        null[:, batch.null_set, batch.replicates] = found.T
    stable, needed = stable_levels(evidence, reference.tied(study.levels), scores, null)
    by_level = {**evidence._asdict(), "stable": stable, "adjusted_rand_needed": needed}
    if splits := [workspace.result_of(batch.name) for batch in schedule.split_batches()]:
        by_level["split_p"] = np.concatenate([found["split_p"] for found in splits])
    return {"null_adjusted_rand": null, **by_level}


def _candidates(schedule: Schedule, candidates: list[Evidence]) -> Values:
    places = [evidence.best_place for evidence in candidates]
    best = [0 if place is None else schedule.study.levels[place] for place in places]
    return {
        "candidate_k": np.array(best),
        "candidate_score": np.array([evidence.cut_score for evidence in candidates]),
        "candidate_jaccard": np.array([evidence.mean_jaccard for evidence in candidates]),
        "candidate_separation": np.array([evidence.separation for evidence in candidates]),
    }
