"""Which choice matters most in clustering the Wine data: the scale, the method or the distance?

python workflows/ensemble_comparison.py OUTPUT_FOLDER

Run again, it carries on where it stopped. For your own data, change `preparations` and K.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import hsim_dist as hs

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"
METHODS = ["ward", "average", "complete", "weighted", "single"]
DISTANCES = ["euclidean", "cityblock", "correlation"]
# The level at which the choices are judged: there are three cultivars.
K = 3


def preparations(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        "raw": table,
        "log": np.log(table),
        "standardized": (table - table.mean()) / table.std(),
    }


def main(folder: Path) -> None:
    table = pd.read_csv(WINE, index_col=0)
    cultivars, trees = table.pop("class"), folder / "trees.zarr"
    for scale, rows in preparations(table).items():
        hs.build(
            rows, trees, methods=METHODS, distances=DISTANCES, append=True, attrs={"scale": scale}
        )

    comparison = hs.compare(trees, folder / "comparison.zarr", levels="2-30")
    summary = hs.summarize(comparison, k=K)
    print(f"Mean adjusted Rand index at k = {K}, when one choice alone is changed:")
    for choice, agreement in summary.agreement_across.sel(k=K).to_series().items():
        print(f"  {choice}: {agreement:.2f}")
    print(f"The choice that matters most: {summary.main_choice.item()}")
    print(f"Most typical tree: {summary.medoid.item()}; least: {summary.least_typical.item()}")
    print("Between different trees, by their methods:")
    print(hs.summarize(comparison, k=K, by="method").agreement_between.to_pandas().round(2))

    consensus = hs.consensus(trees, folder / "consensus.zarr", levels="2-10")
    clusters = hs.summarize(consensus)
    print(f"The clearest consensus has clusters of {clusters.cluster_size.values.tolist()} wines")
    print(f"Unsure wines: {', '.join(clusters.leaf[clusters.unsure].values) or 'none'}")

    scores = hs.score(trees, cultivars, folder / "scores.zarr", levels="2-30")
    best = hs.summarize(scores).sel(scored_by="adjusted_rand")
    print(
        f"Closest to the cultivars: {best.best_tree.item()} at k = {int(best.best_k)} "
        f"(adjusted Rand {float(best.best_score):.2f})"
    )

    hs.write_report(comparison, folder / "comparison.html", k=K)
    hs.write_report(consensus, folder / "consensus.html", labels=cultivars)
    hs.write_report(scores, folder / "scores.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results and reports go")
    main(parser.parse_args().folder)
