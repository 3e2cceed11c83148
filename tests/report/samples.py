"""Results to report on, made once, and ways to look into figures and pages."""

import json
import warnings
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd

import hsim_dist as hs
from benchmarks.monitor_rates import series
from tests.samples import WINE, forest, linkage

HOSTILE = [
    "</script><b>",
    "<!--<script>",
    '<img src="data:," id=x>',
    "a &amp; b",
    "%{x} $k$",
    "<a href='#'>c</a>",
]
WINE_TABLE = {"standardize": True, "ignore_columns": ["class"]}


def quietly(job, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return job(*arguments, progress=False, **options)


@cache
def wine_trees():
    from scipy.cluster import hierarchy

    table = pd.read_csv(WINE, index_col=0).drop(columns="class")
    rows = (table - table.mean()) / table.std()
    return [
        hs.Tree(
            hierarchy.linkage(rows, method, distance),
            table.index,
            f"{method}-{distance}",
            {"method": method, "distance": distance},
        )
        for method in ("average", "complete", "single")
        for distance in ("euclidean", "cityblock", "correlation")
    ]


@cache
def comparison():
    return quietly(hs.compare, wine_trees(), metrics=["nmi", "adjusted_rand", "cophenetic"])


@cache
def score():
    return quietly(hs.score, wine_trees(), WINE, label_column="class")


@cache
def study():
    sizes = {"replicates": 40, "null_sets": 3, "null_replicates": 5}
    return quietly(hs.stability, WINE, levels="2-6", **sizes, **WINE_TABLE)


@cache
def wide_study():
    """It has more clusters than there are colours."""
    options = {"levels": "9", "method": "ward", "replicates": 20, "null_sets": 0}
    return quietly(hs.stability, WINE, **options, **WINE_TABLE)


@cache
def monitor():
    return quietly(hs.monitor, series(1, "move")[0])


@cache
def study_of_variables():
    options = {"transpose": True, "method": "average", "distance": "correlation", "levels": "2-5"}
    sampling = {"resample": "features", "multiscale": True, "replicates": 20, "null_sets": 0}
    return quietly(hs.stability, WINE, **options, **sampling, **WINE_TABLE)


def run_trees(shift, count=40):
    """Two runs of noisy trees. With `shift`, some leaves sit elsewhere in the second."""
    from scipy.cluster import hierarchy

    rng = np.random.default_rng(0)
    first = rng.normal(size=(24, 6))
    second = np.vstack([rng.normal(size=(4, 6)), first[4:]]) if shift else first
    return [
        hs.Tree(
            hierarchy.linkage(rows + 0.15 * rng.normal(size=rows.shape), "average"),
            name=f"{file}-{at}",
            attrs={"file": file},
        )
        for file, rows in (("run1.t", first), ("run2.t", second))
        for at in range(count)
    ]


@cache
def runs(shift):
    return quietly(hs.compare, run_trees(shift), metrics="robinson_foulds")


def hostile_trees():
    return [
        hs.Tree(linkage(len(HOSTILE), at), HOSTILE, name, {"method": HOSTILE[at % 2]})
        for at, name in enumerate(HOSTILE)
    ]


@cache
def hostile(kind):
    if kind == "comparison":
        return quietly(hs.compare, hostile_trees(), metrics=["adjusted_rand", "cophenetic"])
    if kind == "score":
        return quietly(hs.score, hostile_trees(), np.arange(len(HOSTILE)) % 2)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(HOSTILE), 8)), HOSTILE)
    sampling = {"resample": "features", "replicates": 10, "null_sets": 0}
    return quietly(hs.stability, table, levels="2-3", **sampling)


@cache
def unusual(case):
    trees, stranger = forest(5, 20), hs.Tree(linkage(12, 0), list("abcdefghijkl"), "stranger")
    arguments = {
        "against": (trees[:2], {"against": trees[2:], "metrics": ["purity", "robinson_foulds"]}),
        "one against many": (trees[:1], {"against": trees[1:]}),
        "summary_only": (trees, {"summary_only": True, "metrics": ["rand", "cophenetic"]}),
        "whole trees": (trees, {"metrics": ["robinson_foulds"]}),
        "one tree": (trees[:1], {}),
        "one pair at one level": (trees[:2], {"levels": "3"}),
        "equal trees": ([trees[0].linkage] * 4, {}),
        "distance": (trees, {"metrics": ["variation_of_information"], "levels": "1-20"}),
        "gaps": (
            [*forest(4, 20, share=0.6), stranger],
            {"metrics": ["fowlkes_mallows_z", "mutual_info"], "levels": "1-12"},
        ),
        "nothing shared": ([trees[0], stranger], {"metrics": ["adjusted_rand", "cophenetic"]}),
    }[case]
    return quietly(hs.compare, arguments[0], **arguments[1])


# With the sections that each has figures in.
UNUSUAL = {
    "against": 4,
    "one against many": 2,
    "summary_only": 2,
    "whole trees": 3,
    "one tree": 0,
    "one pair at one level": 2,
    "equal trees": 4,
    "distance": 4,
    "gaps": 4,
    "nothing shared": 0,
}


def trace(figure, name):
    (found,) = figure.select_traces({"name": name})
    return found


def notes(figure):
    return figure.layout.title.subtitle.text.replace("<br>", " ")


class Page(HTMLParser):
    """A written page: its elements, its visible text and its figures."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.text, self.figures, self._open = [], [], [], None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self._open = tag, dict(attributes)
        self.elements.append(self._open)

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open == ("script", {"type": "application/json"}):
            self.figures.append(json.loads(data))
        elif self._open and self._open[0] not in ("script", "style"):
            self.text.append(data)
