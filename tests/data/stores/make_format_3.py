"""How format-3.zip was made, with release 0.3.0 on the path. Run it from the project's folder:

    python -m tests.data.stores.make_format_3 tests/data/stores/format-3

It holds one small store of each kind, and is never made again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import hsim_dist as hs
from tests.data.stores.make_interrupted import CLASSES, TABLE, tree

NEWICK = (
    "((a:1,b:5):1,(c:2,d:3):1,e:0.25);\n"
    "(((a:1,b:4):1,c:2):0.5,d:3,e:0.5);\n"
    "((a:2,b:5):2,(c:2,d:2):1,e:0.75);\n"
)
PARTITIONS = pd.DataFrame(
    {"coarse": list("xxxxxxyyyyyy"), "fine": list(CLASSES.values())}, index=list(CLASSES)
)
BUILD = {"methods": "ward", "resample": "bootstrap"}
STUDY = {"levels": "2-3", "null_sets": 2, "null_replicates": 2}
METRICS = "adjusted_rand,weighted_robinson_foulds,branch_score,clustering_information"
# For each result: the ensemble that it was made from, and the job.
RESULTS = {
    "comparison": ("lengths", lambda *stores: hs.compare(*stores, metrics=METRICS, tile=2)),
    "consensus": ("lengths", lambda *stores: hs.consensus(*stores, unrooted=True)),
    "at_height": ("partitions", hs.compare),
    "score": ("nights", lambda trees, *out: hs.score(trees, CLASSES, *out, where={"seed": 1})),
    "monitor": ("nights", hs.monitor),
}


def make(folder):
    folder.mkdir()
    (file := folder / "run.nwk").write_text(NEWICK)
    hs.write_ensemble(folder / "lengths", hs.read_trees(file))
    file.unlink()
    hs.write_ensemble(folder / "partitions", hs.read_trees(PARTITIONS, partitions="*"))
    for night in range(10):
        hs.write_ensemble(folder / "nights", [tree(night)], append=True)
    hs.build(TABLE, folder / "built", replicates=2, **BUILD)
    hs.stability(TABLE, folder / "stability", replicates=4, **STUDY)
    for name, (trees, job) in RESULTS.items():
        job(folder / trees, folder / name)
    for claims in folder.glob("*/_hsim/claims"):  # They name the machine and the folder.
        shutil.rmtree(claims)


if __name__ == "__main__":
    assert hs.__version__ == "0.3.0"
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch, "stores"))
        shutil.make_archive(sys.argv[1], "zip", Path(scratch, "stores"))
