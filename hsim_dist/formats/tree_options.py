"""The options of reading tree files, and of importing them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from hsim_dist.options import IS_PATH, Attributes, Options


def _share_or_count(burn_in: float) -> float:
    if burn_in > 1 and burn_in % 1:
        raise ValueError("it should be a whole number of trees, or a share below 1")
    return burn_in


class TreeFileOptions(Options):
    leaves: Annotated[str | None, IS_PATH] = None
    """A file of leaf names, for trees that come without."""
    burn_in: Annotated[float, Field(ge=0), AfterValidator(_share_or_count)] = 0
    """How many trees to leave out at the start of each file. Below 1 it is a share of the file's
    trees, rounded down."""
    thin: Annotated[int, Field(ge=1)] = 1
    """Keep one tree in this many from each file, starting with the first after the burn-in."""
    loose_names: bool = False
    """Match leaf names that differ only by underscore and space, or by case."""


class ImportOptions(TreeFileOptions):
    attrs: Attributes = {}
    """Attributes for every tree that is imported, such as scale=log."""
    append: bool = False
    """Add the trees to those that the ensemble has. Identical ones are passed over."""
    overwrite: bool = False
    """Replace the store at the output."""
