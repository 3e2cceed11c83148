from pathlib import Path
import numpy as np
from hsim_dist.trees.tree import Tree


def iter_trees(paths, leaves=None):
    for path in map(Path, paths):
        loaded = np.load(path)
        if path.suffix == ".npz":
            yield from (Tree(loaded[key], leaves, key) for key in loaded)
        else:
            yield Tree(loaded, leaves, path.stem)


def read_trees(path, *, leaves=None):
    return list(iter_trees([path], leaves))
