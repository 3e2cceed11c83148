"""The table that a job clusters: recognising it again, and getting it to the workers."""

import hashlib
import json
from typing import Any

from hsim_dist.errors import InputError
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import Manifest
from hsim_dist.store.output import START_AFRESH
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.resampling import subsample_size
from hsim_dist.trees.table import Table


def table_inputs(table: Table, location: Location, earlier: Manifest | None) -> dict[str, Any]:
    """The manifest's `inputs`. An earlier run's table must be the same, from whichever file."""
    digest = hashlib.sha256(table.values.data)
    digest.update(json.dumps(table.leaves).encode())
    new = {"rows": table.rows, "columns": table.columns, "fingerprint": digest.hexdigest()[:32]}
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


def refuse_impossible_resampling(table: Table, how: str | None, fraction: float) -> None:
    if how == "features" and table.precomputed:
        raise InputError("Precomputed distances have no features: use bootstrap or subsample.")
    if how == "subsample" and subsample_size(table.rows, fraction) < 2:
        raise InputError(f"A fraction of {fraction} draws fewer than two of {table.rows:,} rows.")


def table_record(table: Table) -> Record:
    return {"values": table.values, "rows": table.rows, "leaves": table.leaves}


def shared_table(workspace: Workspace) -> Table:
    shared = workspace.shared
    return Table(shared["values"], shared["rows"], shared["leaves"] and tuple(shared["leaves"]))
