"""One linker for all the tasks of a run that a worker gets, so that it measures the table once."""

from hsim_dist.jobs.input_table import shared_table
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.linker import Linker


def shared_linker(workspace: Workspace, distance: str | None) -> Linker:
    """Its table is the run's, as that distance sees it. It lives as long as the shared record."""
    shared = workspace.shared
    key = "linker with text columns" if distance == "gower" else "linker"
    if key not in shared:
        shared.setdefault(key, Linker(shared_table(workspace).measured_by(distance or "euclidean")))
    linker: Linker = shared[key]
    return linker
