"""How format-1-studies.zip was made, with release 0.1.0 (commit 840c2e4) on the path.

That release gave these two studies no noise control, though they asked for one.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform

import hsim_dist as hs

ANSWERS = (np.arange(30)[:, None] % 2 == np.arange(31) % 2) ^ np.eye(30, 31, dtype=bool)
OPTIONS = {"method": "average", "levels": "2-3", "null_sets": 2, "null_replicates": 2}
STUDIES = {
    "hamming": (ANSWERS, {"distance": "hamming", **OPTIONS}),
    "precomputed": (squareform(pdist(ANSWERS, "cityblock")), {"precomputed": True, **OPTIONS}),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, (data, options) in STUDIES.items():
        hs.stability(data, folder / name, replicates=3, progress=False, **options)
    shutil.make_archive(str(folder), "zip", folder)
