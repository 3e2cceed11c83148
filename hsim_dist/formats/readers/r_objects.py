"""R's hclust objects in .rds and .RData files, alone or in lists."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rdata
from rdata.parser import CharFlags, RObject, RObjectType

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.formats.tree_names import Found

_ADVICE = "Convert other trees with as.hclust(), or write a phylo object with ape's write.tree()."
_SAYS_NOTHING = (None, "", "unknown", "UTF-8", "ANSI_X3.4-1968", "ASCII", "US-ASCII")


def read_r(path: Path) -> Iterator[Found]:
    """Read the hclust objects in an R file.

    Only their parts are converted: a workspace may hold what rdata cannot convert, and its
    conversion of a list would drop elements whose names are empty or repeated.
    """
    refuse_past_memory(path.stat().st_size, path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")  # It warns of the suffix.
        parsed = rdata.parser.parse_file(path)
    root = parsed.object
    _recode_text(root, parsed.extra.encoding)
    is_workspace = root.info.type is RObjectType.LIST
    variables = list(_pairs(root)) if is_workspace else [("", root)]
    trees, others = [], []
    for name, value in variables:
        # Lists in a workspace may have elements of the same name.
        prefix = name if len(variables) > 1 or _is_hclust(value) else ""
        for full_name, part in _parts(prefix, value):
            if _is_hclust(part):
                trees.append(_found(part, full_name, is_name_chosen=part is not value))
            else:
                others.append(full_name or name or "an unnamed object")
    if not trees:
        raise InputError(f"{path} holds no hclust object. {_ADVICE}")
    if others:
        warn(f"{path}: left out what is not an hclust object: {listed(others)}.")
    return iter(trees)


def _recode_text(root: RObject, native: str | None) -> None:
    """Put the text of a file from Windows into UTF-8.

    R takes what it marks as Latin-1 to be CP1252. Unmarked text that is not UTF-8 is in the
    encoding that the file names, and files from before R 3.6 name none.
    """
    waiting: list[Any] = [root]
    seen = set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, RObject) and value.info.type is not RObjectType.CHAR:
            waiting += value.value, value.attributes, value.tag, value.referenced_object
        elif isinstance(value, RObject) and value.value and not value.value.isascii():
            is_latin = bool(value.info.gp & CharFlags.LATIN1)
            if is_latin or value.value.decode(errors="ignore").encode() != value.value:
                encoding = "cp1252" if is_latin or native in _SAYS_NOTHING else str(native)
                value.value = value.value.decode(encoding, "backslashreplace").encode()
            value.info.gp = CharFlags.UTF8


def _parts(name: str, value: RObject) -> Iterator[tuple[str, RObject]]:
    """Find each hclust within a value, and each largest part that holds none, with its name."""
    parts: list[tuple[str, RObject]] = []
    if value.info.type is RObjectType.VEC and not _is_hclust(value):
        for position, (key, element) in enumerate(_elements(value)):
            joined = f"{name}.{key}" if key else f"{name}_{position}"
            parts += _parts(joined if name else key, element)
    yield from parts if any(_is_hclust(part) for _, part in parts) else [(name, value)]


def _found(hclust: RObject, name: str, is_name_chosen: bool) -> Found:
    fields = dict(_elements(hclust))
    merge, height = np.asarray(_converted(fields["merge"])), _converted(fields["height"])
    labels = _converted(fields.get("labels"))
    attrs = {
        key: str(value[0])
        for key, field in (("method", "method"), ("distance", "dist.method"))
        if (value := _converted(fields.get(field))) is not None and len(value) == 1
        if isinstance(value[0], str)  # NA is no text.
    }
    leaves = None if labels is None else labels.tolist()
    merges = np.column_stack([merge, np.ma.filled(height.astype(float), np.nan)])
    return Found(merges, name, leaves, attrs, is_name_chosen)


def _is_hclust(value: RObject) -> bool:
    return "hclust" in _text_attribute(value, "class")


def _elements(vector: RObject) -> Iterator[tuple[str, RObject]]:
    names = _text_attribute(vector, "names") or [""] * len(vector.value)
    return zip(names, vector.value, strict=True)


def _text_attribute(value: RObject, name: str) -> list[str]:
    texts = _converted(dict(_pairs(value.attributes)).get(name))
    return [] if texts is None else [text or "" for text in texts.tolist()]


def _pairs(link: RObject | None) -> Iterator[tuple[str, RObject]]:
    """Give the names and values of a pairlist, in which R keeps attributes and workspaces."""
    while link is not None and link.info.type is RObjectType.LIST:
        value, rest = link.value
        yield str(_converted(link.tag)), value
        link = rest


def _converted(value: RObject | None) -> Any:
    if value is None:
        return None
    converted = rdata.conversion.convert(value, default_encoding="utf-8")
    return getattr(converted, "values", converted)  # A vector with names comes as a DataArray.
