"""All that this package knows of the formats that earlier releases wrote.

Release 0.1 wrote format 1, and release 0.2 format 2. Their stores are read as if they were of the
current format, and become so with the first commit. Their parts stay as they are.
"""

import heapq
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Integers
from hsim_dist.errors import DamagedError
from hsim_dist.store.chunks import (
    CHANGED,
    FOREIGN,
    Array,
    Checksums,
    DamagedFileError,
    Record,
    crc,
    encode_json,
    grid_of,
    group_document,
)
from hsim_dist.store.location import METADATA, Location
from hsim_dist.store.manifest import CHECKSUM, ENSEMBLE, Manifest, ResultManifest
from hsim_dist.store.parts import PARTS, SHAPE_DIGITS, Index, Part, StoredPart
from hsim_dist.store.workspace import chunks_by_task, receipts_in
from hsim_dist.trees.block import COLUMNS
from hsim_dist.trees.tree import (
    FILE,
    LOST_LENGTHS,
    NO_HEIGHTS,
    SAMPLER,
    UNROOTED,
    WEIGHT,
    Attribute,
    Columns,
    Tree,
    added_merges,
    is_marked,
)

if TYPE_CHECKING:
    from hsim_dist.clustering.table import Table
    from hsim_dist.store.ensemble import Catalog

# Roots

_COMMON_1 = ("creator", "kind", "format_version", "complete", "versions", "arrays")
_ENSEMBLE_1 = ("parts", "trees", "leaves", "one_leaf_order")
_RESULT_1 = ("options", "inputs", "layout", "growing", "tasks", "spare_receipts")
_OPTIONAL_1 = ("cleared", "tasks", "spare_receipts", "coordinates")
_TREE_JOB_1 = {"options": ("metrics", "levels", "dtype"), "inputs": ("trees",)}
_WITHIN_1 = {
    "comparison": {**_TREE_JOB_1, "layout": ("tile", "smallest_tree")},
    "score": {**_TREE_JOB_1, "layout": ("band", "smallest_tree")},
    "stability": {
        "options": ("method", "distance", "replicates", "levels"),
        "inputs": ("table",),
        "layout": ("stops", "per_task", "from_rows"),
    },
}
_FINDINGS_1 = {
    "score": ("classes", "unlabelled_leaves"),
    "stability": ("pac_exact", "suggested_k", "smallest_cluster", "mostly_repeats"),
}


def has_root_checksum(version: int) -> bool:
    """Tell whether the roots of a format have a checksum. Others are held against their parts."""
    return version > 1


