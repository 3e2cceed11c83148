"""The dimensions and the description of each variable that a study may have."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from hsim_dist.metrics.definitions import METRICS
from hsim_dist.store.metadata import Variable

_LEVEL, _CLUSTER, _LEAF, _CLADE = ("k",), ("k", "cluster"), ("k", "leaf"), ("clade",)
_CANDIDATE = ("candidate", "k")
_RAND = METRICS["adjusted_rand"]


def _named(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name}


def _share(long_name: str) -> dict[str, Any]:
    return {"long_name": long_name, "valid_range": [0, 1]}


_SCORE = _named("score of the cut")
_MEAN_JACCARD = _share("mean Jaccard stability of the main clusters")
_SEPARATION = {"long_name": "1 less the cut's leak over that of noise", "valid_max": 1}
_VARIABLES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "replicate": (("replicate",), {}),
    "adjusted_rand": (("k", "replicate"), _RAND.attributes("{} of a replicate")),
    "membership": (_LEAF, _named("cluster in the reference")),
    "leaf_stability": (_LEAF, _share("share of the replicates that keep the leaf in its cluster")),
    "cluster_size": (_CLUSTER, _named("leaves in the cluster")),
    "cluster_jaccard": (_CLUSTER, _share("Jaccard stability of the cluster")),
    "cluster_replicates": (_CLUSTER, _named("replicates that drew any of the cluster's leaves")),
    "dissolved": (_CLUSTER, _named("replicates that dissolve the cluster")),
    "recovered": (_CLUSTER, _named("replicates that recover the cluster")),
    "pac": (_LEVEL, _share("share of the leaf pairs that are ambiguous")),
    "tied": (_LEVEL, _named("whether tied heights make the cut arbitrary")),
    "largest_cluster": (_LEVEL, _share("share of the leaves in the largest cluster")),
    "linkage": (("clade", "column"), _named("the reference tree in SciPy's form")),
    "clade_tied": (_CLADE, _named("whether the clade is as high as its parent")),
    "clade_transfer": (_CLADE, _share("transfer support")),
    "clade_frequency": (_CLADE, _share("share of the draws of columns that have the clade")),
    "au": (_CLADE, _share("approximately unbiased support")),
    "bp": (_CLADE, _share("bootstrap probability")),
    "si": (_CLADE, _share("selective-inference support")),
    "null_adjusted_rand": (
        ("k", "null_set", "null_replicate"),
        _RAND.attributes("{} of a replicate of noise"),
    ),
    "adjusted_rand_needed": (_LEVEL, _RAND.attributes("{} that a stable level exceeds")),
    "stable": (_LEVEL, _named("whether the clusters come back firmly, and better than in noise")),
    "main_clusters": (_LEVEL, _named("clusters that are too large to be outliers")),
    "mean_jaccard": (_LEVEL, _MEAN_JACCARD),
    "weakest_jaccard": (_LEVEL, _share("lowest Jaccard stability of a main cluster")),
    "separation": (_LEVEL, _SEPARATION),
    "cut_score": (_LEVEL, _SCORE),
    "split_p": (_LEVEL, _share("p-value of the split that makes the level")),
    "candidate_k": (("candidate",), _named("best level of the method")),
    "candidate_score": (_CANDIDATE, _SCORE),
    "candidate_jaccard": (_CANDIDATE, _MEAN_JACCARD),
    "candidate_separation": (_CANDIDATE, _SEPARATION),
}

Values = dict[str, NDArray[Any]]


def described(values: Mapping[str, NDArray[Any]]) -> dict[str, Variable]:
    return {name: (_VARIABLES[name][0], each, _VARIABLES[name][1]) for name, each in values.items()}
