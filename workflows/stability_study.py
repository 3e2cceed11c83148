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
        k = study.attrs["suggested_k"]
        if not k:
            print(f"{method}: no stable clusters")
            continue
        level = study.sel(k=k, drop=True)
        leaves = level[["membership", "leaf_stability"]].to_dataframe()
        leaves.to_csv(folder / f"{method}-leaves.csv")
        doubtful = leaves.index[leaves["leaf_stability"] < 0.5]
        main, weakest = int(level["main_clusters"]), float(level["weakest_jaccard"])
        print(f"{method}: {main} main clusters at k = {k}, the weakest with Jaccard {weakest:.2f}")
        print(f"  leaves in doubt: {', '.join(doubtful) or 'none'}")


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
    members = [[name] for name in study["leaf"].values]
    below_root = study.isel(clade=slice(-1))
    for (left, right, *_), au in zip(below_root.linkage.values, below_root.au.values, strict=True):
        members.append(members[int(left)] + members[int(right)])
        if au >= 0.95:
            print(f"au {au:.3f}: {', '.join(sorted(members[-1]))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results and reports go")
    folder = parser.parse_args().folder
    study_rows(folder)
    study_columns(folder)


if __name__ == "__main__":
    main()
