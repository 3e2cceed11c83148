"""How many kinds of wine are there, which wines are in doubt, and which measurements go together?

python workflows/stability_study.py OUTPUT_FOLDER

Run again, it carries on where it stopped. For your own data, change TABLE and READING.
"""

import argparse
from pathlib import Path

import hsim_dist as hs

TABLE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"
READING = {"standardize": True, "ignore_columns": ["class"]}
METHODS = ("ward", "average", "complete")


def study_rows(folder: Path) -> None:
    """Clusters that are real tend to show under more than one method."""
    for method in METHODS:
        study = hs.stability(TABLE, folder / f"{method}.zarr", method=method, **READING)
        hs.write_report(study, folder / f"{method}.html")
        summary = hs.summarize(study)
        if not (k := int(summary["suggested_k"])):
            print(f"{method}: no stable clusters")
            continue
        level = summary.sel(k=k, drop=True)
        leaves = level[["membership", "leaf_stability", "loose"]].to_dataframe()
        leaves.to_csv(folder / f"{method}-leaves.csv")
        main, weakest = int(level["main_clusters"]), float(level["weakest_jaccard"])
        print(f"{method}: {main} main clusters at k = {k}, the weakest with Jaccard {weakest:.2f}")
        print(f"  leaves in doubt: {', '.join(leaves.index[leaves['loose']]) or 'none'}")


def study_columns(folder: Path) -> None:
    """The measurements become the leaves, and the wines are resampled."""
    study = hs.stability(
        TABLE,
        folder / "columns.zarr",
        transpose=True,
        method="average",
        distance="correlation",
        resample="features",
        multiscale=True,
        replicates=1000,
        null_sets=0,
        **READING,
    )
    hs.write_report(study, folder / "columns.html")
    summary = hs.summarize(study)
    clades = summary[
        ["clade_support", "clade_start", "clade_stop", "clade_is_strong"]
    ].to_dataframe()
    for clade in clades[clades["clade_is_strong"]].itertuples():
        members = summary["leaf_order"].values[clade.clade_start : clade.clade_stop]
        print(f"au {clade.clade_support:.3f}: {', '.join(sorted(members))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results and reports go")
    folder = parser.parse_args().folder
    study_rows(folder)
    study_columns(folder)


if __name__ == "__main__":
    main()
