"""What a monitor says: which trees changed, at which levels, and which leaves moved."""

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import Variables, View, closest_first, defined_mean
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError

# A level has changed where its agreement fell at least this far below that of any baseline tree.
_LEAST_FALL = 0.02


class MonitorView(View):
    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        super().__init__(result, k)
        inputs = result.attrs["inputs"]["trees"]
        if [result.sizes.get(name) for name in ("tree", "leaf")] != [
            inputs["trees"],
            inputs["leaves"],
        ]:
            raise InputError(
                "Some trees or leaves were selected from this result, but its findings are of them "
                "all. Give the whole result, or select only levels."
            )
        self.baseline: int = result.attrs["options"]["baseline"]
        self.trees: list[str] = result["tree"].values.tolist()
        # The positions of the trees that changed.
        self.changes: Integers = np.flatnonzero(result["changed"].values)

    def agreement(self, first: int, stop: int) -> Floats:
        """Read some trees' agreement, by level and tree. At a height there is one row."""
        return np.atleast_2d(self.result["agreement"].isel(tree=slice(first, stop)).values)

    def movers(self, tree: int) -> tuple[list[str], Floats]:
        """Name the leaves that moved in a changed tree, the farthest first, with their changes."""
        changes = self.result["leaf_change"].sel(change=self.trees[tree]).values
        order = closest_first(changes, 1)[: int(self.result["moved"][tree])]
        return self.result["leaf"].values[order].tolist(), changes[order]

    def summary(self, brief: bool = False) -> xr.Dataset:
        result, newest = self.result, len(self.trees) - 1
        variables: Variables = {
            "trees": len(self.trees),
            "changes": len(self.changes),
            "change": result["change"].values,
            "newest": self.trees[-1],
            "newest_changed": bool(result["changed"][-1]),
            "newest_judged": bool(result["judged"][-1]),
        }
        for name in ("entered", "left"):
            leaves = result["leaf"].values[result[f"last_{name}"].values == newest]
            variables |= {name: len(leaves), f"{name}_leaf": leaves}
        if len(self.changes):
            variables |= self._latest_change(int(self.changes[-1]))
        return xr.Dataset(variables, attrs={"kind": "monitor", "baseline": self.baseline})

    def _latest_change(self, tree: int) -> Variables:
        names, changes = self.movers(tree)
        agreement = self.agreement(max(tree - self.baseline, 0), tree + 1)
        now, usual = agreement[:, -1], defined_mean(agreement[:, :-1], 1)
        variables: Variables = {
            "latest_change": self.trees[tree],
            "trees_since": len(self.trees) - 1 - tree,
            "moved": len(names),
            "mover": np.array(names, object),
            "mover_change": ("mover", changes),
        }
        if not len(self.levels):
            return variables | {"agreement": now[0], "usual_agreement": usual[0]}
        falls = np.fmin.reduce(agreement[:, :-1], axis=1) - now
        focus = [*closest_first(falls, 1), 0][0] if self.asked is None else self.asked
        return variables | {
            "k": self.levels,
            "detail_k": self.levels[focus],
            "agreement": ("k", now),
            "usual_agreement": ("k", usual),
            "level_changed": ("k", falls >= _LEAST_FALL),
        }
