import inspect
import json
import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose

import hsim_dist as hs
from hsim_dist.cli.job_file import read_job_file, run_job_file
from hsim_dist.cli.main import hsim as command
from tests import samples
from tests.oracles import levels as oracle
from tests.running import HSIM, contents, hsim


def call(*arguments):
    """The command in this process, which is quicker where the exit code is not the point."""
    command.main([str(argument) for argument in arguments], standalone_mode=False)


@pytest.fixture
def configs(tmp_path):
    return shutil.copytree(samples.ROOT / "configs", tmp_path / "configs")


def test_quickstart_gives_rs_values_and_can_run_twice(configs, tmp_path, capsys):
    done = hsim("run", configs / "quickstart.toml")
    assert "ward-euclidean / " in done.stdout
    assert str(tmp_path / "output/wine-report.html") in done.stdout
    assert "Left out" in done.stderr
    store = tmp_path / "output/wine-comparison.zarr"
    finished = contents(store)
    call("run", configs / "quickstart.toml")
    assert contents(store) == finished
    call("export", store, "-o", tmp_path / "scores.csv", "--metrics", "adjusted_rand")
    found = pd.read_csv(tmp_path / "scores.csv").replace("-euclidean", "", regex=True)
    expected = pd.read_csv(samples.DATA / "wine_levels.csv").replace("ward.D2", "ward")
    both = expected.merge(found, on=["tree_a", "tree_b", "k"])
    assert len(both) > 60
    assert_allclose(both.adjusted_rand_x, both.adjusted_rand_y, atol=1e-7)
    capsys.readouterr()
    call("info", store, "--json")
    facts = json.loads(capsys.readouterr().out)
    assert (facts["trees"], facts["complete"], facts["progress"]["fraction"]) == (10, True, 1)


def test_import_append_compare_and_score(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linkages = np.array([samples.linkage(12, seed) for seed in range(4)])
    np.save("[bold]one.npy", linkages[0])
    np.savez("named.npz", two=linkages[1])
    zarr.create_array("stack.zarr", data=linkages[2:])
    for _ in range(2):
        call("import", "[bold]one.npy", "named.npz", "-o", "trees")
    with pytest.raises(hs.HsimError, match="holds other trees"):
        call("import", "stack.zarr", "-o", "trees")
    for _ in range(2):
        call("import", "stack.zarr", "-o", "trees", "--append")
    trees = hs.open_ensemble("trees")
    assert_allclose([tree.linkage for tree in trees], linkages)
    call("compare", "trees", "-o", "result", "--metrics=nmi", "--metrics=rand", "--levels=2,5-6")
    assert "[bold]one / " in capsys.readouterr().out
    expected = oracle.curve("nmi", trees[0], trees[3], [2, 5, 6])
    assert_allclose(hs.open_result("result").nmi[:, 0, 3], expected, atol=1e-7)
    pd.DataFrame({"leaf": range(12), "class": trees[1].cut(4)}).to_csv("labels.csv", index=False)
    call("score", "trees", "--labels", "labels.csv", "--id-column", "leaf", "-o", "scores")
    best = next(line for line in capsys.readouterr().out.splitlines() if "two" in line)
    assert "k = 4" in best


def test_bad_input_gets_one_line_and_exit_code_2(tmp_path):
    np.save(tmp_path / "bad.npy", [[0, 1, 1, 2], [0, 3, 2, 3]])
    for arguments, message in [
        (("import", tmp_path / "bad.npy", "-o", tmp_path / "out"), "row 1"),
        (("compare", tmp_path / "absent", "-o", tmp_path / "out"), "no store at"),
        (
            ("compare", tmp_path, "-o", tmp_path / "out", "--workers", "many"),
            "workers cannot be 'many'",
        ),
        (("run", tmp_path / "absent.toml"), "Cannot read the job file"),
    ]:
        done = hsim(*arguments, code=2)
        assert message in done.stderr
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not (tmp_path / "out").exists()


def test_a_terminal_gets_a_bar_with_rate_and_time_left(tmp_path):
    hs.write_ensemble(tmp_path / "trees", samples.forest(50, 10))
    ours, theirs = pty.openpty()
    arguments = ["compare", tmp_path / "trees", "-o", tmp_path / "out", "--tile", "2"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*HSIM, *arguments], stdout=theirs, stderr=theirs, env=environment):
        shown = b""
        while b"Result:" not in shown and b"Error" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert all(part.encode() in shown for part in ["━", "pairs/s", " left"])


