"""Reading an older format as the current one. Nothing is written."""

from collections.abc import Mapping
from typing import Any

from hsim_dist.store.manifest import CHECKSUM, ENSEMBLE, ResultManifest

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


def upgrade(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The product's own attributes, and the user's. A KeyError names one that is missing."""
    if attributes["format_version"] == 1:
        return _from_format_1(attributes)
    rest = dict(attributes)
    return {key: rest.pop(key) for key in rest.pop(CHECKSUM)["of"]}, rest


def _from_format_1(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    rest, kind = dict(attributes), attributes["kind"]
    required = _COMMON_1 + (_ENSEMBLE_1 if kind == ENSEMBLE else _RESULT_1)
    own = {key: rest.pop(key) for key in required}
    own |= {key: rest.pop(key) for key in _OPTIONAL_1 + _FINDINGS_1.get(kind, ()) if key in rest}
    for attribute, keys in _WITHIN_1.get(kind, {}).items():
        if lost := set(keys) - set(own[attribute]):
            raise KeyError(f"{attribute}.{min(lost)}")
    if kind == ENSEMBLE and "builds" in rest:
        # It had one table and one set of options, and its "builds" were what is now called lots.
        made_by = {key: rest.pop(key) for key in ("options", "inputs")}
        build = {**made_by, "layout": rest.pop("layout"), "lots": rest.pop("builds")}
        own |= {**made_by, "builds": [build]}
    return {**own, "first_format": 1}, rest


def is_outgrown_in_format_1(task: str, manifest: ResultManifest) -> bool:
    """Whether a task's name shows that it was for fewer trees than the result has."""
    sizes = [
        manifest.inputs[role]["trees"] for role in ("trees", "against") if role in manifest.inputs
    ]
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
