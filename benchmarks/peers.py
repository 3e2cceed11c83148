"""One pair of trees at every level, beside what people use today.

    python benchmarks/peers.py [--small]

The per-level tools are timed on a spread of levels and scaled up to all of them.
dendextend is included where R has it (Debian: r-cran-dendextend).
"""

import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np
import timing
import yardstick
from scipy.cluster.hierarchy import fcluster
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs

R_SCRIPT = """
given <- commandArgs(TRUE)
if (!requireNamespace("dendextend", quietly = TRUE)) quit()
read_tree <- function(file) {
  z <- as.matrix(read.table(file)); n <- nrow(z) + 1
  merge <- ifelse(z[, 1:2] < n, -z[, 1:2] - 1, z[, 1:2] - n + 1); storage.mode(merge) <- "integer"
  structure(list(merge = merge, height = z[, 3], order = 1:n, labels = paste0("s", 1:n)),
            class = "hclust")
}
a <- read_tree(given[1]); b <- read_tree(given[2]); k <- as.integer(given[-(1:2)])
seconds <- function(k) system.time(dendextend::Bk(a, b, k = k))[["elapsed"]]
fixed <- seconds(2)  # must not be scaled up with the levels
cat(seconds(k) - fixed)
"""


def dictionaries(a, b):
    matrix, together = hs.MatchingMatrix(len(a) + 1), []
    for row_a, row_b in zip(
        a[:-1, :2].astype(int).tolist(), b[:-1, :2].astype(int).tolist(), strict=True
    ):
        matrix.merge_rows(*row_a)
        matrix.merge_columns(*row_b)
        together.append(matrix.T)
    return together


def scikit_learn(a, b, levels):
    started = time.perf_counter()
    scores = [adjusted_rand_score(*(fcluster(z, k, "maxclust") for z in (a, b))) for k in levels]
    seconds = time.perf_counter() - started
    np.testing.assert_allclose(
        scores, hs.similarity_metrics(a, b, levels=levels).adjusted_rand()[::-1], atol=1e-9
    )
    return seconds


def dendextend(a, b, levels):
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/a.txt", f"{folder}/b.txt"]
        for file, linkage in zip(files, (a, b), strict=True):
            np.savetxt(file, linkage)
        printed = subprocess.check_output(["Rscript", "-e", R_SCRIPT, *files, *map(str, levels)])
    return float(printed) if printed else None


def main(small):
    leaves = 200 if small else 10_000
    a, b = yardstick.ward_like_ensemble(leaves, 2)
    levels = np.linspace(2, leaves - 1, 12).astype(int)
    scale = (leaves - 2) / len(levels)
    np.testing.assert_array_equal(dictionaries(a, b), hs.similarity_metrics(a, b).T)
    ours = timing.median_seconds(lambda: hs.similarity_metrics(a, b).adjusted_rand(), 50)
    seconds = {
        "MatchingMatrix": timing.median_seconds(lambda: dictionaries(a, b)),
        "scikit-learn loop": scale * scikit_learn(a, b, levels),
    }
    if not small and shutil.which("Rscript") and (in_r := dendextend(a, b, levels)):
        seconds["dendextend Bk"] = scale * in_r
    else:
        print("dendextend is left out: it needs R, the package and the full size.")
    timing.describe_machine()
    print(f"similarity_metrics, {leaves:,} leaves, all levels: {ours * 1e3:.2f} ms")
    for name, taken in seconds.items():
        print(f"{name}: {taken:.3g} s, {taken / ours:,.0f} times as long")


if __name__ == "__main__":
    main("--small" in sys.argv)
