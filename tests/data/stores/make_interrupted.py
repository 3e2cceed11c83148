"""How format-1-interrupted.zip was made, with release 0.1.0 (commit 840c2e4) on the path.

Each job runs in a process that dies just before it would write a certain receipt, so its store
holds finished tasks, chunks without a receipt, and a claim that nobody released.
"""

import multiprocessing
import os
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import linkage

import hsim_dist as hs
from hsim_dist.store.workspace import Workspace

TABLE = np.array([[row // 6 * 20 + row**2 % 7 + row / 50, row * 5 % 11 / 3] for row in range(12)])
CLASSES = dict(zip("abcdefghijkl", "xxxxyyyyzzzz", strict=True))
METRICS = "adjusted_rand,purity,cophenetic,bakers_gamma,robinson_foulds"
RUN = {"workers": 1, "progress": False}


def tree(number):
    points = np.random.default_rng(number).random((12, 2))
    return hs.Tree(linkage(points, "average"), "abcdefghijkl", f"tree{number}", {"seed": number})


def die_at(count, method="write_receipt"):
    original, calls = getattr(Workspace, method), iter(range(count))

    def dying(*arguments, **more):
        if next(calls, None) is None:
            os._exit(9)
        original(*arguments, **more)

    setattr(Workspace, method, dying)


def trees():
    hs.write_ensemble("trees", map(tree, range(3)))
    hs.compare("trees", "extension", metrics=METRICS, tile=2, **RUN)
    hs.write_ensemble("trees", map(tree, range(3, 5)), append=True)
    hs.write_ensemble("many_trees", map(tree, range(260)))


def append():
    hs.write_ensemble("append", map(tree, range(2)))
    die_at(0, "write_root")
    hs.write_ensemble("append", [tree(2)], append=True)


def first_import():
    die_at(0, "write_root")
    hs.write_ensemble("first_import", map(tree, range(2)))


def comparison():
    die_at(6)
    hs.compare("trees", "comparison", metrics=METRICS, tile=2, **RUN)


def extension():
    die_at(4)
    hs.compare("trees", "extension", metrics=METRICS, tile=2, **RUN)


def score():
    die_at(1)
    hs.score("many_trees", CLASSES, "score", levels="2-3", **RUN)


def built():
    die_at(2)
    hs.build(TABLE, "built", methods="ward,average", resample="bootstrap", replicates=3, **RUN)


def stability():
    die_at(5)
    hs.stability(
        TABLE, "stability", levels="2-3", replicates=6, null_sets=2, null_replicates=2, **RUN
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    os.chdir(folder)
    socket.gethostname = lambda: "elsewhere"
    for job in (trees, append, first_import, comparison, extension, score, built, stability):
        process = multiprocessing.get_context("fork").Process(target=job)
        process.start()
        process.join()
    shutil.make_archive(str(folder), "zip", folder)
