"""A score's best cuts."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import Variables, View, chosen_metric, closest_first, tree_blocks
from hsim_dist.arrays import Floats, Integers
from hsim_dist.lazy import lazy
from hsim_dist.metrics.definitions import METRICS


class BestCuts(NamedTuple):
    """Each tree's best value and its level's index, and the trees that have one, best first."""

    values: Floats
    indices: Integers
    order: Integers


class ScoreView(View):
    """`metric` is the one that judges. With `k`, every tree is cut there."""

    options = ("metric",)

    def __init__(self, result: xr.Dataset, k: int | None = None, metric: str | None = None) -> None:
        super().__init__(result if "tree" in result.dims else result.expand_dims("tree", -1), k)
        self.metrics = [name for name in METRICS if name in result.data_vars]
        self.per_level = [name for name in self.metrics if "k" in result[name].dims]
        self.metric = chosen_metric(metric, self.metrics)

    def names(self, trees: Integers) -> list[str]:
        return [str(name) for name in self.result["tree"].values[trees].tolist()]

    @lazy
    def best(self) -> BestCuts:
        """Of equal cuts, the coarser wins. A metric without levels has every index 0."""
        variable, sign = self.result[self.metric], METRICS[self.metric].sign
        if self.metric not in self.per_level:
            values = variable.values
            return BestCuts(values, np.zeros(len(values), np.int64), closest_first(values, sign))
        candidates = np.arange(len(self.levels)) if self.asked is None else np.array([self.asked])
        by_block = []
        for block in tree_blocks(variable):
            merit = np.nan_to_num(sign * block[candidates], nan=-np.inf)
            at = candidates[merit.argmax(axis=0)]
            by_block.append((block[at, np.arange(len(at))], at))
        values, indices = map(np.concatenate, zip(*by_block, strict=True))
        order = np.lexsort((indices, -sign * values))[: np.count_nonzero(~np.isnan(values))]
        return BestCuts(values, indices, order)

    @lazy
    def best_k(self) -> Integers | None:
        """Each tree's number of clusters at its best cut, or None if whole trees are judged."""
        if self.metric in self.per_level:
            return self.levels[self.best.indices]
        return None if METRICS[self.metric].whole_tree else self.result["clusters"].values

    def summary(self, brief: bool = False) -> xr.Dataset:
        values, _, order = self.best
        ranks = np.full(len(values), np.nan)
        ranks[order] = np.arange(1, len(order) + 1)
        variables = {
            "tree": self.result["tree"].values,
            "tree_score": ("tree", values),
            **({} if self.best_k is None else {"tree_k": ("tree", self.best_k)}),
            "tree_rank": ("tree", ranks),
            **self._best_cut(),
            **self._at_the_number_of_classes(),
            **self.at_height(),
        }
        counts = {name: self.result.attrs[name] for name in ("classes", "unlabelled_leaves")}
        return xr.Dataset(variables, attrs={"kind": "score", "metric": self.metric, **counts})

    def _best_cut(self) -> Variables:
        if not len(self.best.order):
            return {}
        winner = self.best.order[0]
        cut = self.result.isel(tree=winner)
        if self.metric in self.per_level:
            cut = cut.isel(k=self.best.indices[winner])
        metrics = sorted(self.metrics, key=lambda name: name != self.metric)
        metrics = [name for name in metrics if not cut[name].dims]
        variables: Variables = {
            "best_tree": str(cut["tree"].item()),
            "scored_by": metrics,
            "best_score": ("scored_by", [float(cut[name]) for name in metrics]),
        }
        if self.best_k is None:
            return variables
        facts = [name for name in ("tied", "largest_cluster", "setting") if name in cut]
        variables |= {f"best_{name}": cut[name].item() for name in facts}
        return variables | {"best_k": int(self.best_k[winner])}

    def _at_the_number_of_classes(self) -> Variables:
        classes = self.result.attrs["classes"]
        if self.metric not in self.per_level or classes not in self.levels:
            return {}
        values = self.result[self.metric].isel(k=self.index_of(classes)).values
        if not len(order := closest_first(values, METRICS[self.metric].sign)):
            return {}
        return {"tree_at_classes": self.names(order[:1])[0], "score_at_classes": values[order[0]]}
