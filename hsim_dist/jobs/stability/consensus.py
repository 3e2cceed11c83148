"""PAC, the share of leaf pairs that are ambiguous (Șenbabaoğlu and others 2014).

Replicates leave their cuts in their receipts, so that no task holds a matrix of all pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.stability.replicates import Batch
from hsim_dist.jobs.stability.study import PAIRS
from hsim_dist.kernels.consensus import count_ambiguous
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.resampling import stream

EXACT_LEAVES = 3000
_SAMPLED_LEAVES, _SAMPLED_PAIRS = 20_000, 2_000_000
_PAIRS_A_TASK = 1_000_000


@dataclass(frozen=True)
class Consensus:
    """Each of some shuffled leaves is paired with the `reach` that follow it: up to `EXACT_LEAVES`
    that is every pair, and above it a sample in which every pair is as likely."""

    rows: int
    levels: Integers
    batches: Sequence[Batch]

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

    def paired_leaves(self, seed: int) -> Integers:
        return stream(seed, PAIRS, 0).choice(self.rows, self.leaves, replace=False)

    def tasks(self) -> Iterator[Task]:
        for first in range(0, self.leaves, self.block):
            stop = min(first + self.block, self.leaves)
            name = f"consensus-{self.batches[-1].replicates.stop}-{first}-{stop}"
            yield Task(name, stop - first, partial(self._count, first, stop))

    def pac(self, workspace: Workspace) -> Floats:
        """Pairs that no replicate drew together have no consensus, and are left out."""
        counts = [workspace.result_of(task.name) for task in self.tasks()]
        ambiguous = np.sum([count["ambiguous"] for count in counts], axis=0)
        shares: Floats = ambiguous / (sum(count["pairs"] for count in counts) or np.nan)
        return shares

    def _count(self, first: int, stop: int, workspace: Workspace) -> Record:
        end, replicates = min(stop + self.reach, self.leaves), self.batches[-1].replicates.stop
        labels = np.empty((end - first, replicates), np.uint16)
        parents = np.empty((replicates, self.levels[-1]), np.uint16)
        for batch in self.batches:
            cuts = workspace.result_of(batch.name)
            some = slice(batch.replicates.start, batch.replicates.stop)
            labels[:, some], parents[some] = cuts["labels"][:, first:end].T, cuts["parents"]
        ambiguous, pairs = count_ambiguous(labels, parents, self.levels, stop - first, self.reach)
        return {"ambiguous": ambiguous, "pairs": pairs}
