"""The table that a job clusters: recognising it again, and getting it to the workers."""

import hashlib
import json
from typing import Any

from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.table import Table, subsample_size
from hsim_dist.errors import InputError
from hsim_dist.formats.options import TableOptions
from hsim_dist.store import legacy
from hsim_dist.store.chunks import Record
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import Manifest
from hsim_dist.store.workspace import START_AFRESH, Workspace

_RECORDED_OPTIONS = {
    "layer", "use_rep", "leaves_in", "missing", "top_variance", "standardize", "transpose",
    "precomputed",
}  # fmt: skip


def recorded_table_options(chosen: TableOptions) -> dict[str, Any]:
    """Return the options that change the values. The rest only say how a file is written."""
    return chosen.model_dump(include=_RECORDED_OPTIONS)


def table_inputs(table: Table, location: Location, earlier: Manifest | None) -> dict[str, Any]:
    """Return the manifest's `inputs`, and refuse a table other than that of the earlier run."""
    new = {"rows": table.rows, "columns": table.columns, "fingerprint": _fingerprint(table)}
    if earlier is None:
        return {"table": {**table.origin, **new}}
    old = earlier.inputs["table"]
    if any(old[key] != new[key] for key in new):
        shapes = [f"{table['rows']:,} by {table['columns']:,}" for table in (old, new)]
        difference = "its values or names differ"
        if shapes[0] != shapes[1]:
            difference = f"it was {shapes[0]}, and this one is {shapes[1]}"
        raise InputError(f"{location} was made from another table: {difference}. {START_AFRESH}")
    return {"table": old}


def read_as_before(table: Table, earlier: Manifest | None) -> Table:
    """Return the table as the release that began this store read it."""
    return legacy.table_as_recorded(table, earlier, _fingerprint)


def _fingerprint(table: Table) -> str:
    digest = hashlib.sha256(table.values.data)
    digest.update(json.dumps(table.leaves).encode())
    digest.update(",".join(table.kinds).encode())
    return digest.hexdigest()[:32]


def refuse_impossible_resampling(table: Table, how: str | None, fraction: float) -> None:
    if how == "features" and table.precomputed:
        raise InputError("Precomputed distances have no features: use bootstrap or subsample.")
    if how == "subsample" and subsample_size(table.rows, fraction) < 2:
        raise InputError(f"A fraction of {fraction} draws fewer than two of {table.rows:,} rows.")


def table_record(table: Table) -> Record:
    return {name: getattr(table, name) for name in ("values", "rows", "leaves", "kinds")}


def shared_linker(workspace: Workspace, distance: str | None) -> Linker:
    """Return a linker of the run's table for this distance, which tasks share."""
    shared = workspace.shared
    key = "linker with text columns" if distance == "gower" else "linker"
    if key not in shared:
        leaves = shared["leaves"] and tuple(shared["leaves"])
        table = Table(shared["values"], shared["rows"], leaves, kinds=tuple(shared["kinds"]))
        shared.setdefault(key, Linker(table.measured_by(distance or "euclidean")))
    linker: Linker = shared[key]
    return linker
