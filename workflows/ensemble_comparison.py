"""Which ways of clustering the Wine data agree, and which of them recovers the cultivars?

python workflows/ensemble_comparison.py OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import hsim_dist as hs

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"


def main(folder: Path) -> None:
    trees = hs.build(
        WINE,
        folder / "trees.zarr",
        standardize=True,
        ignore_columns=["class"],
        methods=["ward", "average", "complete", "weighted", "single"],
        distances=["euclidean", "cityblock", "correlation"],
    )

    result = hs.compare(trees, folder / "comparison.zarr", metrics=["adjusted_rand"], levels="2-30")
    typicality = result.adjusted_rand_tree_mean.mean("k").to_series()
    print(f"Most typical tree: {typicality.idxmax()}; least typical: {typicality.idxmin()}")
    by_method = result.adjusted_rand.sel(k=3).groupby("method").mean().groupby("method_b").mean()
    print("Mean adjusted Rand between methods at k = 3:")
    print(by_method.to_pandas().round(2))

    scores = hs.score(trees, WINE, folder / "scores.zarr", label_column="class", levels="2-30")
    curves = scores.adjusted_rand.to_series()
    k, tree = curves.idxmax()
    print(f"Closest to the cultivars: {tree} at k = {k} (adjusted Rand {curves.max():.2f})")

    hs.write_report(result, folder / "comparison.html")
    hs.write_report(scores, folder / "scores.html")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
