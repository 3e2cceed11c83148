"""Support for clades by the multiscale bootstrap (Shimodaira 2004), as in pvclust."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.stability.replicates import read_reference
from hsim_dist.jobs.stability.study import SCALE, Study
from hsim_dist.jobs.tables import shared_table
from hsim_dist.kernels.compiling import Floats, Integers
from hsim_dist.kernels.support import count_clades
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.clustering import cluster
from hsim_dist.trees.resampling import Sample, stream

_EDGE, _FEWEST_SCALES = 0.001, 3
# Starting a stream costs as much as clustering a small table, so this many replicates share one.
_STREAM_REPLICATES = 32


@dataclass(frozen=True)
class ScaleBatch:
    """The replicates of one task, which each draw `size` columns."""

    size: int
    replicates: range

    @property
    def name(self) -> str:
        return f"scale-{self.size}-{self.replicates.start}-{self.replicates.stop}"

    def task(self, study: Study) -> Task:
        return Task(self.name, len(self.replicates), partial(_count_batch, study, self))


def sample_sizes(columns: int) -> list[int]:
    """0.5, 0.6, ..., 1.4 times the columns, rounded down; each size once."""
    return sorted({columns * tenths // 10 for tenths in range(5, 15)})


def column_draws(study: Study, columns: int, batch: ScaleBatch) -> Iterator[Integers]:
    """At full size, these are the draws of resample="features"."""
    first, stop = batch.replicates.start, batch.replicates.stop
    if batch.size == columns:
        for replicate in batch.replicates:
            yield study.replicate_stream(None, replicate).integers(columns, size=columns)
        return
    for start in range(first - first % _STREAM_REPLICATES, stop, _STREAM_REPLICATES):
        random = stream(study.seed, SCALE, batch.size, start)
        draws = random.integers(columns, size=(_STREAM_REPLICATES, batch.size))
        yield from draws[max(first - start, 0) : stop - start]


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


def _count_batch(study: Study, batch: ScaleBatch, workspace: Workspace) -> Record:
    table, linkages = shared_table(workspace), []
    rows, draws = np.arange(table.rows), column_draws(study, table.columns, batch)
    for replicate, columns in zip(batch.replicates, draws, strict=True):
        sample = Sample(rows, table.values.take(columns, axis=1))
        who = f"Replicate {replicate} of {batch.size} columns"
        linkages.append(cluster(table, sample, study.recipe, who))
    return {"clades": count_clades(read_reference(workspace).splits, np.array(linkages))}
