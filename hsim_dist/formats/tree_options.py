"""The options of reading tree files, and of importing them."""

from typing import Annotated

from hsim_dist.options import IS_PATH, Options


class TreeFileOptions(Options):
    leaves: Annotated[str | None, IS_PATH] = None
    """A file of leaf names, for trees that come without."""


class ImportOptions(TreeFileOptions):
    append: bool = False
    """Add the trees to those that the ensemble has. Identical ones are passed over."""
    overwrite: bool = False
    """Replace the store at the output."""
