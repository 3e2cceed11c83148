"""The tasks that hold the chosen clusterer against noise: the null sets, and each split's test."""

from dataclasses import dataclass

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.shared_linker import shared_linker
from hsim_dist.jobs.stability.evidence import Choice
from hsim_dist.jobs.stability.noise import AxisNoise, ColumnNoise
from hsim_dist.jobs.stability.reference import read_references, reference_of
from hsim_dist.jobs.stability.replicates import Comparer
from hsim_dist.jobs.stability.structure import TABLE_ROWS, all_distances, split_p
from hsim_dist.jobs.stability.study import (
    NOISE,
    NOISE_REFERENCE,
    NOISE_ROWS,
    SPLIT,
    Study,
    replicate_name,
)
from hsim_dist.kernels.splits import splits_of
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.distances import PRECOMPUTED
from hsim_dist.trees.linker import Linker
from hsim_dist.trees.resampling import Draw, draw, stream
from hsim_dist.trees.table import Table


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
