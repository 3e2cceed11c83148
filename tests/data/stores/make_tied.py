"""Made format-1-tied.zip, with release 0.1.0: builds of tied data, short and at full length.

That release worked from the rows of the narrow table, and from the distances of the wide one.
"""

import shutil
import tempfile

import numpy as np

import hsim_dist as hs

OPTIONS = {
    "methods": "ward,average,single,centroid",
    "distances": "euclidean,cosine",
    "resample": "bootstrap",
}


def tied_table(columns):
    return (np.random.default_rng(0).integers(3, size=(40, columns)) + 1) / 10


if __name__ == "__main__":
    assert hs.__version__ == "0.1.0"
    with tempfile.TemporaryDirectory() as folder:
        for columns in (4, 31):
            for replicates in (1, 2):
                store = f"{folder}/{columns}-columns-{replicates}"
                hs.build(tied_table(columns), store, replicates=replicates, **OPTIONS)
        shutil.make_archive("format-1-tied", "zip", folder)
