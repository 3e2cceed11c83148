"""Random Newick trees with all that real files have."""

import copy


def random_tree(leaves, rng):
    """Nested lists of names, in which nodes have two to four children."""
    nodes = list(leaves)
    while len(nodes) > 1:
        count = min(len(nodes), rng.choice([2, 2, 2, 3, 4]))
        nodes.append([nodes.pop(rng.integers(len(nodes))) for _ in range(count)])
    return nodes[0]


def rerooted(tree, rng, moves=3):
    """The same unrooted tree, with its root moved to a nearby node or branch."""
    tree = copy.deepcopy(tree)
    for _ in range(moves):
        child = tree.pop(rng.integers(len(tree)))
        rest = tree if len(tree) > 1 else tree[0]
        tree = [*child, rest] if isinstance(child, list) and rng.random() < 0.7 else [child, rest]
    return tree


def pruned(tree, kept):
    if not isinstance(tree, list):
        return tree if tree in kept else None
    children = [child for child in (pruned(child, kept) for child in tree) if child]
    return children if len(children) > 1 else next(iter(children), None)


def newick(tree, rng):
    """With the children shuffled, and a third of the branches of length 0."""

    def text(node):
        if isinstance(node, list):
            node = f"({','.join(text(node[i]) for i in rng.permutation(len(node)))})"
        return f"{node}:{rng.choice([0, 0.5, 1.25])}"

    return text(tree).rpartition(":")[0] + ";"
