"""A sampler's trace, as RevBayes writes it: a table with tabs, in which one column has trees."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from hsim_dist.errors import InputError, warn

_TREE = re.compile(r"(\[&[RUru]\] ?)?\(")


def is_trace(start: str) -> bool:
    """Judged by a file's first characters: a line of headings, and a tree after a tab below."""
    lines = [line for line in start.split("\n") if line.strip() and not line.startswith("#")]
    return len(lines) > 1 and "\t" in lines[0] and any(map(_TREE.match, lines[1].split("\t")))


def trace_statements(file: TextIO, path: Path) -> Iterator[str]:
    """Each line with only its first cell, the iteration, and its tree left in their places."""
    has_headings = False
    for number, line in enumerate(file, 1):
        cells = line.rstrip("\n").split("\t")
        trees = [column for column, cell in enumerate(cells) if _TREE.match(cell)]
        is_row = bool(line.strip()) and not line.startswith("#")
        if is_row and len(trees) > 1:
            raise InputError(
                f"{path}, line {number:,}, has {len(trees)} columns of trees. Write each column to "
                "a file of its own."
            )
        if is_row and trees:
            before = len("\t".join(cells[: trees[0]])) + 1
            tree = cells[trees[0]].rstrip()
            is_unended = line.endswith("\n") and not tree.endswith(";")
            yield f"{cells[0] if trees[0] else '':<{before}}{tree}{';' if is_unended else ''}\n"
        elif is_row and cells[0][:1].isdigit() and has_headings and line.endswith("\n"):
            raise InputError(f"{path}, line {number:,}, has no tree.")
        else:
            if is_row and "Replicate_ID" in cells:
                warn(
                    f"{path} combines several runs, but is read as one, with one burn-in. To tell "
                    "the runs apart, import the file that RevBayes wrote for each."
                )
            has_headings |= is_row
            yield "\n"
