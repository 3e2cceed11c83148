"""Ensembles whose trees partly agree."""

import warnings

import numpy as np
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist.trees.tree import added_merges, tree_with_polytomies
from tests.oracles import consensus as oracle

QUIET = {"progress": False, "workers": 1}


def alike_trees(count, n, seed=0, share=1.0, polytomies=0.0, noise=0.15):
    """Trees of the same points under fresh noise, each on a shuffled `share` of them."""
    rng = np.random.default_rng(seed)
    points, trees = rng.normal(size=(n, 2)), []
    for number in range(count):
        rows = rng.permutation(n)[: round(n * share)]
        noisy = points[rows] + rng.normal(0, noise, (len(rows), 2))
        linkage = hierarchy.linkage(noisy, ("average", "single", "ward")[number % 3])
        added = np.append(rng.random(len(rows) - 2) < polytomies, False)
        trees.append(tree_with_polytomies(linkage, added, [f"s{r}" for r in rows], f"t{number}"))
    return trees


def as_sets(tree):
    return oracle.as_sets(tree.linkage, tree.leaves, added_merges(tree))


def clades_in(result):
    """Each row's leaves."""
    return oracle.clades_by_row(result.linkage.values, result.leaf.values.tolist())


def read_newick(folder, *texts):
    (folder / "trees.nwk").write_text("\n".join(texts))
    with warnings.catch_warnings(action="ignore"):
        return hs.read_trees(folder / "trees.nwk")
