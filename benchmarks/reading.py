"""Reading tree files, beside DendroPy; partitions; a nightly import; and very many trees.

    python benchmarks/reading.py [files] [partitions] [nightly] [many] [--small]

DendroPy is timed on the first trees and scaled up to all of them.
"""

import re
import sys
import tempfile
import time
import warnings
from itertools import islice
from pathlib import Path

import dendropy
import numpy as np
import pandas as pd
import pyarrow.csv
import timing
import yardstick

import hsim_dist as hs
from hsim_dist.formats.newick_text import newick_text
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_files import import_trees
from hsim_dist.store.ensemble import open_catalog

DISTINCT = 20


def write_file(path, trees, leaves):
    """Lengths have six digits, as most programs write them."""
    is_nexus = path.suffix == ".nex"
    names = [str(leaf + 1) if is_nexus else f"taxon{leaf}" for leaf in range(leaves)]
    texts = [
        re.sub(
            r":([^,)]+)", lambda found: f":{float(found[1]):.6g}", newick_text(hs.Tree(z, names))
        )
        for z in yardstick.ward_like_ensemble(leaves, DISTINCT)
    ]
    with path.open("w") as file:
        if is_nexus:
            table = ",\n".join(f"{leaf + 1} taxon{leaf}" for leaf in range(leaves))
            file.write(f"#NEXUS\nbegin trees;\ntranslate\n{table};\n")
        for tree in range(trees):
            head = f"tree gen.{tree} = [&R] " if is_nexus else ""
            file.write(f"{head}{texts[tree % DISTINCT]}\n")
        file.write("end;\n" if is_nexus else "")


def seconds_of(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def with_dendropy(path, count):
    schema = "nexus" if path.suffix == ".nex" else "newick"
    assert len(list(islice(dendropy.Tree.yield_from_files([str(path)], schema), count))) == count


def imported(path, store):
    import_trees([str(path)], store, ImportOptions(overwrite=True))


def files(folder, small):
    write_file(folder / "warm.nwk", 2, 10)
    imported(folder / "warm.nwk", folder / "trees.zarr")
    for trees, leaves in [(40, 20)] if small else [(10_000, 100), (5_000, 1_000)]:
        for path in (folder / "trees.nwk", folder / "trees.nex"):
            write_file(path, trees, leaves)
            some = min(trees, 30_000 // leaves)
            peer = seconds_of(with_dendropy, path, some) * trees / some
            read = seconds_of(hs.read_trees, path)
            stored = seconds_of(imported, path, folder / "trees.zarr")
            print(
                f"{trees:,} trees of {leaves:,} leaves, {path.suffix}, "
                f"{path.stat().st_size / 1e6:.0f} MB: read_trees {read:.2f} s, import "
                f"{stored:.2f} s; DendroPy {peer:.1f} s, {peer / read:.0f} times as long"
            )


def label_table(columns, leaves):
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=(leaves, columns), dtype=np.int8)
    return pd.DataFrame(labels, [f"cell{leaf}" for leaf in range(leaves)]).add_prefix("leiden_")


def store_partitions(source, store):
    hs.write_ensemble(store, hs.read_trees(label_table(2, 10), partitions="*"), overwrite=True)
    table = source if isinstance(source, Path) else label_table(*source)
    started = time.perf_counter()
    trees = hs.read_trees(table, partitions="leiden*")
    read = time.perf_counter() - started
    stored = seconds_of(lambda: hs.write_ensemble(store, trees, overwrite=True))
    return read, stored, timing.peak_bytes()


def partitions(folder, small):
    shape, store = (5, 100) if small else (500, 100_000), folder / "partitions.zarr"
    table = pyarrow.Table.from_pandas(label_table(*shape).reset_index(names="id"))
    pyarrow.csv.write_csv(table, folder / "labels.csv")
    for name, source in {"a DataFrame": shape, "CSV": folder / "labels.csv"}.items():
        read, stored, peak = runner(small)(store_partitions, source, store)
        size = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
        print(
            f"{shape[0]} partitions of {shape[1]:,} leaves from {name}: read in {read:.1f} s, "
            f"stored in {stored:.1f} s as {size / 1e6:.0f} MB, with {peak / 1e9:.2f} GB of memory"
        )


def nightly(folder, small):
    """Time the night on which one file joins those that were imported before."""
    nights, leaves = (5, 20) if small else (1_000, 1_000)
    distinct = yardstick.ward_like_ensemble(leaves, DISTINCT)
    options = ImportOptions(append=True, skip_bad=True)
    for suffix in (".npy", ".nwk"):
        (incoming := folder / suffix[1:]).mkdir()
        texts = [newick_text(hs.Tree(linkage)) for linkage in distinct]
        for night in range(nights + 1):
            if night == nights:
                import_trees([str(incoming)], incoming.with_suffix(".zarr"), options)
            if suffix == ".npy":
                np.save(incoming / f"{night}.npy", distinct[night % DISTINCT])
            else:
                (incoming / f"{night}.nwk").write_text(texts[night % DISTINCT])
        with warnings.catch_warnings(action="ignore"):
            seconds = seconds_of(
                import_trees, [str(incoming)], incoming.with_suffix(".zarr"), options
            )
        print(f"One more of {nights:,} {suffix} files of {leaves:,} leaves: {seconds:.2f} s")


def runner(small):
    return (lambda function, *arguments: function(*arguments)) if small else timing.in_new_process


def write_many(store, trees, leaves):
    distinct = yardstick.ward_like_ensemble(leaves, DISTINCT)
    hs.Tree(distinct[0])
    linkages = (distinct[tree % DISTINCT] for tree in range(trees))
    return seconds_of(hs.write_ensemble, store, linkages), timing.peak_bytes()


def open_many(store):
    return seconds_of(open_catalog, store), timing.peak_bytes()


def many(folder, small):
    trees, leaves = (200, 20) if small else (1_000_000, 100)
    run, store = runner(small), folder / "many.zarr"
    for step, (seconds, peak) in {
        "written": run(write_many, store, trees, leaves),
        "opened": run(open_many, store),
    }.items():
        print(f"{trees:,} trees of {leaves} leaves {step}: {seconds:.1f} s, {peak / 1e9:.2f} GB")


def main(arguments):
    rows = {"files": files, "partitions": partitions, "nightly": nightly, "many": many}
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in rows if name in arguments] or rows:
            rows[name](Path(folder), "--small" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
