"""What a stability study says: the evidence at each level, and the clusters at one."""

import warnings

import numpy as np
import xarray as xr

from hsim_dist.analysis.clustering import ClusteringView
from hsim_dist.analysis.view import Variables, closest_first, defined_mean
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.lazy import lazy
from hsim_dist.options import unknown
from hsim_dist.store.legacy import overstates_transfer

# Hennig's (2007) bounds on a cluster's Jaccard stability.
DISSOLVED, RECOVERED = 0.5, 0.75
STRONG_SUPPORT = 0.95
# A leaf is loose when it stays in its cluster in less than this share of the replicates.
LOOSE = 0.5
# The variables of a clade's support, the one to show first.
SUPPORTS = ("au", "clade_frequency", "bp", "si")

# What the summary repeats from the result, where the result has it.
_BY_LEVEL = (
    "pac",
    "adjusted_rand_needed",
    "main_clusters",
    "weakest_jaccard",
    "stable",
    "mean_jaccard",
    "separation",
    "cut_score",
    "split_p",
    "setting",
)
_ANSWERS = ("suggested_k", "best_k", "structure_p")
_BY_CLUSTER = ("cluster_replicates", "dissolved", "recovered")
_ATTRIBUTES = (
    "smallest_cluster",
    "mostly_repeats",
    "pac_exact",
    "arbitrary_tree",
    "suggested_method",
)


class StudyView(ClusteringView):
    cluster_score, leaf_score = "cluster_jaccard", "leaf_stability"

    def __init__(self, result: xr.Dataset, k: int | None = None) -> None:
        super().__init__(result, k)
        self.suggested_k: int | None = result.attrs.get("suggested_k")
        self.is_suggested = self.suggested_k in self.levels.tolist()
        # In a sweep, this is the parameter whose values give the levels.
        self.parameter: str | None = next(iter(result.attrs["options"].get("sweep", ())), None)
        self.supports = [name for name in SUPPORTS if name in result]

    @lazy
    def replicates(self) -> Floats:
        """Return each replicate's adjusted Rand index with the reference, by level."""
        return self.result["adjusted_rand"].values

    @lazy
    def means(self) -> Floats:
        return defined_mean(self.replicates, 1)

    @lazy
    def noise(self) -> Floats | None:
        """Return each null set's mean, by level."""
        if "null_adjusted_rand" not in self.result or not self.result["null_adjusted_rand"].size:
            return None
        return defined_mean(self.result["null_adjusted_rand"].values, 2)

    @property
    def default_focus(self) -> int:
        """The suggested level, or else the best unproven one, or else the most stable."""
        for k in (self.suggested_k, self.result.attrs.get("best_k")):
            if k in self.levels.tolist():
                return int(np.argmax(self.levels == k))
        proper = (self.levels > 1) & (self.levels < self.result.sizes["leaf"])
        margin = self.means - (0 if self.noise is None else defined_mean(self.noise, 1))
        return int([*closest_first(np.where(proper, margin, np.nan), 1), 0][0])

    def sizes(self, index: int) -> Integers:
        return np.nan_to_num(self.clusters("cluster_size", index)).astype(np.int64)

    def chosen_support(self, asked: str | None) -> str | None:
        if asked is None or asked in self.supports:
            return asked or next(iter(self.supports), None)
        if not self.supports:
            raise InputError('This study has no clade support: that takes `resample="features"`.')
        raise InputError(unknown("support in this study called", asked, self.supports))

    def summary(self, brief: bool = False) -> xr.Dataset:
        result, index = self.result, self.focus
        variables: Variables = {
            "agreement": ("k", self.means),
            "weakest_jaccard": ("k", result["cluster_jaccard"].min("cluster").values),
            "loose": ("leaf", self.leaves("leaf_stability", index) < LOOSE),
            **{name: ("k", result[name].values) for name in _BY_LEVEL if name in result},
            **{name: ("cluster", self.clusters(name, index)) for name in _BY_CLUSTER},
            **{name: result.attrs[name] for name in _ANSWERS if name in result.attrs},
            **self._other_answers(),
            **self._clades(brief),
        }
        if self.noise is not None:
            variables["noise_agreement"] = "k", defined_mean(self.noise, 1)
        if self.parameter and self.is_suggested:
            variables["suggested_setting"] = result["setting"].sel(k=self.suggested_k).item()
        if self.suggested_k is not None:
            is_small = self.sizes(index) < result.attrs["smallest_cluster"]
            variables["set_aside"] = "leaf", is_small[self.membership(index)]
        attributes = {name: result.attrs[name] for name in _ATTRIBUTES if name in result.attrs}
        if self.parameter:
            attributes["parameter"] = self.parameter
        if "clade_transfer" in result and overstates_transfer(result.attrs):
            attributes["overstates_transfer"] = True
        summary = self.cluster_summary().assign(variables).merge(self.cuts.summary())
        return summary.assign_attrs(attributes, support=next(iter(self.supports), ""))

    def _other_answers(self) -> Variables:
        result, variables = self.result, {}
        for name, attribute in (("runner_up", "runners_up"), ("nested", "nested_k")):
            if "structure_p" in result.attrs:
                variables[name] = "k", np.isin(self.levels, result.attrs.get(attribute, []))
        if "candidate_k" not in result:
            return variables
        scores = result["candidate_score"]
        at_their_best = scores.where(scores["k"] == result["candidate_k"]).max("k")
        return variables | {
            "candidate": result["candidate"].values,
            "candidate_k": ("candidate", result["candidate_k"].values),
            "candidate_best_score": ("candidate", at_their_best.values),
            **{
                f"candidate_{name}": result[f"candidate_{name}"].variable.compute()
                for name in ("score", "jaccard", "separation")
            },
        }

    def _clades(self, brief: bool) -> Variables:
        if not self.supports:
            return {}
        support = self.support(self.supports[0])
        is_strong = support >= STRONG_SUPPORT
        # The root is in every tree.
        is_strong[-1] = False
        return {
            "clade_support": ("clade", support),
            "clade_is_strong": ("clade", is_strong),
            "clade_tied": ("clade", self.result["clade_tied"].values),
            **({} if brief else self.clade_members()),
        }


def quantiles(by_level: Floats, low: float, high: float) -> Floats:
    # A level may be all NaN.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanquantile(by_level, [low, high], axis=1)
