"""Nearest neighbours, the weighted graph that they make, and its Paris hierarchy.

Only the four basic operations are used, in a fixed order, so every machine gets the same bits.
Unsigned indices spare the test for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Floats, Indices, Integers
from hsim_dist.kernels.clustering.linking import TIE
from hsim_dist.kernels.compiling import in_place_kernel

# This many candidates are ruled out together.
_RUN = 64


@in_place_kernel
def offer_candidates(
    bounds: NDArray[np.float32],
    scale: float,
    ceilings: Floats,
    places: Integers,
    queries: Integers,
    candidates: Integers,
    points: Floats,
    nearest: Indices,
    squares: Floats,
) -> None:
    """Put the candidates into the sorted lists of the queries at `places`, where they belong.

    `bounds[i, j]` is safely below `scale` times the squared distance, and no bound above a query's
    ceiling can be a neighbour's. Both only say which distances are worth computing, so their
    rounding never shows. Of equally near candidates, the one with the lower number comes first.
    """
    last = nearest.shape[1] - 1
    for i in range(len(places)):
        place = places[i]
        own, own_bounds = queries[place], bounds[i]
        rows, lengths = nearest[place], squares[place]
        reach = np.float32(min(lengths[last] * scale, ceilings[i]))
        for start in range(0, len(candidates), _RUN):
            first, stop = np.uint64(start), np.uint64(min(start + _RUN, len(candidates)))
            has_hit = False
            for at in range(first, stop):
                has_hit |= own_bounds[at] <= reach
            for at in range(first, stop if has_hit else first):
                if own_bounds[at] > reach or candidates[at] == own:
                    continue
                other, square, rank = candidates[at], 0.0, last + 1
                for column in range(points.shape[1]):
                    apart = points[own, column] - points[other, column]
                    square += apart * apart
                while rank and (
                    square < lengths[rank - 1]
                    or (square == lengths[rank - 1] and other < rows[rank - 1])
                ):
                    rank -= 1
                    if rank < last:
                        rows[rank + 1], lengths[rank + 1] = rows[rank], lengths[rank]
                if rank <= last:
                    rows[rank], lengths[rank] = other, square
                    reach = min(reach, np.float32(lengths[last] * scale))


@in_place_kernel
def first_drawn(
    kept: Indices,
    kept_lengths: Floats,
    drawn: Integers,
    place_of: NDArray[np.int32],
    nearest: Indices,
    lengths: Floats,
) -> None:
    """Fill in each drawn row's first drawn neighbours, by their places among the drawn rows.

    A row that was not drawn has the place -1. Where neighbours run out, the last length is -1.
    """
    count = nearest.shape[1]
    for place in range(len(drawn)):
        row, found = np.uint64(drawn[place]), 0
        for rank in range(kept.shape[1]):
            other = place_of[kept[row, rank]]
            nearest[place, np.uint64(found)] = other
            lengths[place, np.uint64(found)] = kept_lengths[row, rank]
            found += other >= 0
            if found == count:
                break
        if found < count:
            lengths[place, count - 1] = -1


@in_place_kernel
def renumber(nearest: Indices, order: Integers, number_of: NDArray[np.int32], out: Indices) -> None:
    """Number the rows breadth first, and list their neighbours by those numbers in `out`.

    That puts neighbours close together in memory. `number_of` comes as -1 throughout.
    """
    numbered = start = 0
    for number in range(len(nearest)):
        if number == numbered:
            while number_of[start] >= 0:
                start += 1
            order[numbered], number_of[start] = start, numbered
            numbered += 1
        for rank in range(nearest.shape[1]):
            other = nearest[order[number], rank]
            if number_of[other] < 0:
                order[numbered], number_of[other] = other, numbered
                numbered += 1
            out[number, rank] = number_of[other]


@in_place_kernel
def undirected_graph(
    nearest: Indices, lengths: Floats, starts: Integers, ends: Indices, strengths: Floats
) -> None:
    """Weigh the edges, and list each at both of its rows. Those of row r begin at `starts[r]`.

    The weights follow UMAP's (McInnes, Healy and Melville 2018). A neighbour that is x farther than
    the nearest, in units of the mean x of its row, gets (1 + x / 4) ** -8. That stands in for
    exp(-2x), whose last bit depends on the machine. Two rows that give each other a and b get one
    edge of a + b - ab. `lengths` is overwritten, and `starts` comes as n + 2 zeros.
    """
    (n, count), weights = nearest.shape, lengths
    for row in range(n):
        least, total = lengths[row, 0], 0.0
        for rank in range(count):
            total += lengths[row, rank] - least
        unit = 4 * total / count or 1.0
        for rank in range(count):
            base = unit / (unit + (lengths[row, rank] - least))
            square = base * base
            weights[row, rank] = (square * square) * (square * square)
    for row in range(n):
        starts[row + 2] += count
        for rank in range(count):
            other, back = nearest[row, rank], 0
            for at in range(count):
                back += (at + 1) * (nearest[other, at] == row)
            if back == 0:
                starts[other + 2] += 1
            elif row < other:
                a, b = weights[row, rank], weights[other, back - 1]
                # The sign marks an edge that both of its rows list already.
                weights[row, rank] = weights[other, back - 1] = a * b - (a + b)
    for row in range(n):
        starts[row + 2] += starts[row + 1]
    for row in range(n):
        for rank in range(count):
            other, weight, end = nearest[row, rank], weights[row, rank], np.uint64(starts[row + 1])
            ends[end], strengths[end] = other, abs(weight)
            starts[row + 1] += 1
            if weight > 0:
                end = np.uint64(starts[other + 1])
                ends[end], strengths[end] = row, weight
                starts[other + 1] += 1


@in_place_kernel
def paris_merges(
    starts: Integers,
    ends: Indices,
    strengths: Floats,
    cluster_of: Indices,
    links: Integers,
    sums: Floats,
    pairs: Integers,
    heights: Floats,
) -> tuple[int, bool]:
    """Merge clusters along a nearest-neighbour chain until no edge joins two of them.

    Gives the number of merges, and whether one had a rival. `pairs` gets a row from each side of
    every merge, `heights` the unsorted heights, and `cluster_of` each row's part of the graph.
    The graph is overwritten. `links` (7 by n + 1) and `sums` (4 by n) are scratch space of zeros.

    A cluster's edges lie in the stretches of `ends` that its rows began with, which form a linked
    list. They are added up by the cluster at their other end only when the chain visits it.
    """
    n = len(cluster_of)
    chain, touched, sizes, next_row = links[0], links[1], links[2], links[3]
    stops, next_stretch, last_stretch = links[4], links[5], links[6]
    degrees, between, chain_ratios, made_at = sums[0], sums[1], sums[2], sums[3]
    total = 0.0
    for row in range(n):
        cluster_of[row], sizes[row], next_row[row] = row, 1, row
        stops[row], next_stretch[row], last_stretch[row] = starts[row + 1], -1, row
        for edge in range(starts[row], starts[row + 1]):
            degrees[row] += strengths[edge]
        total += degrees[row]

    merges = depth = lowest = 0
    met_tie = False
    while lowest < n:
        if depth == 0:
            if sizes[lowest] == 0:
                lowest += 1
                continue
            chain[0], chain_ratios[0], depth = lowest, 0.0, 1
        tip = chain[depth - 1]

        # The tip counts as met already, so that the edges within it are dropped.
        between[tip], count, stretch = 1.0, 0, tip
        while stretch >= 0:
            for at in range(np.uint64(starts[stretch]), np.uint64(stops[stretch])):
                other = cluster_of[ends[at]]
                touched[np.uint64(count)] = other
                count += between[other] == 0
                between[other] += strengths[at]
            stretch = next_stretch[stretch]
        between[tip] = 0

        nearest, best, second, stretch, done = tip, 0.0, 0.0, tip, 0
        while True:
            first = starts[stretch]
            room = min(starts[stretch + 1] - first, count - done)
            for offset in range(room):
                end, place = np.uint64(touched[np.uint64(done + offset)]), np.uint64(first + offset)
                ends[place], strengths[place] = end, between[end]
                ratio, between[end] = between[end] / degrees[end], 0.0
                second = max(second, min(ratio, best))
                nearest = np.int64(end) if ratio > best else nearest
                best = max(best, ratio)
            stops[stretch], done = first + room, done + room
            if done == count:
                break
            stretch = next_stretch[stretch]
        next_stretch[stretch], last_stretch[tip] = -1, stretch
        if count == 0:
            sizes[tip] = depth = 0
            continue

        # The sign of a size marks a cluster on the chain, to which only rounding could lead back.
        met_tie |= second * TIE >= best
        if sizes[nearest] > 0 and best / degrees[tip] > chain_ratios[depth - 1]:
            sizes[tip] = -abs(sizes[tip])
            chain[depth], chain_ratios[depth] = nearest, best / degrees[tip]
            depth += 1
            continue

        depth -= 2
        kept, gone = chain[depth], tip
        if abs(sizes[kept]) < abs(sizes[gone]):
            kept, gone = gone, kept
        made_at[kept] = max(1 / (total * chain_ratios[depth + 1]), made_at[kept], made_at[gone])
        pairs[merges, 0], pairs[merges, 1], heights[merges] = kept, gone, made_at[kept]
        merges += 1
        row = gone
        for _ in range(abs(sizes[gone])):
            cluster_of[row], row = kept, next_row[row]
        next_row[kept], next_row[gone] = next_row[gone], next_row[kept]
        next_stretch[last_stretch[kept]], last_stretch[kept] = gone, last_stretch[gone]
        sizes[kept], sizes[gone] = abs(sizes[kept]) + abs(sizes[gone]), 0
        degrees[kept] += degrees[gone]
    return merges, met_tie
