"""Compare many hierarchical clusterings at every number of clusters."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "Ensemble",
    "HsimError",
    "HsimWarning",
    "InputError",
    "MatchingMatrix",
    "SimilarityMetrics",
    "Tree",
    "build",
    "compare",
    "consensus",
    "export",
    "findings",
    "info",
    "monitor",
    "open_ensemble",
    "open_result",
    "plot",
    "read_trees",
    "score",
    "similarity_metrics",
    "stability",
    "summarize",
    "verify",
    "write_ensemble",
    "write_report",
]

if TYPE_CHECKING:
    import hsim_dist.plot as plot
    from hsim_dist.errors import HsimError, HsimWarning, InputError
    from hsim_dist.formats.export import export
    from hsim_dist.formats.tree_files import read_trees
    from hsim_dist.jobs.build.job import build
    from hsim_dist.jobs.compare.job import compare
    from hsim_dist.jobs.consensus.job import consensus
    from hsim_dist.jobs.monitor import monitor
    from hsim_dist.jobs.score import score
    from hsim_dist.jobs.stability.job import stability
    from hsim_dist.metrics.matching_matrix import MatchingMatrix
    from hsim_dist.metrics.pair import SimilarityMetrics, similarity_metrics
    from hsim_dist.report.kinds import findings, summarize
    from hsim_dist.report.page import write_report
    from hsim_dist.store.ensemble import Ensemble, open_ensemble
    from hsim_dist.store.ensemble_writer import write_ensemble
    from hsim_dist.store.result import open_result
    from hsim_dist.store.verify import info, verify
    from hsim_dist.trees.tree import Tree
else:
    # Names load on first use, so that one pair needs no Dask and `hsim --help` no NumPy.
    _HOMES = {
        "Ensemble": "store.ensemble",
        "HsimError": "errors",
        "HsimWarning": "errors",
        "InputError": "errors",
        "MatchingMatrix": "metrics.matching_matrix",
        "SimilarityMetrics": "metrics.pair",
        "Tree": "trees.tree",
        "build": "jobs.build.job",
        "compare": "jobs.compare.job",
        "consensus": "jobs.consensus.job",
        "export": "formats.export",
        "findings": "report.kinds",
        "info": "store.verify",
        "monitor": "jobs.monitor",
        "open_ensemble": "store.ensemble",
        "open_result": "store.result",
        "read_trees": "formats.tree_files",
        "score": "jobs.score",
        "similarity_metrics": "metrics.pair",
        "stability": "jobs.stability.job",
        "summarize": "report.kinds",
        "verify": "store.verify",
        "write_ensemble": "store.ensemble_writer",
        "write_report": "report.page",
    }

    def __getattr__(name: str) -> object:
        if name == "plot":
            return _import_module("hsim_dist.plot")
        if name not in _HOMES:
            raise AttributeError(f"module 'hsim_dist' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"hsim_dist.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
