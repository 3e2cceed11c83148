"""Support for clades by the multiscale bootstrap (Shimodaira 2004), as in pvclust."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hsim_dist.arrays import Floats
from hsim_dist.clustering.table import draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.stability.replicates import linker_of, read_references
from hsim_dist.jobs.stability.study import SCALE, Study
from hsim_dist.jobs.stability.tasks import read_choice
from hsim_dist.kernels.consensus.support import count_clades
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.store.chunks import Record
from hsim_dist.store.workspace import Workspace

_EDGE, _FEWEST_SCALES = 0.001, 3
# Starting a stream costs as much as clustering a small table, so this many replicates share one.
GROUP = 32


def sample_sizes(columns: int) -> list[int]:
    """Return the distinct values of 0.5, 0.6, ..., 1.4 times the columns, rounded down."""
    return sorted({columns * tenths // 10 for tenths in range(5, 15)})


def extra_sizes(study: Study) -> list[int]:
    """Return the sizes that the study's own replicates do not cover."""
    sizes = sample_sizes(study.columns) if study.multiscale else []
    return [size for size in sizes if size != study.columns or study.resample != "features"]


def scale_tasks(study: Study) -> Iterator[Task]:
    for size in extra_sizes(study):
        yield from _tasks_at(study, size)


def read_clade_counts(study: Study, workspace: Workspace) -> dict[int, Floats]:
    """Return how many replicates of each extra size have each clade."""
    return {
        size: np.sum(
            [workspace.result_of(task.name)["clades"] for task in _tasks_at(study, size)], 0
        )
        for size in extra_sizes(study)
    }


def fitted_support(frequency: Floats, scales: Floats) -> dict[str, Floats]:
    """Fit au, bp and si of each clade to its frequency (scale, clade) at each relative size."""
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


def _tasks_at(study: Study, size: int) -> Iterator[Task]:
    for batch in study.batches():
        name = study.of_choice(f"scale-{size}-{batch.start}-{batch.stop}")
        yield study.task(name, len(batch), _count_clades, size, batch)


def _count_clades(study: Study, size: int, batch: range, workspace: Workspace) -> Record:
    linker, chosen = linker_of(study, workspace), read_choice(study, workspace)
    table, recipe = linker.table, study.candidates[chosen]
    reference = splits_of(read_references(study, workspace)[chosen].tree)
    clades = np.zeros(table.rows - 1, np.int64)
    for group in range(batch.start - batch.start % GROUP, batch.stop, GROUP):
        some = range(max(group, batch.start), min(group + GROUP, batch.stop))
        whos = [f"Replicate {replicate} of {size} columns" for replicate in some]
        if size == table.columns:  # These must be the very trees of resample="features".
            draws = [draw(table, "features", 1, study.replicate_stream(None, r)) for r in some]
            linkages = [
                linker.link(recipe, *each).linkage for each in zip(draws, whos, strict=True)
            ]
        else:
            random = stream(study.seed, SCALE, size, group)
            wanted = slice(some.start - group, some.stop - group)
            columns = random.integers(table.columns, size=(GROUP, size))[wanted]
            seeds = random.integers(2**31, size=GROUP)[wanted].tolist()
            linkages = linker.link_columns(recipe, columns, seeds, whos)
        clades += count_clades(reference, np.array(linkages))
    return {"clades": clades}