def split_attributes(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part this package's attributes from the user's. A KeyError names one that is missing."""
    rest, kind = dict(attributes), attributes["kind"]
    if has_root_checksum(attributes["format_version"]):
        return {key: rest.pop(key) for key in rest.pop(CHECKSUM)["of"]}, rest
    own = {
        key: rest.pop(key) for key in _COMMON_1 + (_ENSEMBLE_1 if kind == ENSEMBLE else _RESULT_1)
    }
    own |= {key: rest.pop(key) for key in _OPTIONAL_1 + _FINDINGS_1.get(kind, ()) if key in rest}
    for attribute, keys in _WITHIN_1.get(kind, {}).items():
        if lost := set(keys) - set(own[attribute]):
            raise KeyError(f"{attribute}.{min(lost)}")
    if kind == ENSEMBLE and "builds" in rest:
        # It had one table and one set of options, and its "builds" were the batches of that build.
        made_by = {key: rest.pop(key) for key in ("options", "inputs")}
        build = {**made_by, "layout": rest.pop("layout"), "lots": rest.pop("builds")}
        own |= {**made_by, "builds": [build]}
    return {**own, "first_format": 1}, rest


def upgraded(own: dict[str, Any]) -> dict[str, Any]:
    """Give this package's attributes as the current format has them."""
    if own["format_version"] > 2 or own["kind"] != ENSEMBLE:
        return own
    parts = [part["name"] for part in own["parts"]]
    checksums = [part.get("index_checksum", 0) for part in own["parts"]]
    builds = [
        {key: build[key] for key in ("options", "inputs", "layout")}
        | {"batches": list(map(_batch_of, build["lots"]))}
        for build in own.get("builds", [])
    ]
    return own | {"parts": parts, "part_checksums": checksums, "builds": builds}


def _batch_of(lot: dict[str, Any]) -> dict[str, Any]:
    part = {"part": lot["part"]["name"], "chunk_rows": lot["part"]["chunk_rows"]}
    return {**lot, **part, "layout": ColumnPart.layout}


# Parts


class PackedPart(Part):
    """A part that an import of format 2 appended. Its index is plain JSON in its attributes."""

    layout = "packed"

    @property
    def arrays(self) -> tuple[Array, ...]:
        grid = (self.rows, 6), (self.chunk_rows, 6)
        return (Array(self.path, ("row", "word"), *grid, "uint32", first_axis_last=True),)


class ColumnPart(Part):
    """A part with an array for each column, and one for the index. Builds can still finish one."""

    layout = "columns"

    @property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(
            Array(
                f"{self.path}/{column.name}",
                ("row", "side")[: 1 + len(column.shape)],
                (self.rows, *column.shape),
                (self.chunk_rows, *column.shape),
                column.dtype,
            )
            for column in COLUMNS
            if column.name in self.columns
        )

    def blocks_of(self, chunk: Columns) -> list[NDArray[Any]]:
        return [chunk[name] for name in self.columns]

    def read_chunk(self, location: Location, chunk: int) -> Columns:
        blocks = (array.read(location, self.chunk_index(array, chunk)) for array in self.arrays)
        return dict(zip(self.columns, blocks, strict=True))

    def closing_files(self, index: Index, follows: str | None) -> tuple[dict[str, bytes], int]:
        trees = list(zip(*index[:-1], strict=True))
        text = np.frombuffer(
            encode_json({"trees": trees, "new_leaves": index.new_leaves}), np.uint8
        )
        listing = _index_array(self.path, len(text))
        files = {listing.key([0]): listing.encode(text)}
        files |= {
            f"{a.name}/{METADATA}": encode_json(a.metadata()) for a in (*self.arrays, listing)
        }
        return files | {f"{self.path}/{METADATA}": group_document({})}, 0


LAYOUTS: dict[str, type[Part]] = {kind.layout: kind for kind in (Part, PackedPart, ColumnPart)}
# A part has one of these files or folders only when all its rows have been written.
SIGNS_OF_A_FINISHED_PART = {METADATA, "index"}

_OLD_COLUMNS = ("merges", "heights", "leaves", "added")


def _index_array(path: str, size: int) -> Array:
    return Array(f"{path}/index", ("byte",), (size,), (size,), "uint8")


def read_old_part(location: Location, name: str, document: bytes) -> StoredPart | None:
    """Read a part of format 1 or 2, given the metadata at its top, or give None for a newer one."""
    path = f"{PARTS}/{name}"
    is_packed = b'"new_leaves"' in document
    if not is_packed and (b'"follows"' in document or "index" not in location.children(path)):
        return None

    def grid(key: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        with suppress(ValueError, KeyError, TypeError):
            return grid_of(json.loads(location.get(key) or b""))
        raise DamagedFileError(str(location), key, CHANGED)

    if is_packed:
        shape, chunks = grid_of(metadata := json.loads(document))
        part: Part = PackedPart(name, chunks[0], shape[0], _OLD_COLUMNS)
        listing, checksum = metadata["attributes"], crc(document)
    else:
        shape, chunks = grid(f"{path}/leaves/{METADATA}")
        columns = _OLD_COLUMNS[: 3 + ("added" in location.children(path))]
        part, checksum = ColumnPart(name, chunks[0], shape[0], columns), 0
        (size,), _ = grid(f"{path}/index/{METADATA}")
        listing = json.loads(_index_array(path, size).read(location, [0]).tobytes())
    index = Index.empty()._replace(new_leaves=listing["new_leaves"])
    for line in listing["trees"]:
        index.add(*line)
    return StoredPart(part, index, checksum)


def marks_in(result: Record) -> list[dict[str, Attribute]]:
    """Give the attributes that a task of build found for its trees. Format 1 noted none."""
    return list(result.get("marks", [{}] * len(result["trees"])))


def in_written_order(
    location: Location, parts: Sequence[StoredPart], named: int, followed: set[str | None]
) -> list[StoredPart]:
    """Order old parts, which do not name the one before them, after `named` leaves have names.

    The files' times decide. A copy can lose those, but a part's highest leaf number still tells
    which names came before it. In the wrong order, the leaves would get each other's names.
    """
    has_names = bool(named) or any(stored.index.new_leaves for stored in parts)
    waiting = []
    for position, stored in enumerate(parts):
        part, index = stored.part, stored.index
        highest = max(int(numbers.max()) for numbers in part.leaves_by_tree(location, index))
        needed = highest + 1 - len(index.new_leaves) if has_names else 0
        written = location.modified(next(part.arrays[0].chunk_keys()))
        waiting.append((needed, (part.name in followed, written, position)))
    waiting.sort(reverse=True)
    ready: list[tuple[bool, float, int]] = []
    ordered = []
    while waiting or ready:
        while waiting and waiting[-1][0] <= named:
            heapq.heappush(ready, waiting.pop()[1])
        if not ready:
            raise DamagedError(f"{location} has lost the part that named some of its leaves.")
        ordered.append(parts[heapq.heappop(ready)[-1]])
        named += len(ordered[-1].index.new_leaves)
    return ordered


# Trees

FIRST_WITH_POLYTOMIES = 2
# Readers add these attributes now, and did not in release 0.2 or, for the last two, in 0.1.
_NEW_IN_FORMAT_3 = (WEIGHT, SAMPLER, LOST_LENGTHS[0])
_NEW_SINCE_FORMAT_1 = (*_NEW_IN_FORMAT_3, FILE, UNROOTED[0])


def import_formats(parts: Sequence[str]) -> Integers:
    """Tell from their layouts and columns in which format parts were imported. Old ones lead."""
    formats = np.full(len(parts), 3)
    for position, part in enumerate(takewhile(lambda p: not p.startswith(Part.layout), parts)):
        formats[position] = 2 if part.endswith("added") else 1
    return formats


def lost_lengths(
    formats: Integers, attrs: Sequence[Mapping[str, Attribute]], has_leaf_names: bool
) -> Flags:
    """Flag the trees that came from files with branch lengths before those were kept.

    Format 1 did not note where a tree came from, so any with named leaves may have had lengths.
    """
    lost = np.zeros(len(formats), bool)
    for tree in np.flatnonzero(formats < 3).tolist():
        is_from_text = FILE in attrs[tree] or (formats[tree] == 1 and has_leaf_names)
        lost[tree] = is_from_text and not is_marked(attrs[tree], NO_HEIGHTS)
    return lost


def as_stored_in(
    version: int, attrs: Mapping[str, Attribute], digest: str
) -> tuple[dict[str, Attribute], str]:
    """Give the attributes and the digest that a tree would have got in an earlier format."""
    unknown = _NEW_SINCE_FORMAT_1 if version == 1 else _NEW_IN_FORMAT_3
    return {key: value for key, value in attrs.items() if key not in unknown}, digest[:SHAPE_DIGITS]


def is_reading_of(stored: Tree, tree: Tree) -> bool:
    """Tell whether `stored` has the merges of `tree`, or is what 0.1 made of the same Newick text.

    That release took tied merges in the order of the file, so only the true clades must agree.
    """
    if stored.leaves != tree.leaves or stored.linkage.shape != tree.linkage.shape:
        return False
    if np.array_equal(stored.linkage, tree.linkage):
        return True
    return FILE in tree.attrs and _clades(tree) <= _clades(stored)


def _clades(tree: Tree) -> set[tuple[int, int, float, float]]:
    """Give each clade's first leaf, last leaf, height and size. In Newick, its leaves are a run."""
    first = list(range(len(tree.linkage) + 1))
    last, clades = first.copy(), set()
    rows = zip(tree.linkage.tolist(), added_merges(tree).tolist(), strict=True)
    for (left, right, height, size), is_added in rows:
        first.append(min(first[int(left)], first[int(right)]))
        last.append(max(last[int(left)], last[int(right)]))
        if not is_added:
            clades.add((first[-1], last[-1], height, size))
    return clades


# Results


def overstates_transfer(attrs: Mapping[Any, Any]) -> bool:
    """Tell whether a result's transfer support is rooted, and from before it was corrected."""
    return attrs.get("format_version", 3) < 3 and not attrs["options"].get("unrooted")


def is_resumable(manifest: Manifest) -> bool:
    """Tell whether a result's finished tasks can be used. One of format 1 is computed again."""
    return manifest.first_format > 1


def earlier_imports(
    result: Manifest, catalog: "Catalog", recorded: Sequence[tuple[str, str]]
) -> Iterator["Catalog"]:
    """Give the trees as earlier releases would have imported them, for a result that one began.

    Their files may have been imported again since. The digests that the result has `recorded`
    show where the trees start that always had their lengths.
    """
    old = len(list(takewhile(lambda tree: len(tree[1]) == SHAPE_DIGITS, recorded))) or len(catalog)
    for version in range(result.first_format, 3):
        attrs, digests = list(catalog.tree_attrs), list(catalog.digests)
        for tree in range(min(old, len(catalog))):
            attrs[tree], digests[tree] = as_stored_in(version, attrs[tree], digests[tree])
        yield replace(catalog, tree_attrs=attrs, digests=digests)


def is_outdated_by_import(result: ResultManifest, catalog: "Catalog", is_same: bool) -> bool:
    """Tell whether a result changes because its trees have gained lengths or weights since.

    Only a consensus does. An ultrametric tree gains its lengths and yet has the same digest.
    """
    if result.kind != "consensus" or (is_same and catalog.lost_lengths.any()):
        return False
    if result.is_from_earlier_release:
        return not is_same or FILE in catalog.tree_attrs[0]
    lacked_them = result.findings.get("lost_lengths") and not result.options["reference"]
    return not is_same or bool(lacked_them)


def study_layout(manifest: ResultManifest) -> dict[str, Any]:
    """Give a study's layout as the current format has it.

    Before it, `auto` had four candidates, and the replicates held another transfer support.
    """
    layout = manifest.layout
    if "methods" in layout:
        return layout
    kept = {"stops": layout["stops"], "per_task": layout["per_task"]}
    return kept | {
        "methods": ["ward", "average", "single", "genie"],
        "unsupported": layout["stops"][-1],
    }


def study_before_extension(unfinished: ResultManifest) -> ResultManifest | None:
    """Give what a study was before an earlier release began to extend it, which noted nothing."""
    if unfinished.kind != "stability" or unfinished.first_format > 2:
        return None
    layout = study_layout(unfinished)
    if not (stops := layout["stops"][:-1]):
        return None
    options = unfinished.options | {"replicates": stops[-1]}
    return unfinished.changed(options=options, layout=layout | {"stops": stops})


def lacks_noise_control(manifest: Manifest) -> bool:
    """Tell whether release 0.1 recorded no null sets for a study, however many were asked for."""
    without = ("precomputed", "hamming", "jaccard")
    return manifest.format_version == 1 and manifest.options["distance"] in without


def table_as_recorded(
    table: "Table", earlier: Manifest | None, fingerprint: Callable[["Table"], str]
) -> "Table":
    """Give the table as release 0.1 read it for this store, if that release began the store.

    It took names only from a first column, and standardized an array in the layout that it had.
    """
    if earlier is None or earlier.first_format > 1 or "table" not in earlier.inputs:
        return table
    readings = [replace(table, leaves=None)]
    if table.rounded_as_given:
        readings.append(replace(table, values=table.rounded_as_given()))
    recorded = earlier.inputs["table"]["fingerprint"]
    return next((reading for reading in readings if fingerprint(reading) == recorded), table)


def seal_from_receipts(location: Location, manifest: ResultManifest) -> Checksums:
    """Stand in for the seal that format 1 lacks, and refuse chunks that are known to be old."""
    seal: Checksums = {}
    outgrown: set[str] = set()
    for task, chunks in chunks_by_task(location, receipts_in(location)):
        if _is_outgrown(task, manifest):
            outgrown.update(chunks or ())
        else:
            seal |= chunks or {}
    if outdated := outgrown - seal.keys():
        raise DamagedFileError(str(location), min(outdated), FOREIGN)
    return seal


def _is_outgrown(task: str, manifest: ResultManifest) -> bool:
    """Tell whether a task's name shows that it was for fewer trees than the result has."""
    roles = (role for role in ("trees", "against") if role in manifest.inputs)
    sizes = [manifest.inputs[role]["trees"] for role in roles]
    width = manifest.layout.get("tile") or manifest.layout.get("band", 0)

    def is_short(side: int, band: str, trees: str) -> bool:
        return bool(int(trees) != min(width, sizes[side] - int(band) * width))

    match task.split("-"):
        case ["tile", row, column, rows, columns, _]:
            return is_short(0, row, rows) or is_short(-1, column, columns)
        case ["band", side, band, trees]:
            return is_short(0 if side == "a" else -1, band, trees)
        case ["gather", _, rows, columns]:
            return [int(rows), int(columns)] != [sizes[0], sizes[-1]]
        case ["score", band, trees]:
            return is_short(0, band, trees)
    return False
