"""The verbs, as both the command line and job files know them. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hsim_dist.errors import log

if TYPE_CHECKING:
    from hsim_dist.options import Options


class Alarm(SystemExit):
    """A finding that `summarize --check` must not let pass. It is no failure of the command."""

    def __init__(self) -> None:
        super().__init__(3)


class NothingToDo(SystemExit):
    """There are no trees yet. The command ends well, and steps that need them do not run."""

    def __init__(self) -> None:
        log("There are no trees yet: nothing to do.")
        super().__init__(0)


@dataclass(frozen=True)
class Verb:
    """`source` names what it reads. `makes` names the source that its output can be for a later
    step. `needs` are further required paths, with their help."""

    help: str
    source: str
    metavar: str
    options: str
    out_help: str | None = None
    makes: str | None = None
    needs: Mapping[str, str] = field(default_factory=dict)

    @property
    def takes_several(self) -> bool:
        return self.metavar.endswith("...")

    @property
    def model(self) -> "type[Options]":
        module, name = self.options.split(":")
        model: type[Options] = getattr(import_module(f"hsim_dist.{module}"), name)
        return model


_ENSEMBLE, _RESULT = "The ensemble store to write.", "The result store to write."

# In the order in which a job file runs them.
VERBS = {
    "import": Verb(
        "Read tree files, or tables of partitions or ranks, into an ensemble.",
        "files",
        "FILE...",
        "formats.options:ImportOptions",
        _ENSEMBLE,
        "trees",
    ),
    "build": Verb(
        "Cluster a table into an ensemble.",
        "data",
        "TABLE",
        "jobs.options:BuildOptions",
        _ENSEMBLE,
        "trees",
    ),
    "compare": Verb(
        "Compare every pair of trees: level by level, at a height, or whole.",
        "trees",
        "TREES",
        "jobs.options:CompareOptions",
        _RESULT,
        "result",
    ),
    "score": Verb(
        "Score every tree against known classes.",
        "trees",
        "TREES",
        "jobs.options:ScoreOptions",
        _RESULT,
        "result",
        {"labels": "A table with each leaf's name and class."},
    ),
    "consensus": Verb(
        "Find the clusters and clades that the trees agree on.",
        "trees",
        "TREES",
        "jobs.options:ConsensusOptions",
        _RESULT,
        "result",
    ),
    "monitor": Verb(
        "Hold each tree against those before it, and find what changed.",
        "trees",
        "TREES",
        "jobs.options:MonitorOptions",
        _RESULT,
        "result",
    ),
    "stability": Verb(
        "Find how many clusters of a table are real, and which.",
        "data",
        "TABLE",
        "jobs.options:StabilityOptions",
        _RESULT,
        "result",
    ),
    "verify": Verb(
        "Read every checksum of a store.", "store", "STORE", "cli.options:VerifyOptions"
    ),
    "report": Verb(
        "Write one or more results as one HTML page.",
        "result",
        "RESULT...",
        "report.options:ReportOptions",
        "The .html file to write.",
    ),
    "export": Verb(
        "Write a result or an ensemble as a plain file.",
        "result",
        "STORE",
        "formats.options:ExportOptions",
        "The file to write: .csv or .parquet for a result, .npz, .nwk or .nex for trees. "
        "A consensus or a study gives its tree as .nwk or .nex.",
    ),
    "info": Verb(
        "Show what a store holds and how far its job is.",
        "store",
        "STORE",
        "cli.options:InfoOptions",
    ),
    "summarize": Verb(
        "Print the findings of one or more results.",
        "result",
        "RESULT...",
        "cli.options:SummarizeOptions",
    ),
}


def perform(verb: str, paths: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """Carry out a verb. `options` holds only those that the user gave."""
    VERBS[verb].model.checked(options)  # before the slow imports
    getattr(import_module("hsim_dist.cli.actions"), f"do_{verb}")(**paths, options=options)
