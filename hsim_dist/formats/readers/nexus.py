"""The commands of a NEXUS file that bear on its trees: blocks, taxa and translation tables."""

from dataclasses import dataclass, field
from itertools import dropwhile

from hsim_dist.formats.readers.statements import Sign, Statement, Tokens

_TREE_COMMANDS = {"TREE", "TREE*", "UTREE", "UTREE*"}
_COMMANDS_OF_TREES = {*_TREE_COMMANDS, "TRANSLATE", "TITLE", "LINK", "BEGIN", "END", "ENDBLOCK"}


@dataclass(frozen=True, eq=False)
class Taxa:
    """What the labels in a tree stand for. In plain Newick, each stands for itself."""

    names: dict[str, str] = field(default_factory=dict)

    def name_of(self, label: str) -> str | None:
        """None for a number that should be among the file's taxa, and is not."""
        if label in self.names:
            return self.names[label]
        return None if self.names and label.isdigit() else label


class Commands:
    """Follows a file's statements. `taxa` is replaced, never changed, when the labels change."""

    def __init__(self) -> None:
        self.taxa = Taxa()
        self._block = self._title = ""
        self._taxa_by_title: dict[str, list[str]] = {}
        self._listed: list[str] = []

    def tree_name(self, tokens: Tokens, statement: Statement) -> str | None:
        """The name that a tree statement gives, which may be empty; None for any other."""
        words = statement.words
        if self._block == "TREES":  # a stray word must not hide a tree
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
            case "TAXA", "TITLE":
                self._title = words[-1].upper()
            case "TAXA", "TAXLABELS":
                _refuse_parenthesis(tokens, statement)
                self._listed = self._taxa_by_title[self._title] = words[1:]
            case "TREES", "LINK" if words[-1].upper() in self._taxa_by_title:
                self._use(self._taxa_by_title[words[-1].upper()], {})
            case "TREES", "TRANSLATE":
                _refuse_parenthesis(tokens, statement)
                self._use(self._listed, _translation(tokens, statement))

    def _use(self, listed: list[str], translation: dict[str, str]) -> None:
        """A label is first a key of the translation, then a taxon's name, and then its number."""
        by_number = {str(number): name for number, name in enumerate(listed, 1)}
        by_name = {name: name for name in (*listed, *translation.values())}
        self._listed, self.taxa = listed, Taxa(by_number | by_name | translation)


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


def _refuse_parenthesis(tokens: Tokens, statement: Statement) -> None:
    if tokens.has_tree(statement):
        raise tokens.fault(
            statement.body,
            "there is a '(' among the taxa. End their list with a semicolon, and put single "
            "quotes around a name with parentheses.",
        )
