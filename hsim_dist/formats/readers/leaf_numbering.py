"""Numbers for the leaves of a Newick or NEXUS file, in order of their names and not of the file."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hsim_dist.arrays import Indices, Integers
from hsim_dist.formats.readers.nexus import Taxa
from hsim_dist.formats.readers.statements import Tokens
from hsim_dist.kernels.newick import NO_TOKEN
from hsim_dist.trees.spellings import loosely


class _Known(NamedTuple):
    """`numbers` has each label's place in `names`."""

    taxa: Taxa
    labels: pa.Array
    numbers: Indices
    names: NDArray[np.object_]


class LeafNumbering:
    """Keeps the labels that it last met, since most files repeat them. Threads may share it."""

    def __init__(self) -> None:
        self._known: _Known | None = None

    def numbered(
        self, tokens: Tokens, labels: Integers, taxa: Taxa
    ) -> tuple[NDArray[np.object_], Indices]:
        """The distinct names and then the empty one, and the place there of each label's token."""
        missing = labels == NO_TOKEN
        texts = tokens.words.take(pa.array(labels, mask=missing if missing.any() else None))
        texts, known = texts.fill_null(""), self._known
        places = compute.index_in(texts, known.labels) if known and known.taxa is taxa else None
        if known is None or places is None or places.null_count:
            encoded = texts.dictionary_encode()
            places, names = encoded.indices, list(map(taxa.name_of, encoded.dictionary.to_pylist()))
            if None in names:
                token = labels[(places.to_numpy() == names.index(None)).argmax()]
                reason = f"the leaf {tokens.spelling(token)} is not among the taxa that it lists."
                raise tokens.fault(token, reason)
            known = self._known = _Known(taxa, encoded.dictionary, *_in_order(names))
        return known.names, known.numbers.take(places.to_numpy())


def _in_order(names: list[str | None]) -> tuple[Indices, NDArray[np.object_]]:
    """The order is the same for all spellings of the names."""
    table = [*sorted(set(filter(None, names)), key=lambda name: (loosely(name), name)), ""]
    place = {name: place for place, name in enumerate(table)}
    return np.array([place[name or ""] for name in names], np.uint32), np.array(table, object)
