"""What a store is and how far its job has come, from its manifest alone."""

from typing import Any

from hsim_dist.store.claim import is_running
from hsim_dist.store.location import StoreLike, locate
from hsim_dist.store.manifest import EnsembleManifest, ResultManifest
from hsim_dist.store.root import read_manifest, tasks_done

_FINDINGS_SHOWN = ("suggested_k", "suggested_method", "structure_p", "classes", "unlabelled_leaves")


def info(store: StoreLike) -> dict[str, Any]:
    """What a store holds and how far its job is: the facts that `hsim info --json` prints.

    Parameters
    ----------
    store
        An ensemble or a result, finished or not: a path, a URL or a zarr store.
    """
    location = locate(store)
    manifest = read_manifest(location)
    done, total = tasks_done(location, manifest)
    fraction = done / total if total else float(manifest.complete)
    facts: dict[str, Any] = {
        "store": str(location),
        **manifest.model_dump(include={"kind", "format_version", "complete"}),
        "running": is_running(location),
        "progress": {"done": done, "total": total, "fraction": fraction},
    }
    if isinstance(manifest, EnsembleManifest):
        facts |= {"trees": manifest.trees, "leaves": manifest.leaves}
    else:
        sizes = manifest.inputs.get("trees", {})
        facts |= {key: sizes[key] for key in ("trees", "leaves") if key in sizes}
    if isinstance(manifest, EnsembleManifest) and len(manifest.builds) > 1:
        facts["builds"] = [{"options": b.options, "inputs": b.inputs} for b in manifest.builds]
    elif manifest.options:
        facts |= {"options": manifest.options, "inputs": manifest.inputs}
    if isinstance(manifest, ResultManifest):
        facts |= {
            key: manifest.findings[key] for key in _FINDINGS_SHOWN if key in manifest.findings
        }
    return {**facts, "versions": manifest.versions}