def test_help_imports_nothing_heavy():
    for arguments in (
        ["--help"],
        ["compare", "--help"],
        ["stability", "--help"],
        ["run", "--help"],
    ):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *HSIM[1:], *arguments],
            capture_output=True,
            text=True,
        )
        assert "Usage: hsim" in done.stdout
        assert "numpy" not in done.stderr


@pytest.mark.parametrize("verb", ["build", "compare", "score", "stability"])
def test_an_option_has_one_name_everywhere(verb):
    parameters = inspect.signature(getattr(hs, verb)).parameters.values()
    keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    flags = {p.name for p in command.get_command(None, verb).params}
    assert keywords - flags == {"client"}
    assert flags - keywords <= {"data", "trees", "labels", "out"}


def test_the_public_names_are_those_listed():
    assert all(getattr(hs, name) for name in hs.__all__)
    assert dir(hs) == sorted([*hs.__all__, "__version__"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[compair]", "no table 'compair'. Did you mean 'compare'"),
        ("[compare]\nout = 'r'\nmetric = 'nmi'", r"\[compare\]: There is no option 'metric'"),
        ("[compare]\nout = 'r'\nmetrics = ['nni']", r"\[compare\]: There is no metric 'nni'"),
        ("[compare]\nout = 'r'\nlevels = '2..5'", "levels cannot be"),
        ("[compare]\noutput = 'r'", "out is required. There is no key 'output'"),
        ("[compare]\nout = 3", "must be a path"),
        ("[cluster]\nworker = 2", "Did you mean 'workers'"),
        ("[cluster]\nbatch = 'slurm'\nmemory = '1GB'", "either interface or host"),
        ("[compare", "not valid TOML"),
    ],
)
def test_a_bad_job_file_is_refused_before_its_first_step(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(f"[build]\ndata = '{samples.WINE}'\nout = 'trees'\n{text}")
    with pytest.raises(hs.HsimError, match=message):
        run_job_file(tmp_path / "job.toml", {})
    assert not (tmp_path / "trees").exists()


def test_job_files_as_windows_saves_them_with_paths_relative_to_the_file(tmp_path):
    text = "[report]\nout = 'r.html'\n[cluster]\nworkers = 3\n"
    text += "[compare]\ntrees = 'a'\nagainst = '../b'\nout = 'c'\n"
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    first, second = read_job_file(tmp_path / "job.toml", {}).steps
    assert first.options == {"workers": 3, "against": str(tmp_path.parent / "b")}
    assert second.paths == {"result": (str(tmp_path / "c"),), "out": str(tmp_path / "r.html")}
    overridden = read_job_file(tmp_path / "job.toml", {"scheduler": "127.0.0.1:1"}).steps[0]
    assert overridden.options.keys() == {"scheduler", "against"}


def test_a_dry_run_of_a_job_file_writes_nothing(configs, capsys):
    call("run", configs / "quickstart.toml", "--dry-run")
    assert "trees: 10" in capsys.readouterr().out
    assert not (configs.parent / "output").exists()


def test_every_shipped_job_file_loads():
    files = [*samples.ROOT.glob("configs/*.toml"), *samples.ROOT.glob("workflows/*/*.toml")]
    jobs = {file.stem: read_job_file(file, {}) for file in files}
    assert jobs["s3"].steps[1].paths["trees"] == "s3://my-bucket/wine-bootstrap.zarr"
    assert jobs["slurm"].batch.jobs == 8


def test_attributes_as_flags_and_the_builds_that_info_lists(configs, tmp_path, capsys):
    build = ("build", configs / "data/wine.csv", "-o", tmp_path / "trees", "--methods", "ward")
    call(*build, "--attrs", "scale=raw,top=5", "--attrs", "batch=007", "--attrs", "site=Cork, IE")
    attrs = hs.open_ensemble(tmp_path / "trees")[0].attrs
    assert {"scale": "raw", "top": 5, "batch": "007", "site": "Cork, IE"}.items() <= attrs.items()
    for bad, reason in [("scale", "key=value"), ("a=1,a=2", "given twice")]:
        with pytest.raises(hs.InputError, match=reason):
            call(*build, "--attrs", bad)
    call(*build, "--append", "--standardize", "--attrs", "scale=z")
    builds = hs.info(tmp_path / "trees")["builds"]
    assert [build["options"]["standardize"] for build in builds] == [False, True]
    call("info", tmp_path / "trees")
    assert "build 2: " in capsys.readouterr().out
