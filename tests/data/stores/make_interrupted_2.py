"""How format-2-interrupted.zip was made, with release 0.2.0 (commit 4f1ec2e) on the path.

Each job runs in a process that dies just before a certain write, so its store holds finished
tasks and chunks without a receipt.
"""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import pandas as pd

import hsim_dist as hs
from tests.data.stores.make_interrupted import CLASSES, METRICS, RUN, TABLE, die_at, tree

BUILD = {"methods": "ward,average", "resample": "bootstrap"}
STUDY = {"levels": "2-3", "null_sets": 2, "null_replicates": 2}
SUMMARY = {"metrics": METRICS, "tile": 2, "summary_only": True}


def finished():
    hs.write_ensemble("trees", map(tree, range(3)))
    hs.compare("trees", "extension", metrics=METRICS, tile=2, **RUN)
    hs.consensus("trees", "consensus_extension", levels="2-3", **RUN)
    hs.write_ensemble("trees", map(tree, range(3, 5)), append=True)
    hs.write_ensemble("many_trees", map(tree, range(260)))
    hs.consensus("trees", "finished_consensus", levels="2-3", reference=tree(9), **RUN)
    hs.stability(TABLE, "finished_stability", replicates=6, **STUDY, **RUN)
    hs.stability(TABLE, "stability_extension", replicates=6, **STUDY, **RUN)
    hs.build(TABLE, "build_extension", replicates=2, **BUILD, **RUN)
    hs.write_ensemble("build_append", map(tree, range(2)))


def append():
    hs.write_ensemble("append", map(tree, range(2)))
    die_at(0, "commit")
    hs.write_ensemble("append", [tree(2)], append=True)


def first_import():
    die_at(0, "commit")
    hs.write_ensemble("first_import", map(tree, range(2)))


def killed(receipts, job, *arguments, **options):
    def run():
        die_at(receipts)
        job(*arguments, **options, **RUN)

    return run


def jobs():
    named = pd.DataFrame(TABLE, index=list(CLASSES))
    return [
        finished,
        append,
        first_import,
        killed(6, hs.compare, "trees", "comparison", metrics=METRICS, tile=2),
        killed(4, hs.compare, "trees", "extension", metrics=METRICS, tile=2),
        killed(5, hs.compare, "trees", "summary", **SUMMARY),
        killed(1, hs.score, "many_trees", CLASSES, "score", levels="2-3"),
        killed(2, hs.consensus, "trees", "consensus", levels="2-3"),
        killed(1, hs.consensus, "trees", "consensus_extension", levels="2-3"),
        killed(1, hs.build, TABLE, "built", replicates=3, **BUILD),
        killed(1, hs.build, TABLE, "build_extension", replicates=4, **BUILD),
        killed(1, hs.build, named, "build_append", replicates=3, append=True, **BUILD),
        killed(3, hs.stability, TABLE, "stability", replicates=6, **STUDY),
        killed(1, hs.stability, TABLE, "stability_extension", replicates=9, **STUDY),
    ]


if __name__ == "__main__":
    assert hs.__version__ == "0.2.0"
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    os.chdir(folder)
    for job in jobs():
        process = multiprocessing.get_context("fork").Process(target=job)
        process.start()
        process.join()
    for claims in folder.glob("*/_hsim/claims"):  # they name the machine and the folder
        shutil.rmtree(claims)
    shutil.make_archive(str(folder), "zip", folder)
