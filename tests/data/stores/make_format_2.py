"""How format-2.zip was made, with release 0.2.0 on the path. Run it from the project's folder.

It has the trees of format-1.zip, so that one test serves both, and a store of each new shape.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import hsim_dist as hs
from tests.store.test_released_stores import (
    BUILD,
    CLASSES,
    COMPARISON,
    NEW_IN_FORMAT_2,
    POLYTOMIES,
    STUDY,
    TABLE,
)

if __name__ == "__main__":
    assert hs.__version__ == "0.2.0"
    old, new = (Path(tempfile.mkdtemp()) for _ in range(2))
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), old)
    trees = list(hs.open_ensemble(old / "imported"))
    hs.write_ensemble(new / "imported", trees[:2])
    hs.write_ensemble(new / "imported", trees[2:], append=True)
    hs.compare(new / "imported", new / "comparison", **COMPARISON)
    hs.score(new / "imported", CLASSES, new / "score")
    hs.build(TABLE, new / "built", replicates=2, **BUILD)
    hs.stability(TABLE, new / "stability", replicates=4, **STUDY)
    (old / "trees.nwk").write_text(POLYTOMIES)
    hs.write_ensemble(new / "polytomies", hs.read_trees(old / "trees.nwk"))
    for name, (job, options) in NEW_IN_FORMAT_2.items():
        job(new / "polytomies", new / name, **options)
    for claims in new.glob("*/_hsim/claims"):  # they name the machine and the folder
        shutil.rmtree(claims)
    shutil.make_archive(sys.argv[1], "zip", new)
