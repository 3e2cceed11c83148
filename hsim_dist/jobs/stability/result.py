"""The variables and findings of a study, from the receipts of its tasks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri

from hsim_dist.arrays import Floats
from hsim_dist.clustering.linking import tie_notice
from hsim_dist.clustering.table import Table
from hsim_dist.engine.tasks import Task
from hsim_dist.errors import warn
from hsim_dist.jobs.running import Gathered
from hsim_dist.jobs.stability.replicates import Reference, read_batch, read_references, read_tallies
from hsim_dist.jobs.stability.rule import Evidence, stable_levels, suggest
from hsim_dist.jobs.stability.study import Study
from hsim_dist.jobs.stability.tasks import (
    consensus_tasks,
    leaf_pairs,
    null_tasks,
    read_choice,
    read_evidence,
    read_structure,
    read_support,
    scale_tasks,
    split_tasks,
)
from hsim_dist.kernels.stability.overlaps import Tally
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.chunks import Variable
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.levels import tied_clades

_Values = dict[str, NDArray[Any]]

_LEVEL, _CLUSTER, _LEAF, _CLADE = ("k",), ("k", "cluster"), ("k", "leaf"), ("clade",)
_CANDIDATE = ("candidate", "k")
_RAND = METRICS["adjusted_rand"]
_EDGE, _FEWEST_SCALES = 0.001, 3


def _named(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name}


def _share(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name, "valid_range": [0, 1]}


_SCORE = _named("score of the cut")
_MEAN_JACCARD = _share("mean Jaccard stability of the main clusters")
_SEPARATION = {"long_name": "1 less the cut's leak over that of noise", "valid_max": 1}
_VARIABLES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "replicate": (("replicate",), {}),
    "adjusted_rand": (("k", "replicate"), _RAND.attributes("{} of a replicate")),
    "membership": (_LEAF, _named("cluster in the reference")),
    "leaf_stability": (_LEAF, _share("share of the replicates that keep the leaf in its cluster")),
    "cluster_size": (_CLUSTER, _named("leaves in the cluster")),
    "cluster_jaccard": (_CLUSTER, _share("Jaccard stability of the cluster")),
    "cluster_replicates": (_CLUSTER, _named("replicates that drew any of the cluster's leaves")),
    "dissolved": (_CLUSTER, _named("replicates that dissolve the cluster")),
    "recovered": (_CLUSTER, _named("replicates that recover the cluster")),
    "pac": (_LEVEL, _share("share of the leaf pairs that are ambiguous")),
    "tied": (_LEVEL, _named("whether tied heights make the cut arbitrary")),
    "largest_cluster": (_LEVEL, _share("share of the leaves in the largest cluster")),
    "linkage": (("clade", "column"), _named("the reference tree in SciPy's form")),
    "clade_tied": (_CLADE, _named("whether the clade is as high as its parent")),
    "clade_transfer": (_CLADE, _share("transfer support")),
    "clade_frequency": (_CLADE, _share("share of the draws of columns that have the clade")),
    "au": (_CLADE, _share("approximately unbiased support")),
    "bp": (_CLADE, _share("bootstrap probability")),
    "si": (_CLADE, _share("selective-inference support")),
    "null_adjusted_rand": (
        ("k", "null_set", "null_replicate"),
        _RAND.attributes("{} of a replicate of noise"),
    ),
    "adjusted_rand_needed": (_LEVEL, _RAND.attributes("{} that a stable level exceeds")),
    "stable": (_LEVEL, _named("whether the clusters come back firmly, and better than in noise")),
    "main_clusters": (_LEVEL, _named("clusters that are too large to be outliers")),
    "mean_jaccard": (_LEVEL, _MEAN_JACCARD),
    "weakest_jaccard": (_LEVEL, _share("lowest Jaccard stability of a main cluster")),
    "separation": (_LEVEL, _SEPARATION),
    "cut_score": (_LEVEL, _SCORE),
    "split_p": (_LEVEL, _share("p-value of the split that makes the level")),
    "candidate_k": (("candidate",), _named("best level of the method")),
    "candidate_score": (_CANDIDATE, _SCORE),
    "candidate_jaccard": (_CANDIDATE, _MEAN_JACCARD),
    "candidate_separation": (_CANDIDATE, _SEPARATION),
}


def coordinates_of(study: Study, table: Table) -> dict[str, Variable]:
    leaves = np.array(table.leaves or list(map(str, range(table.rows))), object)
    values = {"k": study.levels, "cluster": np.arange(study.levels[-1]), "leaf": leaves}
    if not study.is_flat:
        values["clade"] = np.arange(table.rows - 1)
        values["column"] = np.array(["left", "right", "height", "size"])
    if leaf_pairs(study).matrix:
        values["leaf_a"] = values["leaf_b"] = leaves
    if study.null_sets:
        values["null_set"] = np.arange(study.null_sets)
        values["null_replicate"] = np.arange(study.null_replicates)
    if study.is_auto:
        values["candidate"] = np.array([recipe.method for recipe in study.candidates], object)
    coordinates: dict[str, Variable] = {name: ((name,), labels) for name, labels in values.items()}
    if sweep := study.candidates[0].sweep:
        settings = np.array(study.settings)
        if not all(isinstance(value, int | float) for value in sweep.values):
            settings = np.array(list(map(str, study.settings)), object)
        coordinates["setting"] = _LEVEL, settings, _named(sweep.parameter)
    return {**coordinates, "leaf_number": (("leaf",), np.arange(table.rows))}


def gather(study: Study, workspace: Workspace) -> Gathered:
    chosen, tallies = read_choice(study, workspace), read_tallies(study, workspace)
    recipe, reference = study.candidates[chosen], read_references(study, workspace)[chosen]
    batches = (read_batch(study, batch, workspace)[chosen] for batch in study.batches())
    scores = np.concatenate([found["adjusted_rand"] for found in batches]).T.copy()
    values: _Values = {
        # This is not among the plan's coordinates, since a growing study holds its old scores.
        "replicate": np.arange(study.replicates),
        "adjusted_rand": scores,
        "pac": _joined(consensus_tasks(study), "pac", workspace),
        **_clusters(study, reference, tallies[chosen]),
    }
    if reference.linkage is not None:
        values |= _clades(study, reference.linkage, workspace)
    findings: dict[str, Any] = {
        "suggested_method": recipe.method,
        "arbitrary_tree": reference.is_arbitrary,
        "pac_exact": leaf_pairs(study).is_exact,
    }
    if reference.is_arbitrary:
        warn(tie_notice([recipe.name]))
    if study.null_sets:
        candidates = read_evidence(study, tallies, workspace)
        evidence, structure_p = candidates[chosen], read_structure(study, workspace).p
        values |= _control(study, reference, evidence, scores, workspace)
        if study.is_auto:
            values |= _candidates(study, candidates)
        findings = {
            **suggest(study.levels, evidence, structure_p, values.get("split_p"))._asdict(),
            "structure_p": structure_p,
            **findings,
            "noise": study.noise,
            "smallest_cluster": study.smallest_cluster,
            "mostly_repeats": study.mostly_repeats,
        }
    variables: dict[str, Variable] = {
        name: (_VARIABLES[name][0], each, _VARIABLES[name][1]) for name, each in values.items()
    }
    return variables, findings


def _joined(tasks: Iterable[Task], name: str, workspace: Workspace) -> Floats:
    return np.concatenate([workspace.result_of(task.name)[name] for task in tasks])


def _clusters(study: Study, reference: Reference, tally: Tally) -> _Values:
    sizes = reference.sizes(study.levels)
    exists = ~np.isnan(sizes)
    return {
        "cluster_size": sizes,
        "cluster_jaccard": tally.mean_jaccard(),
        "cluster_replicates": np.where(exists, tally.counted, np.nan),
        "dissolved": np.where(exists, tally.dissolved, np.nan),
        "recovered": np.where(exists, tally.recovered, np.nan),
        "membership": reference.membership.astype(np.int32),
        "leaf_stability": tally.leaf_stability(),
        "tied": reference.tied(study.levels),
        "largest_cluster": np.nanmax(sizes, axis=1) / study.rows,
    }


def _clades(study: Study, linkage: Floats, workspace: Workspace) -> _Values:
    support = read_support(study, workspace)
    counts: dict[int, Any] = {
        size: sum(workspace.result_of(task.name)["clades"] for task in scale_tasks(study, [size]))
        for size in study.extra_sizes
    }
    by_clade = {"clade_tied": tied_clades(linkage), "clade_transfer": support.clade_transfer()}
    if study.resample == "features":
        counts[study.columns] = np.where(support.tested > 0, support.exactly, np.nan)
    if counts:
        by_clade["clade_frequency"] = counts[study.columns] / study.replicates
    if sizes := study.sample_sizes:
        frequency = np.array([counts[size] for size in sizes]) / study.replicates
        by_clade |= fitted_support(frequency, np.array(sizes) / study.columns)
    return {"linkage": linkage, **by_clade}


def fitted_support(frequency: Floats, scales: Floats) -> dict[str, Floats]:
    """Fit au, bp and si of each clade to its frequency (scale, clade) at each relative size.

    This is the multiscale bootstrap of Shimodaira (2004), as pvclust does it.
    """
    usable = (frequency > _EDGE) & (frequency < 1 - _EDGE)
    fits = usable.sum(axis=0) >= _FEWEST_SCALES
    share = np.where(usable, frequency, 0.5)[:, fits]
    z, r = -ndtri(share), scales[:, None]
    # The weight is B φ(z)² / (bp (1 - bp)); its constant factors cancel.
    weight = usable[:, fits] * np.exp(-(z**2)) / (share * (1 - share))
    vv, vc, cc = ((weight * term).sum(axis=0) for term in (r, 1, 1 / r))
    vz, cz = (weight * z * np.sqrt(r)).sum(axis=0), (weight * z / np.sqrt(r)).sum(axis=0)
    v, c = (cc * vz - vc * cz) / (vv * cc - vc**2), (vv * cz - vc * vz) / (vv * cc - vc**2)
    selective = -np.expm1(np.minimum(log_ndtr(v - c) - log_ndtr(-c), 0))
    support = {}
    for name, values in {"au": ndtr(c - v), "bp": ndtr(-v - c), "si": np.abs(selective)}.items():
        support[name] = (frequency.mean(axis=0) >= 0.5).astype(float)
        support[name][fits] = values
    return support


def _control(
    study: Study, reference: Reference, evidence: Evidence, scores: Floats, workspace: Workspace
) -> _Values:
    null = _joined(null_tasks(study), "adjusted_rand", workspace).T.copy()
    null = null.reshape(len(study.levels), study.null_sets, study.null_replicates)
    stable, needed = stable_levels(evidence, reference.tied(study.levels), scores, null)
    by_level = {**evidence._asdict(), "stable": stable, "adjusted_rand_needed": needed}
    if not study.is_flat:
        by_level["split_p"] = _joined(split_tasks(study), "split_p", workspace)
    return {"null_adjusted_rand": null, **by_level}


def _candidates(study: Study, candidates: list[Evidence]) -> _Values:
    best = [evidence.best_index for evidence in candidates]
    return {
        "candidate_k": np.array([0 if index is None else study.levels[index] for index in best]),
        "candidate_score": np.array([evidence.cut_score for evidence in candidates]),
        "candidate_jaccard": np.array([evidence.mean_jaccard for evidence in candidates]),
        "candidate_separation": np.array([evidence.separation for evidence in candidates]),
    }
