"""Support for clades by the multiscale bootstrap (Shimodaira 2004), as in pvclust."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hsim_dist.arrays import Floats, Integers
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_table
from hsim_dist.jobs.stability.replicates import read_reference
from hsim_dist.jobs.stability.study import SCALE, Study
from hsim_dist.kernels.support import count_clades
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.clustering import cluster, cluster_at_once
from hsim_dist.trees.resampling import Sample, stream
from hsim_dist.trees.table import Table

_EDGE, _FEWEST_SCALES = 0.001, 3
# Starting a stream costs as much as clustering a small table, so this many replicates share one.
GROUP = 32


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


def column_draws(study: Study, columns: int, batch: ScaleBatch) -> Iterator[tuple[int, Integers]]:
    """A few replicates at a time: the first one's number, and the columns that each draws.

    At full size, these are the draws of resample="features".
    """
    start, stop = batch.replicates.start, batch.replicates.stop
    for group in range(start - start % GROUP, stop, GROUP):
        first, last = max(group, start), min(group + GROUP, stop)
        if batch.size == columns:
            streams = (study.replicate_stream(None, number) for number in range(first, last))
            yield first, np.array([random.integers(columns, size=columns) for random in streams])
        else:
            random = stream(study.seed, SCALE, batch.size, group)
            yield first, random.integers(columns, size=(last - group, batch.size))[first - group :]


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
    table, reference = shared_table(workspace), read_reference(workspace).splits
    clades = np.zeros(table.rows - 1, np.int64)
    for first, draws in column_draws(study, table.columns, batch):
        clades += count_clades(reference, np.array(_linkages(table, study, first, draws)))
    return {"clades": clades}


def _linkages(table: Table, study: Study, first: int, draws: Integers) -> list[Floats]:
    size, rows = draws.shape[1], np.arange(table.rows)
    # The batch rounds differently, and at full size the trees must be those that build makes.
    if size != table.columns and (linkages := cluster_at_once(table, draws, study.recipe)):
        return linkages
    return [
        cluster(
            table,
            Sample(rows, table.values.take(columns, axis=1)),
            study.recipe,
            f"Replicate {replicate} of {size} columns",
        )
        for replicate, columns in enumerate(draws, first)
    ]
