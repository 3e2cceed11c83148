"""Support for clades by the multiscale bootstrap (Shimodaira 2004), as in pvclust."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hsim_dist.arrays import Floats
from hsim_dist.clustering.table import draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_linker
from hsim_dist.jobs.stability.evidence import Choice
from hsim_dist.jobs.stability.replicates import read_references
from hsim_dist.jobs.stability.study import SCALE
from hsim_dist.kernels.clades.support import count_clades
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.store.chunks import Record
from hsim_dist.store.workspace import Workspace

_EDGE, _FEWEST_SCALES = 0.001, 3
# Starting a stream costs as much as clustering a small table, so this many replicates share one.
GROUP = 32


@dataclass(frozen=True)
class ScaleBatch:
    """The replicates of one task, which each draw `size` columns."""

    choice: Choice
    size: int
    replicates: range

    @property
    def name(self) -> str:
        name = f"scale-{self.size}-{self.replicates.start}-{self.replicates.stop}"
        return self.choice.task_name(name)

    @property
    def task(self) -> Task:
        return Task(self.name, len(self.replicates), partial(_count_batch, self))


def sample_sizes(columns: int) -> list[int]:
    """0.5, 0.6, ..., 1.4 times the columns, rounded down; each size once."""
    return sorted({columns * tenths // 10 for tenths in range(5, 15)})


def fitted_support(frequency: Floats, scales: Floats) -> dict[str, Floats]:
    """au, bp and si of each clade, from its frequency (scale, clade) at each relative size."""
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


def _count_batch(batch: ScaleBatch, workspace: Workspace) -> Record:
    study, candidate = batch.choice.study, batch.choice.candidate(workspace)
    linker, recipe = shared_linker(workspace, study.distance), study.candidates[candidate]
    reference = splits_of(read_references(study, workspace)[candidate].tree.linkage)
    table = linker.table
    clades = np.zeros(table.rows - 1, np.int64)
    for some, random in _groups(batch):
        whos = [f"Replicate {replicate} of {batch.size} columns" for replicate in some]
        if batch.size == table.columns:  # these must be the very trees of resample="features"
            draws = [draw(table, "features", 1, study.replicate_stream(None, r)) for r in some]
            linkages = [
                linker.link(recipe, *each).linkage for each in zip(draws, whos, strict=True)
            ]
        else:
            wanted = slice(some.start % GROUP, some.start % GROUP + len(some))
            columns = random.integers(table.columns, size=(GROUP, batch.size))[wanted]
            seeds = random.integers(2**31, size=GROUP)[wanted].tolist()
            linkages = linker.link_columns(recipe, columns, seeds, whos)
        clades += count_clades(reference, np.array(linkages))
    return {"clades": clades}


def _groups(batch: ScaleBatch) -> Iterator[tuple[range, np.random.Generator]]:
    """A few of the batch's replicates at a time, with the stream that they share."""
    start, stop = batch.replicates.start, batch.replicates.stop
    for group in range(start - start % GROUP, stop, GROUP):
        random = stream(batch.choice.study.seed, SCALE, batch.size, group)
        yield range(max(group, start), min(group + GROUP, stop)), random
