"""A lost root, made again from its spare copy and, for an ensemble, from the parts."""

from hsim_dist.errors import DamagedError
from hsim_dist.store.location import Location
from hsim_dist.store.manifest import EnsembleManifest, Manifest, ResultManifest
from hsim_dist.store.part_layout import Part, finished_parts, keeps_order, stored_part
from hsim_dist.store.root import spare_manifest


def rebuilt_manifest(location: Location) -> Manifest:
    spare, names = spare_manifest(location), finished_parts(location)
    if isinstance(spare, ResultManifest):
        return spare
    if isinstance(spare, EnsembleManifest) and _lists_all(spare, names):
        return spare
    if not names:
        raise DamagedError(
            f"{location} has lost its root, and holds no copy of it. Restore its zarr.json from a "
            "backup, or run its job again with overwrite."
        )
    return _from_parts(location, names, spare)


def _lists_all(manifest: EnsembleManifest, names: list[str]) -> bool:
    return set(names) <= {part.name for part in manifest.parts} | manifest.built_parts


def _from_parts(location: Location, names: list[str], spare: Manifest | None) -> EnsembleManifest:
    """Parts are put in the order in which they were written."""
    parts = [stored_part(location, name) for name in names]
    parts.sort(
        key=lambda part: (
            location.modified(part.arrays[-1].key([0, 0] if part.is_packed else [0])),
            part.name,
        )
    )
    parts = _in_order_of_leaves(location, parts)
    trees, leaves, one_leaf_order = set[str](), 0, True
    for part in parts:
        for entry, numbers in part.leaf_numbers(location):
            if entry.name in trees:
                raise DamagedError(
                    f"Two parts of {location} hold a tree named {entry.name!r}, so one is left "
                    "from an earlier ensemble. Move that one out of its folder parts."
                )
            trees.add(entry.name)
            one_leaf_order = one_leaf_order and keeps_order(numbers, leaves)
            leaves = max(leaves, int(numbers.max()) + 1)
    kept = spare if isinstance(spare, EnsembleManifest) else EnsembleManifest()
    return kept.changed(
        complete=True,
        cleared=False,
        parts=parts,
        trees=len(trees),
        leaves=leaves,
        one_leaf_order=one_leaf_order,
    )


def _in_order_of_leaves(location: Location, parts: list[Part]) -> list[Part]:
    """A copy can lose the files' times, but a part's highest leaf number still tells which names
    came before it. In the wrong order, the leaves would get each other's names."""
    highest = {
        part: max(int(numbers.max()) for _, numbers in part.leaf_numbers(location))
        for part in parts
    }
    brought = {part: len(part.read_index(location)[1]) for part in parts}
    if not any(brought.values()):
        return parts
    ordered: list[Part] = []
    named = 0
    while waiting := [part for part in parts if part not in ordered]:
        fitting = [
            part
            for part in waiting
            if (
                highest[part] + 1 == named + brought[part]
                if brought[part]
                else highest[part] < named
            )
        ]
        if not fitting:
            raise DamagedError(f"{location} has lost the part that named some of its leaves.")
        ordered.append(fitting[0])
        named += brought[fitting[0]]
    return ordered
