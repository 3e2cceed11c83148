"""What a store is and how far its job has come, from its root alone."""

from typing import Any

from hsim_dist.store.claim import is_running
from hsim_dist.store.location import Location
from hsim_dist.store.root import ENSEMBLE, read_root, tasks_done


def describe_store(location: Location) -> dict[str, Any]:
    root = read_root(location)
    done, total = tasks_done(location, root)
    progress = {
        "done": done,
        "total": total,
        "fraction": done / total if total else float(root["complete"]),
    }
    facts = {key: root[key] for key in ("kind", "format_version", "complete")}
    facts |= {"running": is_running(location), "progress": progress}
    sizes = root if root["kind"] == ENSEMBLE else root["inputs"].get("trees", {})
    facts |= {key: sizes[key] for key in ("trees", "leaves") if key in sizes}
    optional = ("options", "inputs", "suggested_k", "classes", "unlabelled_leaves", "versions")
    return {"store": str(location), **facts, **{key: root[key] for key in optional if key in root}}
