"""Clustering the graph of nearest neighbours: the Paris hierarchy, and Leiden's partitions."""

import random
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.clustering.distances import distances_between, imported
from hsim_dist.clustering.linking import (
    Distances,
    Merged,
    expanded,
    leaf_pairs,
    link_distances,
    sorted_linkage,
)
from hsim_dist.clustering.neighbors import Neighbors, Search
from hsim_dist.errors import InputError
from hsim_dist.kernels.clustering.distances import group_means, pair_sums
from hsim_dist.kernels.clustering.graphs import paris_merges, renumber, undirected_graph
from hsim_dist.kernels.clustering.linking import TIE

RESOLUTIONS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0)
MOST_PARTS = 10_000

# Where the rows are no points, the parts' means are placed by about this many of them.
_ROWS_FOR_MEANS = 1500
_LEIDEN_ITERATIONS = 2
# igraph has one source of random numbers for the whole process.
_SEEDING = threading.Lock()


class Graph(NamedTuple):
    """Each edge is listed at both of its vertices. Those of vertex v begin at `starts[v]`."""

    starts: Integers
    ends: Indices
    weights: Floats
    vertex_of_node: NDArray[np.int32]
    node_of_vertex: Integers


def graph_of(neighbors: Neighbors) -> Graph:
    """Join each node to its neighbours, by edges that weigh less the longer they are."""
    n, count = neighbors.nodes.shape
    nearest, order = np.empty((n, count), np.uint32), np.empty(n, np.int64)
    vertex_of = np.full(n, -1, np.int32)
    renumber(neighbors.nodes, order, vertex_of, nearest)
    starts = np.zeros(n + 2, np.int64)
    ends, weights = np.empty(2 * n * count, np.uint32), np.empty(2 * n * count)
    undirected_graph(nearest, neighbors.lengths.take(order, axis=0), starts, ends, weights)
    return Graph(starts[:-1], ends[: starts[n]], weights[: starts[n]], vertex_of, order)


def paris_forest(graph: Graph) -> tuple[Integers, Floats, Indices, bool]:
    """Make a Paris tree of each connected part of the graph, which is overwritten.

    Gives a node from each side of every merge, the unsorted heights, each node's part, and whether
    a merge had a rival.
    """
    n = len(graph.starts) - 1
    pairs, heights, tree_of = np.empty((n, 2), np.int64), np.empty(n), np.empty(n, np.uint32)
    scratch = np.zeros((7, n + 1), np.int64), np.zeros((4, n))
    merges, met_tie = paris_merges(*graph[:3], tree_of, *scratch, pairs, heights)
    pairs = graph.node_of_vertex[pairs[:merges]]
    return pairs, heights[:merges], tree_of[graph.vertex_of_node], met_tie


def paris(search: Search, rows: Integers, neighbors: int, who: str, check_ties: bool) -> Merged:
    """Link these rows of the search's table (Bonald, Charpentier, Galland and Hollocou 2018)."""
    nodes, node_of = search.nodes_of(rows)
    if len(nodes) == 1:
        return Merged(expanded(np.empty((0, 4)), node_of), False)
    pairs, heights, tree_of, met_tie = paris_forest(graph_of(search.among(nodes, neighbors)))
    if len(pairs) < len(nodes) - 1:
        part_of = pd.factorize(tree_of)[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(part_of), prepend=-1))
        top = _link_parts(search, nodes, part_of, who)
        # Their merges come above all others, at two to three times the greatest height.
        lifted = heights.max() * (2 + top[:, 2] / (top[-1, 2] or 1))
        pairs = np.concatenate([pairs, firsts[leaf_pairs(top)]])
        heights = np.concatenate([heights, lifted])
    linkage = sorted_linkage(pairs, heights)
    if check_ties and not met_tie and neighbors < len(nodes) - 1:
        lengths = search.among(nodes, neighbors + 1).lengths
        met_tie = bool((lengths[:, -1] <= lengths[:, -2] * TIE).any())
    return Merged(linkage if nodes is rows else expanded(linkage, node_of), met_tie)


def leiden(
    search: Search, rows: Integers, neighbors: int, resolutions: Sequence[float], seed: int
) -> list[Integers]:
    """Label these rows at each resolution of modularity (Traag, Waltman and van Eck 2019)."""
    nodes, node_of = search.nodes_of(rows)
    if len(nodes) == 1:
        return [node_of for _ in resolutions]
    graph = graph_of(search.among(nodes, neighbors))
    network, vertices = as_igraph(graph), graph.vertex_of_node[node_of]
    return [leiden_labels(*network, each, seed)[vertices] for each in resolutions]


def as_igraph(graph: Graph) -> tuple[Any, list[float]]:
    """Give the graph as igraph's, and the weights of its edges."""
    n = len(graph.starts) - 1
    origins = np.repeat(np.arange(n), np.diff(graph.starts))
    once = origins < graph.ends
    edges = zip(origins[once].tolist(), graph.ends[once].tolist(), strict=True)
    return import_igraph().Graph(n, edges), graph.weights[once].tolist()


def leiden_labels(network: Any, weights: list[float], resolution: float, seed: int) -> Integers:
    """Run Leiden once, and label the vertices."""
    igraph = import_igraph()
    with _SEEDING:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            found = network.community_leiden(
                "modularity", weights, resolution, n_iterations=_LEIDEN_ITERATIONS
            )
        finally:
            igraph.set_random_number_generator(random)
    return np.array(found.membership)


def import_igraph() -> Any:
    try:
        return imported("igraph")
    except ImportError:
        raise InputError(
            "leiden needs igraph: pip install 'hsim_dist[leiden]'. The method paris clusters the "
            "same graph, and needs nothing more."
        ) from None


def _link_parts(search: Search, nodes: Integers, part_of: Integers, who: str) -> Floats:
    """Link the parts that no edge joins, by average linkage of their means."""
    count = int(part_of.max()) + 1
    if count > MOST_PARTS:
        raise InputError(
            f"{who}: the graph of neighbours falls into {count:,} parts, and paris can join up to "
            f"{MOST_PARTS:,}. Raise `neighbors`."
        )
    if search.points is not None:
        squares = pair_sums(group_means(search.points, part_of, count, nodes), False)
    else:
        # From distances alone, it is the mean square between two parts less half that within each.
        by_part, sizes = np.argsort(part_of, kind="stable"), np.bincount(part_of)
        ranks = np.arange(len(nodes)) - np.repeat(sizes.cumsum() - sizes, sizes)
        some = np.sort(by_part[ranks % -(-len(nodes) // _ROWS_FOR_MEANS) == 0])
        rows, parts = search.rows[nodes[some]], part_of[some]
        lengths = distances_between(search.table, rows, rows, search.distance, who)
        means = group_means((lengths / (lengths.max() or 1)) ** 2, parts, count)
        means = group_means(means.T, parts, count)
        between = means - (means.diagonal() + means.diagonal()[:, None]) / 2
        squares = between[np.triu_indices(count, 1)].clip(0)
    return link_distances(Distances(np.sqrt(squares), count, np.arange(count)), "average").linkage
