"""Classes written as text, whose spellings may differ in ways that nobody can see."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hsim_dist.arrays import Integers
from hsim_dist.errors import warn

# How R, pandas and spreadsheets write a missing value. "None" or "-" may well be a class.
NO_CLASS = {"NA", "NaN", "nan", "N/A", "#N/A", "<NA>"}
# The soft hyphen, zero-width space, direction marks, word joiner and byte-order mark.
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])


def spelled_alike(cells: Sequence[str], source: str) -> list[str]:
    """The cells, with one spelling for those that look the same."""
    as_seen = {text: _as_seen(text) for text in dict.fromkeys(cells)}
    by_letters: dict[str, str] = {}
    for name in as_seen.values():
        letters = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").rstrip(".")
        # A and a, or Aa and AA, may well be two genotypes.
        if len(name) > 2 and (other := by_letters.setdefault(letters, name)) != name:
            warn(f"{source}: {other!r} and {name!r} are nearly the same, but count as two classes.")
            break
    return [as_seen[text] for text in cells]


def class_codes(classes: Sequence[str]) -> Integers:
    """0, 1, 2, ... in the order of first mention, and -1 for an empty cell."""
    codes: Integers = pd.factorize(np.array([name or None for name in classes], object))[0]
    return codes.astype(np.int64)


def _as_seen(text: str) -> str:
    """With one plain space for any run of spaces, and one encoding of each accented letter."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())
