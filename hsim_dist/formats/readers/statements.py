"""Newick text, NEXUS commands and samplers' traces as a stream of statements."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import refuse_past_memory
from hsim_dist.kernels.parsing import newick

NEWICK, NEXUS, TRACE = "Newick", "NEXUS", "a trace of trees"

# This many characters are read at a time.
PIECE = 2**20
_BYTES_FOR_A_CHARACTER = 20


class Statement(NamedTuple):
    """Tokens up to a semicolon. `body` is their first parenthesis, or else their end."""

    first: int
    body: int
    end: int
    # The words and comments before the body.
    words: list[str]
    comments: list[str]


class Origin(NamedTuple):
    """Where in which file some text starts."""

    path: Path
    format: str
    line: int = 1
    column: int = 1

    def after(self, text: bytes) -> "Origin":
        """Give the place that follows some text."""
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
        """Give each statement that has its semicolon."""
        firsts = np.concatenate([[0], self.semicolons + 1])[:-1]
        stops = np.append(np.flatnonzero(self.kinds == newick.OPEN), len(self.kinds))
        bodies = np.minimum(stops[stops.searchsorted(firsts)], self.semicolons)
        counts = bodies - firsts
        heads = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
        tokens = zip(self.kinds[heads].tolist(), self.words.take(heads).to_pylist(), strict=True)
        for first, body, end in np.column_stack([firsts, bodies, self.semicolons]).tolist():
            statement = Statement(first, body, end, [], [])
            for _, (kind, word) in zip(range(body - first), tokens, strict=False):
                some = statement.comments if kind == newick.COMMENT else statement.words
                some.append(_SIGNS.get(kind, word))
            yield statement

    def has_tree(self, statement: Statement) -> bool:
        """Say whether a statement has a parenthesis."""
        return bool(self.kinds[statement.body] == newick.OPEN)

    def spelling(self, token: int) -> str:
        """Give a token's text, without its quotes or brackets."""
        word: str = _SIGNS.get(int(self.kinds[token])) or self.words[token].as_py()
        return word

    def fault(self, token: int, reason: str) -> InputError:
        """Make the error for a fault at a token, with its line and column."""
        at = self.origin.after(self.text[: self.places[token]])
        return InputError(
            f"{at.path} cannot be read as {at.format}: at line {at.line:,}, column {at.column:,}, "
            f"{reason}"
        )


class Sign(str):
    """Punctuation, which a quoted word of the same spelling is not."""


_SIGNS = dict(zip(range(newick.OPEN, newick.EQUALS + 1), map(Sign, "(),:;="), strict=True))


def tokens_in(pieces: Iterable[str], origin: Origin) -> Iterator[Tokens]:
    """Tokenize text in batches. Each statement is whole in one, which ignores what follows."""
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


_TREE = re.compile(r"(\[&[RUru]\] ?)?\(")
# Counts or a name may come before a tree. A heading such as "height (cm)" starts none.
_NEWICK_START = re.compile(r"[(\[]|[^,;()]*\([^()]*[,(]")


def text_format(start: str) -> str | None:
    """Tell Newick, NEXUS and traces by a file's first characters. Any other text gives None."""
    if start[:6].upper() == "#NEXUS":
        return NEXUS
    lines = [line for line in start.split("\n") if line.strip() and not line.startswith("#")]
    has_headings = len(lines) > 1 and "\t" in lines[0] and not _has_tree_cell(lines[0])
    if has_headings and not start.startswith(("(", "[")) and _has_tree_cell(lines[1]):
        return NEWICK if all(map(str.isdigit, lines[0].split())) else TRACE
    return NEWICK if _NEWICK_START.match("\n".join(lines)) else None


def _has_tree_cell(line: str) -> bool:
    return any(map(_TREE.match, line.split("\t")))


def trace_statements(file: TextIO, path: Path) -> Iterator[str]:
    """Give each line of a trace with only its iteration and its tree left in their places."""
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


_TREE_COMMANDS = {"TREE", "TREE*", "UTREE", "UTREE*"}
_COMMANDS_OF_TREES = {*_TREE_COMMANDS, "TRANSLATE", "TITLE", "LINK", "BEGIN", "END", "ENDBLOCK"}


# What the labels in a tree stand for. Any other label but a number stands for itself.
Taxa = dict[str, str]
_NO_TAXA: Taxa = {}


class Commands:
    """Follows a file's statements. `taxa` is replaced, never changed, when the labels change."""

    def __init__(self) -> None:
        self.taxa = _NO_TAXA
        self._block = self._title = ""
        self._taxa_by_title: dict[str, list[str]] = {}
        self._listed: list[str] = []

    def tree_name(self, tokens: Tokens, statement: Statement) -> str | None:
        """Give the name in a tree statement, which may be empty. Follow any other command."""
        words = statement.words
        if self._block == "TREES":  # A stray word must not hide a tree.
            words = list(dropwhile(lambda word: word.upper() not in _COMMANDS_OF_TREES, words))
        if not words:
            return None
        if self._block == "TREES" and words[0].upper() in _TREE_COMMANDS:
            name = [word for word in words[1:] if not (isinstance(word, Sign) and word == "=")]
            return " ".join(name[1:] if name[:1] == ["*"] else name)
        if not tokens.is_cut:
            self._follow(tokens, statement._replace(words=words))
        return None

    def _follow(self, tokens: Tokens, statement: Statement) -> None:
        words = statement.words
        command = words[0].upper()
        # What comes before a block, such as #NEXUS, has no semicolon of its own.
        may_begin = not self._block or command in ("BEGIN", "#NEXUS")
        if may_begin and len(words) > 1 and words[-2].upper() == "BEGIN":
            self._block, self._title = words[-1].upper(), ""
            self._use(self._listed, {})
            return
        match self._block, command:
            case _, "END" | "ENDBLOCK":
                self._block = ""
            case ("TAXA", "TAXLABELS") | ("TREES", "TRANSLATE") if tokens.has_tree(statement):
                raise tokens.fault(
                    statement.body,
                    "there is a '(' among the taxa. End their list with a semicolon, and put "
                    "single quotes around a name with parentheses.",
                )
            case "TAXA", "TITLE":
                self._title = words[-1].upper()
            case "TAXA", "TAXLABELS":
                self._listed = self._taxa_by_title[self._title] = words[1:]
            case "TREES", "LINK" if words[-1].upper() in self._taxa_by_title:
                self._use(self._taxa_by_title[words[-1].upper()], {})
            case "TREES", "TRANSLATE":
                self._use(self._listed, _translation(tokens, statement))

    def _use(self, listed: list[str], translation: dict[str, str]) -> None:
        """Read a label as a key of the translation, else as a taxon's name, else as its number."""
        by_number = {str(number): name for number, name in enumerate(listed, 1)}
        by_name = {name: name for name in (*listed, *translation.values())}
        self._listed, self.taxa = listed, by_number | by_name | translation


def _translation(tokens: Tokens, statement: Statement) -> dict[str, str]:
    entries: list[list[str]] = [[]]
    for word in statement.words[1:]:
        if isinstance(word, Sign) and word == ",":
            entries.append([])
        else:
            entries[-1].append(word)
    for entry in entries:
        if len(entry) not in (0, 2):
            raise tokens.fault(
                statement.first,
                f"the TRANSLATE table has the entry {' '.join(entry)[:80]!r}, which is not a key "
                "and a name. Put a comma after each name, and quotes around one with spaces.",
            )
    return {entry[0]: entry[1] for entry in entries if entry}
