"""Importing tree files into an ensemble."""

from collections.abc import Sequence

from hsim_dist.errors import InputError
from hsim_dist.formats.tree_files import TreeFiles
from hsim_dist.formats.tree_options import ImportOptions
from hsim_dist.store.catalog import Catalog
from hsim_dist.store.ensemble_writer import add_trees
from hsim_dist.store.location import StoreLike, locate


def import_trees(files: Sequence[str], store: StoreLike, options: ImportOptions) -> Catalog:
    """It can be run again: the trees that the ensemble has are passed over."""
    location = locate(store)
    if inside := [source for source in map(locate, files) if location.holds(source)]:
        raise InputError(f"The output {location} overlaps the input {inside[0]}. Choose another.")
    trees = TreeFiles(files, options.leaves, options, options.attrs).trees
    return add_trees(
        location, trees, append=options.append, overwrite=options.overwrite, repeatable=True
    )
