"""The tasks that pick a candidate clusterer and hold it against noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.distances import PRECOMPUTED
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.table import Draw, Table, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_linker
from hsim_dist.jobs.stability.replicates import (
    Comparer,
    ReplicateBatch,
    read_references,
    reference_of,
)
from hsim_dist.jobs.stability.rule import Evidence, best_candidate, evidence_of
from hsim_dist.jobs.stability.structure import (
    TABLE_ROWS,
    AxisNoise,
    ColumnNoise,
    Structure,
    all_distances,
    split_p,
    structure_of,
)
from hsim_dist.jobs.stability.study import (
    NOISE,
    NOISE_REFERENCE,
    NOISE_ROWS,
    SPLIT,
    STRUCTURE,
    Study,
    replicate_name,
)
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.kernels.matching.overlaps import Tally, blank_tally
from hsim_dist.store.chunks import Record
from hsim_dist.store.workspace import Workspace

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


@dataclass(frozen=True)
class NullBatch:
    """Replicates of one null set. The task also draws that table, and clusters the whole of it."""

    choice: Choice
    null_set: int
    replicates: range

    @property
    def name(self) -> str:
        name = f"noise-{self.null_set}-{self.replicates.start}-{self.replicates.stop}"
        return self.choice.task_name(name)

    @property
    def task(self) -> Task:
        return Task(self.name, 1 + len(self.replicates), self._run)

    def _run(self, workspace: Workspace) -> Record:
        study, null_set = self.choice.study, self.null_set
        recipe = study.candidates[self.choice.candidate(workspace)]
        linker = Linker(_null_table(study, null_set, workspace))
        whole = draw(linker.table, None, 1, stream(study.seed, NOISE_REFERENCE, null_set))
        reference = reference_of(linker, recipe, whole, study.levels, f"Null set {null_set}", False)
        comparer, scores = Comparer(study, linker, recipe, reference), []
        for replicate in self.replicates:
            random = study.replicate_stream(null_set, replicate)
            drawn = draw(linker.table, study.resample, study.fraction, random)
            scores.append(comparer.add(drawn, replicate_name(null_set, replicate)).adjusted_rand)
        return {"adjusted_rand": np.array(scores)}


@dataclass(frozen=True)
class SplitBatch:
    """The tests of the splits that make some levels."""

    choice: Choice
    levels: Integers

    @property
    def name(self) -> str:
        return self.choice.task_name(f"splits-{self.levels[0]}-{self.levels[-1]}")

    @property
    def task(self) -> Task:
        return Task(self.name, 0, self._run)

    def _run(self, workspace: Workspace) -> Record:
        study = self.choice.study
        table = shared_linker(workspace, study.distance).table
        reference = read_references(study, workspace)[self.choice.candidate(workspace)]
        order, low, middle, high = splits_of(reference.tree.linkage)
        found: Floats = np.full(len(self.levels), np.nan)  # no split makes level 1
        for place, k in enumerate(self.levels.tolist()):
            if k > 1:
                leaves = order[low[k - 2] : high[k - 2]].astype(np.int64)
                first, second = np.split(leaves, [middle[k - 2] - low[k - 2]])
                random = stream(study.seed, SPLIT, k)
                found[place] = split_p(
                    table, study.distance, (first, second), study.smallest_cluster, random
                )
        return {"split_p": found}


def _null_table(study: Study, null_set: int, workspace: Workspace) -> Table:
    linker, shared = shared_linker(workspace, study.distance), workspace.shared
    if "noise" not in shared:  # kept for the worker's other tasks
        shared["noise"] = _noise_like(linker, study)
    noise: Table = shared["noise"].draw(stream(study.seed, NOISE, null_set))
    return (
        Table(all_distances(noise, "euclidean"), noise.rows) if linker.table.precomputed else noise
    )


def _noise_like(linker: Linker, study: Study) -> AxisNoise | ColumnNoise:
    table, rows = linker.table, study.null_rows(linker.table.rows)
    shuffled = stream(study.seed, NOISE_ROWS, 0).permutation(table.rows)
    if study.noise == "columns":
        values = table.values[np.sort(shuffled[:rows])]
        return ColumnNoise(Table(values, rows, kinds=table.kinds), study.distance)
    some = Draw(np.sort(shuffled[: min(rows, TABLE_ROWS)]), None, 0)
    distance = PRECOMPUTED if table.precomputed else study.distance
    return AxisNoise(linker.distances(distance, some, "The table"), rows)
