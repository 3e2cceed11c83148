"""The stability job: one set of resampled trees answers for every k."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from hsim_dist.arrays import Floats
from hsim_dist.clustering.distances import PRECOMPUTED
from hsim_dist.clustering.linking import tie_notice
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import Work
from hsim_dist.errors import warn
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.input_table import (
    read_as_before,
    recorded_table_options,
    table_inputs,
    table_record,
)
from hsim_dist.jobs.running import Gathered, ResultPlan, run_result_job
from hsim_dist.jobs.stability.evidence import read_evidence, read_structure, read_tallies
from hsim_dist.jobs.stability.multiscale import fitted_support, sample_sizes
from hsim_dist.jobs.stability.options import AUTO, StabilityKeywords, StabilityOptions
from hsim_dist.jobs.stability.replicates import Reference, read_references
from hsim_dist.jobs.stability.rule import Evidence, stable_levels, suggest
from hsim_dist.jobs.stability.schedule import Schedule, estimate_of, schedule_of
from hsim_dist.jobs.stability.study import Study, Values, described, study_of
from hsim_dist.kernels.clades.support import SupportTally
from hsim_dist.kernels.matching.overlaps import Tally
from hsim_dist.options import takes
from hsim_dist.store.chunks import Record, Variable
from hsim_dist.store.location import Location, StoreLike
from hsim_dist.store.manifest import ResultManifest
from hsim_dist.store.workspace import Workspace, refuse_other_options
from hsim_dist.trees.levels import format_levels, tied_clades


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


_HOUR = 3600
_NO_CONTROL_IN_FORMAT_1 = (PRECOMPUTED, "hamming", "jaccard")


@takes(StabilityOptions)
def stability(
    data: Any,
    out: StoreLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[StabilityKeywords],
) -> xr.Dataset:
    """Find how many clusters of a table are real, and which, by clustering resampled copies.

    The result's attribute `structure_p` is a p-value against one cloud with no clusters, and
    `suggested_k` is the level to cut at, or 0 if none is proven.

    Parameters
    ----------
    data
        A table with a row for each leaf: a path, a DataFrame, an array or an AnnData object.
    out
        The result's store. With None, the result is returned in memory.
    """
    chosen = StabilityOptions.checked({**options, "dry_run": dry_run})
    table = read_table(data, chosen, [chosen.distance])
    planner = partial(_plan, table, study_of(table, chosen), chosen)
    return run_result_job("stability", planner, out, chosen)


def shared_record(table: Table, schedule: Schedule) -> Record:
    return {**table_record(table), "paired_leaves": schedule.pairs.paired_leaves()}


def _plan(
    table: Table,
    study: Study,
    chosen: StabilityOptions,
    location: Location,
    earlier: ResultManifest | None,
) -> ResultPlan:
    table = read_as_before(table, earlier)
    is_done = bool(
        earlier and earlier.complete and earlier.options["replicates"] == chosen.replicates
    )
    if earlier:
        study = _continued(study, chosen, location, earlier, is_done)
    inputs = table_inputs(table, location, earlier)
    schedule = schedule_of(study, table, chosen.replicates, earlier.layout if earlier else None)
    estimate, arrays = estimate_of(schedule, table), schedule.pairs.arrays
    if not is_done:
        _warn_of_hours(estimate.seconds, study, table)
        if earlier and earlier.format_version == 1 and study.null_sets:
            warn(
                f"{location} was begun by release 0.1. Its replicates are clustered again, and it "
                "gets the new rule and noise control, so suggested_k may change."
            )
    return ResultPlan(
        _recorded_options(study, chosen),
        inputs,
        schedule.layout,
        Work(schedule.stages(), estimate, shared=shared_record(table, schedule)),
        arrays,
        _coordinates(table, schedule),
        partial(gather, schedule),
        summaries=[array.name for array in arrays],
    )


def _continued(
    study: Study,
    chosen: StabilityOptions,
    location: Location,
    earlier: ResultManifest,
    is_done: bool,
) -> Study:
    """The study as it goes on in an earlier run's store, which must be of the same study."""
    stored, asked = earlier.options, _recorded_options(study, chosen)
    asked["replicates"] = min(chosen.replicates, stored["replicates"])  # more may be asked for
    if earlier.format_version == 1 and stored["distance"] in _NO_CONTROL_IN_FORMAT_1:
        # It recorded no null sets, however many were asked for.
        asked |= {"null_sets": 0, "null_replicates": None}
        study = replace(study, null_sets=0) if is_done else study
    refuse_other_options(location, stored, asked, StabilityOptions)
    if earlier.first_format > 1:
        return study
    recipe = study.candidates[0].as_in_format_1(earlier.layout["from_rows"])
    return replace(study, candidates=(recipe,), began_in_format_1=True)


def _warn_of_hours(seconds: float, study: Study, table: Table) -> None:
    if seconds < _HOUR:
        return
    advice = "With prototypes=1000 it clusters that many centres in place of the rows."
    if study.candidates[0].prototypes:
        advice = "Fewer prototypes, replicates or null_sets would shorten it."
    elif table.precomputed or not table.is_plain or table.rows <= 1000:
        advice = (
            "Fewer replicates or null_sets would shorten it; prototypes do not suit this table."
        )
    warn(f"This study will take about {seconds / _HOUR:,.1f} hours of CPU time. {advice}")


def _recorded_options(study: Study, chosen: StabilityOptions) -> dict[str, Any]:
    recipe = study.candidates[0]
    return {
        "method": AUTO if study.is_auto else recipe.identity,
        "distance": recipe.distance,
        "prototypes": recipe.prototypes,
        "resample": study.resample,
        "fraction": study.fraction if study.resample == "subsample" else None,
        "replicates": chosen.replicates,
        "levels": format_levels(study.levels),
        "smallest_cluster": study.smallest_cluster,
        "null_sets": study.null_sets,
        "null_replicates": study.null_replicates if study.null_sets else None,
        "multiscale": study.multiscale,
        "seed": study.seed,
        **recorded_table_options(chosen),
    }


def _coordinates(table: Table, schedule: Schedule) -> dict[str, Variable]:
    study = schedule.study
    leaves = np.array(table.leaves or list(map(str, range(table.rows))), object)
    values = {"k": study.levels, "cluster": np.arange(study.levels[-1]), "leaf": leaves}
    if not study.is_flat:
        values["clade"] = np.arange(table.rows - 1)
        values["column"] = np.array(["left", "right", "height", "size"])
    if schedule.pairs.has_matrix:
        values["leaf_a"] = values["leaf_b"] = leaves
    if study.null_sets:
        values["null_set"] = np.arange(study.null_sets)
        values["null_replicate"] = np.arange(study.null_replicates)
    if study.is_auto:
        values["candidate"] = np.array([recipe.method for recipe in study.candidates], object)
    coordinates: dict[str, Variable] = {name: ((name,), labels) for name, labels in values.items()}
    return {**coordinates, "leaf_number": (("leaf",), np.arange(table.rows))}
