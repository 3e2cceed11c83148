"""The root attributes of an older format, as the current format has them. Nothing is written."""

from collections.abc import Mapping
from typing import Any

from hsim_dist.store.manifest import CHECKSUM, ENSEMBLE

_COMMON_1 = ("creator", "kind", "format_version", "complete", "versions", "arrays")
_ENSEMBLE_1 = ("parts", "trees", "leaves", "one_leaf_order")
_RESULT_1 = ("options", "inputs", "layout", "growing", "tasks", "spare_receipts")
_OPTIONAL_1 = ("cleared", "tasks", "spare_receipts", "coordinates")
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
    if kind == ENSEMBLE and "builds" in rest:
        # It had one table and one set of options, and its "builds" were what is now called lots.
        made_by = {key: rest.pop(key) for key in ("options", "inputs")}
        build = {**made_by, "layout": rest.pop("layout"), "lots": rest.pop("builds")}
        own |= {**made_by, "builds": [build]}
    return {**own, "first_format": 1}, rest
