"""Trees and files for the tests."""

from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import hsim_dist as hs

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
WINE = ROOT / "configs" / "data" / "wine.csv"
SHAPES = ("random", "chain", "tied", "inverted")


def linkage(n, seed, shape="random"):
    rng = np.random.default_rng(seed)
    alive, size, rows = rng.permutation(n).tolist(), [1] * n, []
    for row in range(n - 1):
        first = alive.pop(-1 if shape == "chain" else rng.integers(len(alive)))
        second = alive.pop(rng.integers(len(alive)))
        size.append(size[first] + size[second])
        alive.append(n + row)
        rows.append([first, second, row + rng.random(), size[-1]])
    result = np.array(rows, float)
    if shape == "tied":
        result[:, 2] //= 3
    if shape == "inverted":
        result[:, 2] = np.abs(result[:, 2] + rng.normal(0, 2, n - 1))
    return result


def forest(count, n, seed=0, share=1.0):
    """Named trees of every shape, each on a shuffled `share` of n leaves."""
    rng = np.random.default_rng(seed)
    trees = []
    for number in range(count):
        leaves = [f"leaf{leaf}" for leaf in rng.permutation(n)[: round(n * share)]]
        shape = SHAPES[number % len(SHAPES)]
        merges = linkage(len(leaves), rng.integers(2**32), shape)
        trees.append(hs.Tree(merges, leaves, f"t{number}", {"shape": shape}))
    return trees


@st.composite
def named_trees(draw, universe, same_leaves):
    leaves = draw(st.permutations(range(universe)))
    leaves = leaves if same_leaves else leaves[: draw(st.integers(2, universe))]
    merges = linkage(len(leaves), draw(st.integers(0, 2**16)), draw(st.sampled_from(SHAPES)))
    return hs.Tree(merges, leaves)


@st.composite
def tree_pairs(draw, most=12):
    trees = named_trees(draw(st.integers(2, most)), draw(st.booleans()))
    return draw(trees), draw(trees)
