"""The public functions as callers, type checkers and editors see them."""

import inspect
import subprocess
import sys
import typing

import pytest

import hsim_dist as hs
from hsim_dist.cli.verbs import VERBS
from hsim_dist.options import fields_of
from tests import samples


@pytest.mark.parametrize(
    "verb", ["build", "compare", "score", "stability", "consensus", "monitor", "export"]
)
def test_a_functions_keywords_are_its_options(verb):
    function = getattr(hs, verb)
    hints = typing.get_type_hints(function)
    (keywords,) = typing.get_args(hints.pop("options"))
    options = set(fields_of(VERBS[verb].model))
    assert set(typing.get_type_hints(keywords)) | (hints.keys() & options) == options
    assert options <= inspect.signature(function).parameters.keys()


def test_every_public_name_loads_and_is_documented():
    manual = "".join(page.read_text() for page in samples.ROOT.glob("docs/*.md"))
    for name in hs.__all__:
        assert getattr(hs, name).__doc__
        assert f"hs.{name}" in manual


def test_a_warning_points_at_the_callers_line():
    trees = samples.forest(2, 6)
    with pytest.warns(hs.HsimWarning, match="without a label") as caught:
        hs.score(trees, dict(zip(trees[0].leaves[:4], "xxyy", strict=True)))
    assert caught[0].filename == __file__


@pytest.mark.lint
def test_mypy_flags_a_wrong_keyword_and_knows_what_is_returned(tmp_path):
    (tmp_path / "program.py").write_text(
        "import hsim_dist as hs\n"
        "tree: hs.Tree = hs.build('a.csv', 'trees', methods=['ward'])[0]\n"
        "hs.compare('trees', levels='2-5', workers=2).attrs\n"
        "hs.compare('trees', levls='2-5')\n"
        "hs.stability('a.csv', replicates='many')\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    printed = subprocess.run(command, cwd=samples.ROOT, capture_output=True, text=True).stdout
    errors = [line.split(":")[1] for line in printed.splitlines() if ": error:" in line]
    assert errors == ["4", "5"], printed
