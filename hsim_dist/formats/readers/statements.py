"""Newick or NEXUS text as statements, each up to its semicolon, about a megabyte at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError
from hsim_dist.formats.files import refuse_past_memory
from hsim_dist.kernels import newick

PIECE = 2**20  # characters
_BYTES_FOR_A_CHARACTER = 20


class Statement(NamedTuple):
    """`words` and `comments` are those before `body`: its first parenthesis, or else its end."""

    first: int
    body: int
    words: list[str]
    comments: list[str]


@dataclass(frozen=True)
class Origin:
    """Where in which file some text starts."""

    path: Path
    format: str
    line: int = 1
    column: int = 1

    def after(self, text: bytes) -> "Origin":
        lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        column = len(text[text.rfind(b"\n") + 1 :].decode()) + (1 if lines else self.column)
        return Origin(self.path, self.format, self.line + lines, column)


class Tokens:
    """The tokens of some text. With `is_cut`, it ends a file and lacked its semicolon."""

    def __init__(self, text: bytes, origin: Origin, is_cut: bool = False) -> None:
        self.text, self.origin, self.is_cut = text, origin, is_cut
        kinds, letters = np.empty((2, len(text) + 1), np.uint8)
        places, ends = np.empty((2, len(text) + 1), np.int64)
        count = newick.tokenize(np.frombuffer(text, np.uint8), kinds, places, ends, letters)
        self.kinds, self.places = kinds[:count], places[: count + 1]
        self.words = pa.LargeStringArray.from_buffers(
            count, pa.py_buffer(ends), pa.py_buffer(letters)
        )
        self.semicolons: Integers = np.flatnonzero(self.kinds == newick.SEMICOLON)

    def statements(self) -> Iterator[Statement]:
        firsts = np.concatenate([[0], self.semicolons + 1])[:-1]
        stops = np.append(np.flatnonzero(self.kinds == newick.OPEN), len(self.kinds))
        bodies = np.minimum(stops[stops.searchsorted(firsts)], self.semicolons)
        counts = bodies - firsts
        heads = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
        tokens = zip(self.kinds[heads].tolist(), self.words.take(heads).to_pylist(), strict=True)
        for first, body in zip(firsts.tolist(), bodies.tolist(), strict=True):
            statement = Statement(first, body, [], [])
            for _, (kind, word) in zip(range(body - first), tokens, strict=False):
                is_comment = kind == newick.COMMENT
                (statement.comments if is_comment else statement.words).append(
                    _SIGNS.get(kind, word)
                )
            yield statement

    def has_tree(self, statement: Statement) -> bool:
        return bool(self.kinds[statement.body] == newick.OPEN)

    def spelling(self, token: int) -> str:
        word: str = _SIGNS.get(int(self.kinds[token])) or self.words[token].as_py()
        return word

    def fault(self, token: int, reason: str) -> InputError:
        at = self.origin.after(self.text[: self.places[token]])
        return InputError(
            f"{at.path} cannot be read as {at.format}: at line {at.line:,}, column {at.column:,}, "
            f"{reason}"
        )


class Sign(str):
    """Punctuation, which a quoted word of the same spelling is not."""


_SIGNS = {
    newick.OPEN: Sign("("),
    newick.CLOSE: Sign(")"),
    newick.COMMA: Sign(","),
    newick.COLON: Sign(":"),
    newick.SEMICOLON: Sign(";"),
    newick.EQUALS: Sign("="),
}


def tokens_in(pieces: Iterable[str], origin: Origin) -> Iterator[Tokens]:
    """Each statement is whole in one of the batches, which ignore what follows their last."""
    waiting: list[bytes] = []
    size, wanted = 0, PIECE
    for piece in pieces:
        waiting.append(piece.encode())
        size += len(waiting[-1])
        if size >= wanted:
            refuse_past_memory(_BYTES_FOR_A_CHARACTER * size, f"A statement in {origin.path}")
            tokens = Tokens(b"".join(waiting), origin)
            yield tokens
            rest, origin = _rest(tokens)
            # Doubling keeps the time linear where one statement is longer than a piece.
            waiting, size, wanted = [rest], len(rest), max(PIECE, 2 * len(rest))
    tokens = Tokens(b"".join(waiting), origin)
    yield tokens
    rest, origin = _rest(tokens)
    if rest.strip():
        yield _cut_statement(rest, origin)


def _rest(tokens: Tokens) -> tuple[bytes, Origin]:
    used = tokens.places[tokens.semicolons[-1]] + 1 if len(tokens.semicolons) else 0
    return tokens.text[used:], tokens.origin.after(tokens.text[:used])


def _cut_statement(rest: bytes, origin: Origin) -> Tokens:
    tokens = Tokens(rest, origin)
    scanned = tokens.places[-1]
    if b";" in rest[scanned:]:
        what = "comment" if rest[scanned] == ord("[") else "quote"
        raise tokens.fault(len(tokens.kinds), f"a {what} starts that is never closed.")
    return Tokens(rest[:scanned] + b"\n;", origin, is_cut=True)
