"""Compiling every kernel, by running small jobs that between them call each one.

A kernel's signature follows from the arrays that its callers make, so it is declared nowhere else.
A test names any kernel that these jobs miss.
"""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hsim_dist as hs
from hsim_dist.arrays import Floats
from hsim_dist.clustering.distances import DISTANCES
from hsim_dist.clustering.linking import link_rows
from hsim_dist.clustering.recipes import METHODS
from hsim_dist.errors import HsimError, log
from hsim_dist.kernels.compiling import KERNELS
from hsim_dist.metrics.definitions import CLASS_METRICS, LEVEL_METRICS, TREE_METRICS

_QUIET: dict[str, Any] = {"progress": False}


def compile_kernels() -> None:
    data = np.random.default_rng(0).random((40, 12))
    steps: dict[str, Callable[[Floats, Path], None]] = {
        "clustering": _cluster,
        "studies": _study,
        "comparisons": _compare,
        "tree files": _read_files,
    }
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for subject, step in steps.items():
            log(f"Compiling the kernels for {subject}.")
            step(data, Path(folder))
    folders = {kernel.stats.cache_path for kernel in KERNELS if kernel.signatures}
    if None in folders:
        raise HsimError("The kernels cannot be cached. Set NUMBA_CACHE_DIR to a writable folder.")
    log(f"The kernels are compiled, and cached in {os.path.commonpath(folders)}.")


def _cluster(data: Floats, folder: Path) -> None:
    def build(table: Floats, **options: Any) -> None:
        hs.build(table, folder / "built", overwrite=True, **options, **_QUIET)

    with_gap = data.copy()
    with_gap[0, 0] = np.nan
    build(data, methods=list(METHODS))
    build(data, methods=["average", "single", "paris"], distances=list(DISTANCES))
    build(data, methods="average", distances=list(DISTANCES), resample="features", replicates=1)
    build(
        with_gap,
        methods="average",
        distances=["euclidean", "cosine", "spearman"],
        missing="pairwise",
    )
    build(data[:, 0][:36], methods="average", precomputed=True, resample="subsample", replicates=1)
    for method in ("ward", "single"):  # as for a table that is too large for a matrix
        link_rows(data, method, "euclidean")


def _study(data: Floats, folder: Path) -> None:
    multiscale = {"method": "average", "distance": "correlation", "multiscale": True}
    for options in ({"method": "auto"}, {"prototypes": 20}, multiscale):
        hs.stability(data[:30], replicates=4, levels="2-3", **options, **_QUIET)


def _compare(data: Floats, folder: Path) -> None:
    trees = list(hs.build(data, folder / "whole", resample="features", replicates=40, **_QUIET))
    drifting = hs.build(data, folder / "drifting", resample="subsample", replicates=3, **_QUIET)
    metrics, labels = [*LEVEL_METRICS, *TREE_METRICS], np.arange(len(data)) % 3
    for some in (trees, trees[:2], drifting):
        for levels, dtype in (("all", "float32"), ("2-3", "float64")):
            hs.compare(some, metrics=metrics, levels=levels, dtype=dtype, **_QUIET)
            hs.compare(some, levels=levels, dtype=dtype, **_QUIET)
        hs.compare(some, metrics=list(LEVEL_METRICS), height=0.5, **_QUIET)
        hs.score(some, labels, metrics=[*LEVEL_METRICS, *CLASS_METRICS], **_QUIET)
        hs.consensus(some, **_QUIET)
        hs.monitor(some, **_QUIET)
    hs.consensus(trees, reference=drifting[0], **_QUIET)


def _read_files(data: Floats, folder: Path) -> None:
    (folder / "trees.nwk").write_text("[&U] ((a:1,b:1):1,(c:1,d:1):1,e:1);\n(a:1,b:1,c:2,d:1,e:1);")
    trees = hs.write_ensemble(folder / "read", hs.read_trees(folder / "trees.nwk"))
    hs.compare(trees, metrics=list(TREE_METRICS), **_QUIET)
    hs.consensus(trees, **_QUIET)
