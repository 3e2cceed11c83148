"""A stability study, as slowly and plainly as its definitions read. Imports nothing from hsim_dist.

A replicate is a pair: the rows that it drew, ascending, and the linkage of those.
"""

from itertools import combinations

import numpy as np
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score


def clusters(rows, linkage, k):
    """Sets of rows, in order of their first."""
    alive = {node: frozenset([int(row)]) for node, row in enumerate(rows)}
    for node, (left, right, *_) in enumerate(linkage[: len(rows) - k], len(rows)):
        alive[node] = alive.pop(int(left)) | alive.pop(int(right))
    return sorted(alive.values(), key=min)


def clades(linkage):
    nodes = [frozenset([leaf]) for leaf in range(len(linkage) + 1)]
    for left, right, *_ in linkage:
        nodes.append(nodes[int(left)] | nodes[int(right)])
    return nodes[len(linkage) + 1 :]


def labels(partition):
    return {leaf: number for number, members in enumerate(partition) for leaf in members}


def at_level(reference, replicates, k):
    own = clusters(range(len(reference) + 1), reference, k)
    return of_partitions(own, [clusters(*replicate, k) for replicate in replicates])


def partition(rows, row_labels):
    """Sets of rows, in order of their first."""
    return sorted(
        (frozenset(rows[row_labels == label].tolist()) for label in set(row_labels)), key=min
    )


def of_partitions(own, cuts):
    n, own_labels = sum(map(len, own)), labels(own)
    scores, jaccards, stays = [], [[] for _ in own], [[] for _ in range(n)]
    for cut in cuts:
        drawn = labels(cut)
        scores.append(adjusted_rand_score([own_labels[leaf] for leaf in drawn], [*drawn.values()]))
        for number, whole in enumerate(own):
            if members := whole & drawn.keys():
                overlaps = [len(members & other) / len(members | other) for other in cut]
                jaccards[number].append(max(overlaps))
                for leaf in members:
                    stays[leaf].append(leaf in cut[np.argmax(overlaps)])
    return {
        "adjusted_rand": scores,
        "membership": [own_labels[leaf] for leaf in range(n)],
        "cluster_size": [len(members) for members in own],
        "cluster_jaccard": [np.mean(values) if values else np.nan for values in jaccards],
        "cluster_replicates": [len(values) for values in jaccards],
        "dissolved": [sum(value <= 0.5 for value in values) for values in jaccards],
        "recovered": [sum(value > 0.75 for value in values) for values in jaccards],
        "leaf_stability": [np.mean(values) if values else np.nan for values in stays],
        "largest_cluster": max(map(len, own)) / n,
        "pac": pac(n, [labels(cut) for cut in cuts]),
    }


def pac(n, cuts):
    ambiguous = []
    for a, b in combinations(range(n), 2):
        if together := [cut[a] == cut[b] for cut in cuts if a in cut and b in cut]:
            ambiguous.append(0.1 < sum(together) / len(together) <= 0.9)
    return np.mean(ambiguous)


def clade_frequency(reference, linkages):
    found = [set(clades(linkage)) for linkage in linkages]
    return [np.mean([clade in some for some in found]) for clade in clades(reference)]


def multiscale_fit(frequency, scales, replicates):
    """au, bp and si of one clade."""
    usable = (frequency > 0.001) & (frequency < 0.999)
    if usable.sum() < 3:
        return [float(frequency.mean() >= 0.5)] * 3
    bp, r = frequency[usable], scales[usable]
    z = -norm.ppf(bp)
    root_weight = np.sqrt(replicates * norm.pdf(z) ** 2 / (bp * (1 - bp)))
    terms = np.column_stack([np.sqrt(r), 1 / np.sqrt(r)])
    v, c = np.linalg.lstsq(terms * root_weight[:, None], z * root_weight)[0]
    return [norm.cdf(c - v), norm.cdf(-v - c), np.clip(1 - norm.cdf(v - c) / norm.cdf(-c), 0, 1)]


def leak(square, labels, smallest, scale):
    """A cut's leak and balance, for distances without ties."""
    n, count = len(square), min(scale, len(square) - 1)
    reaches = np.sort(square)[:, min(max(smallest - 1, 2), 10, n - 1)]
    broken = total = 0
    for row in range(n):
        nearest = sorted((other for other in range(n) if other != row), key=square[row].__getitem__)
        longest = 0.3 * scale * max(reaches[row], np.median(reaches))
        for rank, other in enumerate(nearest[:count]):
            weight = count - rank if square[row, other] <= longest else 0
            total += weight
            broken += weight * (labels[row] != labels[other])
    balance = np.mean([labels[a] != labels[b] for a in range(n) for b in range(a)])
    return broken / total / balance, balance
