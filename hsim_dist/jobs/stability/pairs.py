"""How often replicates keep two leaves together: the consensus matrix, and PAC, the share of pairs
that are ambiguous (Șenbabaoğlu and others 2014).

Replicates leave their cuts in their receipts, so that no task adds up a matrix of all pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.cuts import MATRIX_LEAVES, matrix_array, write_matrix
from hsim_dist.jobs.stability.evidence import Choice
from hsim_dist.jobs.stability.replicates import ReplicateBatch
from hsim_dist.jobs.stability.study import PAIRS
from hsim_dist.kernels.matching.overlaps import Labels, consensus_among, count_ambiguous, cuts_at
from hsim_dist.limits import MAX_RESULT_IN_MEMORY
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.workspace import Workspace

EXACT_LEAVES = 3000
_SAMPLED_LEAVES, _SAMPLED_PAIRS = 20_000, 2_000_000
_PAIRS_A_TASK = 1_000_000
# A study of very many levels goes without the matrix, rather than being refused for its size.
_MOST_MATRIX_CELLS = MAX_RESULT_IN_MEMORY // 4


@dataclass(frozen=True)
class LeafPairs:
    """For PAC, each of some shuffled leaves is paired with the `reach` that follow it: up to
    `EXACT_LEAVES` that is every pair, and above it a sample in which every pair is as likely."""

    rows: int
    choice: Choice
    batches: Sequence[ReplicateBatch]

    @property
    def is_exact(self) -> bool:
        return self.rows <= EXACT_LEAVES

    @property
    def leaves(self) -> int:
        return min(self.rows, _SAMPLED_LEAVES)

    @property
    def reach(self) -> int:
        return self.rows - 1 if self.is_exact else _SAMPLED_PAIRS // self.leaves

    @property
    def block(self) -> int:
        return _PAIRS_A_TASK // self.reach

    @property
    def has_matrix(self) -> bool:
        cells = len(self.choice.study.levels) * self.rows**2
        return self.rows <= MATRIX_LEAVES and cells <= _MOST_MATRIX_CELLS

    @property
    def arrays(self) -> list[Array]:
        return [matrix_array(len(self.choice.study.levels), self.rows)] if self.has_matrix else []

    def paired_leaves(self) -> Integers:
        random = stream(self.choice.study.seed, PAIRS, 0)
        return random.choice(self.rows, self.leaves, replace=False)

    def tasks(self) -> Iterator[Task]:
        yield from self._pac_tasks()
        if self.has_matrix:
            count, step = len(self.choice.study.levels), max(_PAIRS_A_TASK // self.rows**2, 1)
            for first in range(0, count, step):
                places = range(first, min(first + step, count))
                name = f"matrix-{self.choice.replicates}-{places.start}-{places.stop}"
                yield Task(name, 0, partial(self._write_matrices, places))

    def pac(self, workspace: Workspace) -> Floats:
        """Pairs that no replicate drew together have no consensus, and are left out."""
        counts = [workspace.result_of(task.name) for task in self._pac_tasks()]
        ambiguous = np.sum([count["ambiguous"] for count in counts], axis=0)
        shares: Floats = ambiguous / (sum(count["pairs"] for count in counts) or np.nan)
        return shares

    def _pac_tasks(self) -> Iterator[Task]:
        for first in range(0, self.leaves, self.block):
            stop = min(first + self.block, self.leaves)
            name = self.choice.study.task_name(f"consensus-{self.choice.replicates}-{first}-{stop}")
            yield Task(name, stop - first, partial(self._count_ambiguous, first, stop))

    def _count_ambiguous(self, first: int, stop: int, workspace: Workspace) -> Record:
        study = self.choice.study
        labels, parents = self._cuts(slice(first, stop + self.reach), workspace)
        counts = [
            count_ambiguous(of_run.T.copy(), parents, study.levels[some], stop - first, self.reach)
            for some, of_run in zip(study.nested_levels, labels, strict=True)
        ]
        return {"ambiguous": np.concatenate([each for each, _ in counts]), "pairs": counts[0][1]}

    def _write_matrices(self, places: range, workspace: Workspace) -> Record:
        study, (array,) = self.choice.study, self.arrays
        labels, parents = self._cuts(np.argsort(workspace.shared["paired_leaves"]), workspace)
        for place in places:
            cuts = cuts_at(labels[place if study.is_flat else 0], parents, int(study.levels[place]))
            write_matrix(workspace, array, place, consensus_among(cuts))
        return {}

    def _cuts(self, leaves: slice | Integers, workspace: Workspace) -> tuple[Labels, Labels]:
        """Labels by run of nested levels, replicate and leaf; and each replicate's parents."""
        candidate, labels, parents = self.choice.candidate(workspace), [], []
        for batch in self.batches:
            found = batch.result(workspace, candidate)
            labels.append(found["labels"][:, :, leaves].copy())
            parents.append(found["parents"])
        return np.concatenate(labels).swapaxes(0, 1), np.concatenate(parents)
