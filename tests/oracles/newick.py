"""Random Newick text, and what DendroPy reads from it."""

import dendropy


def random_tree(random, names, lengths):
    """Nested (children or name, length), with polytomies and nodes of one child."""
    nodes = [(name, lengths()) for name in random.sample(names, len(names))]
    while len(nodes) > 1:
        random.shuffle(nodes)
        count = random.choice([1, 2, 2, 2, 2, 3, 5])
        nodes = [(nodes[:count], lengths()), *nodes[count:]]
    return nodes[0]


def spelled(random, node):
    """As text, with the children in a random order and with stray comments and spaces."""
    content, length = node

    def gap():
        return random.choice(["", "", "", " ", "\n", "[&rate={1,2};[x]'] "])

    if isinstance(content, str):
        text = content if content.isalnum() else "'" + content.replace("'", "''") + "'"
    else:
        children = [spelled(random, child) for child in random.sample(content, len(content))]
        text = f"({','.join(children)}){random.choice(['', '', '0.95', '80/99'])}"
    return f"{gap()}{text}{gap()}" + ("" if length is None else f":{gap()}{length}{gap()}")


def leaves_and_clades(text):
    """For each tree, its leaves in order and each clade's greatest distance to a leaf."""
    options = {"preserve_underscores": True, "suppress_leaf_node_taxa": True}
    for tree in dendropy.TreeList.get(data=text, schema="newick", **options):
        below, height, clades = {}, {}, {}
        for node in tree.postorder_node_iter():
            children = node.child_nodes()
            below[node] = frozenset([node.label] if not children else []).union(
                *(below[child] for child in children)
            )
            height[node] = max((height[child] + _length(child) for child in children), default=0)
            if len(children) > 1:
                clades[below[node]] = height[node]
        yield tuple(leaf.label for leaf in tree.leaf_node_iter()), clades


def _length(node):
    return node.num_child_nodes() != 1 if node.edge.length is None else node.edge.length
