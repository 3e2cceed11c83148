"""The tasks that test for structure and pick a candidate, and the evidence in their receipts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.shared_linker import shared_linker
from hsim_dist.jobs.stability.reference import read_references
from hsim_dist.jobs.stability.replicates import ReplicateBatch
from hsim_dist.jobs.stability.rule import Evidence, best_candidate, evidence_of
from hsim_dist.jobs.stability.structure import Structure, structure_of
from hsim_dist.jobs.stability.study import STRUCTURE, Study
from hsim_dist.kernels.overlaps import Tally, blank_tally
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.resampling import stream

_STRUCTURE_TASK = "structure"


@dataclass(frozen=True)
class Choice:
    """Which candidate the study is about. Under `auto` a task decides, once all are resampled."""

    study: Study
    replicates: int

    def task_name(self, name: str) -> str:
        """For a task that depends on the choice, which more replicates may change."""
        return f"{name}-of-{self.replicates}" if self.study.is_auto else name

    def task(self, batches: Sequence[ReplicateBatch]) -> Task:
        return Task(self.task_name("choice"), 1, partial(_choose, self.study, batches))

    def candidate(self, workspace: Workspace) -> int:
        if not self.study.is_auto:
            return 0
        return int(workspace.result_of(self.task_name("choice"))["candidate"])


def structure_task(study: Study) -> Task:
    return Task(_STRUCTURE_TASK, 0, partial(_test_structure, study))


def read_structure(workspace: Workspace) -> Structure:
    """Its `separation` is by candidate and level."""
    return Structure(**workspace.result_of(_STRUCTURE_TASK))


def read_tallies(
    study: Study, leaves: int, batches: Sequence[ReplicateBatch], workspace: Workspace
) -> list[Tally]:
    """One for each candidate."""
    tallies = [blank_tally(study.levels, leaves) for _ in study.candidates]
    for batch in batches:
        for tally, found in zip(
            tallies, workspace.result_of(batch.name)["candidates"], strict=True
        ):
            for name, total in tally._asdict().items():
                total += found["tally"][name]
    return tallies


def read_evidence(study: Study, tallies: Sequence[Tally], workspace: Workspace) -> list[Evidence]:
    """One for each candidate."""
    levels, separations = study.levels, read_structure(workspace).separation
    return [
        evidence_of(
            reference.sizes(levels),
            tally.mean_jaccard(),
            separation,
            reference.tied(levels),
            study.smallest_cluster,
        )
        for reference, tally, separation in zip(
            read_references(study, workspace), tallies, separations, strict=True
        )
    ]


def _test_structure(study: Study, workspace: Workspace) -> Record:
    table = shared_linker(workspace, study.distance).table
    cuts = np.vstack([reference.membership for reference in read_references(study, workspace)])
    random = stream(study.seed, STRUCTURE, 0)
    p, of_cuts = structure_of(table, study.distance, cuts, study.smallest_cluster, random)
    separation: Floats = of_cuts.reshape(len(study.candidates), -1)
    return Structure(p, separation)._asdict()


def _choose(study: Study, batches: Sequence[ReplicateBatch], workspace: Workspace) -> Record:
    tallies = read_tallies(study, workspace.shared["rows"], batches, workspace)
    return {"candidate": best_candidate(read_evidence(study, tallies, workspace))}
