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
    summary = hs.summarize(result)
    print(f"Most typical tree: {summary.medoid.item()}; least: {summary.least_typical.item()}")
    print("Mean adjusted Rand between methods at k = 3:")
    print(hs.summarize(result, k=3, by="method").agreement_between.to_pandas().round(2))

    scores = hs.score(trees, WINE, folder / "scores.zarr", label_column="class", levels="2-30")
    best = hs.summarize(scores).sel(scored_by="adjusted_rand")
    print(
        f"Closest to the cultivars: {best.best_tree.item()} at k = {int(best.best_k)} "
        f"(adjusted Rand {float(best.best_score):.2f})"
    )

    hs.write_report(result, folder / "comparison.html")
    hs.write_report(scores, folder / "scores.html")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
