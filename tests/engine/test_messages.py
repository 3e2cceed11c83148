"""Messages read right in Python and on the command line, whatever the user's names are."""

import ast
import re

import pytest

import hsim_dist as hs
from hsim_dist.cli.verbs import VERBS
from hsim_dist.errors import warn
from hsim_dist.options import fields_of
from tests import samples
from tests.running import hsim

NAME = "red\x1b[31m\x9b\r\u202e" + "long name " * 100_000


def assert_readable(text):
    assert "red" in text
    assert len(text) < 10_000
    assert text.replace("\n", "").isprintable()


def test_errors_and_warnings_escape_and_shorten_names():
    assert_readable(str(hs.InputError(f"There is no {NAME}.")))
    with pytest.warns(hs.HsimWarning) as caught:
        warn(NAME.replace(" ", ""))
    assert_readable(str(caught[0].message))


def test_commands_escape_and_shorten_names(tmp_path):
    trees = [hs.Tree(samples.linkage(6, seed), name=f"{NAME}{seed}") for seed in range(3)]
    store = tmp_path / "red\x1b[31m"
    hs.write_ensemble(store, [hs.Tree(t.linkage, name=t.name, attrs={NAME: NAME}) for t in trees])
    assert_readable(hsim("compare", store, "-o", tmp_path / "result").stdout)
    hs.compare(store, store.with_suffix(".zarr"), where={NAME: NAME})
    assert_readable(hsim("info", store.with_suffix(".zarr")).stdout)


def test_a_command_turns_keywords_into_flags(tmp_path):
    (tmp_path / "t.csv").write_text("name,x,y\na,1.5,2\nb,,3\n")
    error = hsim("build", tmp_path / "t.csv", "-o", tmp_path / "trees", code=2).stderr
    assert re.search(r"with --ignore-columns\. .* --missing drop, .* --missing pairwise\.", error)


def messages():
    """Yields the strings of the library, but for its docstrings."""
    for file in (samples.ROOT / "hsim_dist").rglob("*.py"):
        if file.parent.name != "cli" and file.name != "batch.py":
            nodes = list(ast.walk(ast.parse(file.read_text())))
            docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(getattr(node, "value", None), str) and id(node) not in docstrings:
                    yield f"{file.name}:{node.lineno}", node.value


def test_the_library_names_options_by_their_keywords():
    options = {name for verb in VERBS.values() for name in fields_of(verb.model)}
    flag = re.compile(rf"--(no-)?({'|'.join(options).replace('_', '-')})\b")
    known = options | {"out", "labels", "all_leaves"}
    assert not [
        where
        for where, text in messages()
        if flag.search(text) or set(re.findall(r"`([a-z_]+)(?:=[^`]+)?`", text)) - known
    ]
