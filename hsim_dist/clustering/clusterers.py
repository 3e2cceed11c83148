"""Clusterers: the built-in methods by name, and users' own functions and estimators."""

import copy
import importlib
import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.identity import clusterer_digest, is_installed, own_code_in
from hsim_dist.errors import InputError, JobError
from hsim_dist.options import unknown
from hsim_dist.trees.linkage import holds_tree
from hsim_dist.trees.tree import Tree, leaf_count

# Tracebacks of the user's own code, as text.
#
# A function that travels to a worker by value loses its file's name, and the worker may lack the
# file. So the driver sends the lines along.

# For a function's name and a line's number: the file, and the line's text.
SourceLines = dict[tuple[str, int], tuple[str, str]]

_NOT_THE_USERS = ("hsim_dist.", "contextlib", "importlib")
_FRAME_WITHOUT_FILE = re.compile(r'^  File "<[^"]*>", line (\d+), in (.+)\n(?!    )', re.MULTILINE)


def source_lines(codes: Iterable[CodeType]) -> SourceLines:
    return {
        (code.co_name, line): (code.co_filename, linecache.getline(code.co_filename, line).strip())
        for code in codes
        for _, _, line in code.co_lines()
        if line
    }


def users_traceback(error: BaseException, sources: SourceLines) -> str:
    """From the first frame that is not this package's."""

    def with_source(frame: re.Match[str]) -> str:
        if (place := (frame[2], int(frame[1]))) not in sources:
            return frame[0]
        file, text = sources[place]
        return f'  File "{file}", line {frame[1]}, in {frame[2]}\n    {text}'.rstrip() + "\n"

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return _FRAME_WITHOUT_FILE.sub(with_source, text).rstrip()


METHODS = ("ward", "average", "complete", "single", "weighted", "centroid", "median", "genie")

_OTHER_NAMES = {"ward.d2": "ward", "upgma": "average", "mcquitty": "weighted"}
_FLAT_METHODS = {
    "kmeans": "sklearn.cluster:KMeans",
    "km": "sklearn.cluster:KMeans",
    "minibatchkmeans": "sklearn.cluster:MiniBatchKMeans",
    "spectral": "sklearn.cluster:SpectralClustering",
    "gmm": "sklearn.mixture:GaussianMixture",
    "gaussianmixture": "sklearn.mixture:GaussianMixture",
    "mclust": "sklearn.mixture:GaussianMixture",
}
_FLAT_WITHOUT_ESTIMATOR = ("pam", "kmedoids", "dbscan", "leiden", "louvain")
# The parameters that make an estimator keep all of its tree.
_WHOLE_TREE = {"compute_full_tree": True, "compute_distances": True}
_LEVEL_PARAMETERS = ("n_clusters", "n_components")


@dataclass(frozen=True, eq=False)
class UserClusterer:
    """A function from rows to a tree, or an estimator, which is never fitted itself."""

    code: Any
    name: str
    digest: str
    sources: SourceLines

    @property
    def is_estimator(self) -> bool:
        return hasattr(self.code, "fit")

    @property
    def level_parameter(self) -> str | None:
        """The estimator's parameter for the number of clusters."""
        if not self.is_estimator:
            return None
        last = _steps(self.code)[-1]
        return next((name for name in _LEVEL_PARAMETERS if hasattr(last, name)), None)

    def tree(self, rows: Floats, seed: int, who: str) -> Tree:
        """The leaves are the rows, in their order. `who` names the rows in errors."""
        with self._reporting_failure(who):
            made = self._fitted(rows, seed) if self.is_estimator else self.code(rows.copy())
        if getattr(made, "shape", None) == (len(rows),):
            raise InputError(
                f"{who}: the clusterer {self.name} gave a label for each row, and not a tree such "
                "as a linkage. For a flat method, give stability an estimator with n_clusters."
            )
        if hasattr(made, "fit") and not holds_tree(made):
            raise InputError(
                f"{who}: the clusterer {self.name} gave a {type(made).__name__} that holds no "
                "tree. Give the estimator itself as the method, not a function that fits it."
            )
        try:
            tree = Tree(made)
        except InputError as error:
            raise InputError(f"{who}: the clusterer {self.name} gave no tree. {error}") from None
        if leaf_count(tree) != len(rows):
            raise InputError(
                f"{who}: the clusterer {self.name} was given {len(rows):,} rows, and gave a tree "
                f"of {leaf_count(tree):,} leaves."
            )
        return _in_row_order(tree)

    def gives_tree(self, rows: Floats, who: str) -> bool:
        """Whether the estimator holds a tree once it is fitted."""
        with self._reporting_failure(who):
            return holds_tree(self._fitted(rows, 0, level=2))

    def partition(self, rows: Floats, level: int, seed: int, who: str) -> Integers:
        """A flat estimator's cluster for each row, numbered by first row from 0."""
        with self._reporting_failure(f"{who}, at k = {level}"):
            model = self._clone(seed, level)
            if hasattr(model, "fit_predict"):
                labels = np.asarray(model.fit_predict(rows.copy()))
            else:
                model.fit(rows.copy())
                has_labels = hasattr(model, "labels_")
                labels = np.asarray(model.labels_ if has_labels else model.predict(rows.copy()))
        _, first_rows, clusters = np.unique(labels, return_index=True, return_inverse=True)
        if labels.shape != (len(rows),) or len(first_rows) > level:
            raise InputError(
                f"{who}: the clusterer {self.name} was to put {len(rows):,} rows into {level} "
                f"clusters, and gave {labels.size:,} labels with {len(first_rows):,} values."
            )
        return first_rows.argsort().argsort()[clusters]

    def _fitted(self, rows: Floats, seed: int, level: int | None = None) -> Any:
        model = self._clone(seed, level)
        model.fit(rows.copy())
        return _steps(model)[-1]

    def _clone(self, seed: int, level: int | None) -> Any:
        model = _unfitted_copy(self.code)
        for step in _steps(model):
            if getattr(step, "random_state", 0) is None:
                step.random_state = seed
        settings: dict[str, Any] = dict(_WHOLE_TREE)
        last = _steps(model)[-1]
        if level and (parameter := self.level_parameter):
            settings[parameter] = level
            settings["distance_threshold"] = None  # the other way to say where to cut
        for name, value in settings.items():
            if hasattr(last, name):
                setattr(last, name, value)
        return model

    @contextmanager
    def _reporting_failure(self, who: str) -> Iterator[None]:
        """The traceback travels as text, since the user's exception may not survive pickling."""
        try:
            yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            trace = users_traceback(error, self.sources)
            raise JobError(f"{who}: the clusterer {self.name} failed.\n{trace}") from None


def clusterer_of(given: Any) -> str | UserClusterer:
    """A built-in method's name, or the user's own code made ready to send to the workers."""
    if isinstance(given, str) and ":" not in given:
        return _method_name(given)
    code = _imported(given) if isinstance(given, str) else given
    if isinstance(code, type) and hasattr(code, "fit"):
        try:
            code = code()
        except TypeError as error:
            raise InputError(
                f"Pass an instance of {code.__name__}, not the class: {error}."
            ) from None
    if not (callable(code) or hasattr(code, "fit")):
        raise InputError(
            "A clusterer is a method's name, a function from rows to a tree, or an estimator with "
            f"a fit method. This is an object of the type {type(code).__name__}."
        )
    named = getattr(code, "func", code)  # a partial has no name of its own
    name = getattr(named, "__name__", type(named).__name__).strip("<>")
    try:
        code = _unfitted_copy(code) if hasattr(code, "fit") else code
    except Exception as error:
        raise InputError(f"The estimator {name} cannot be cloned: {error}") from None
    try:
        cloudpickle.dumps(code)
    except Exception as error:
        raise InputError(
            f"The clusterer {name} cannot be sent to the workers: {error}. Open files and "
            "connections inside the function, not outside it."
        ) from None
    return UserClusterer(code, name, clusterer_digest(code), source_lines(own_code_in(code)))


def _method_name(given: str) -> str:
    name = _OTHER_NAMES.get(given.lower(), given.lower())
    if estimator := _FLAT_METHODS.get("".join(filter(str.isalpha, name))):
        raise InputError(
            f"{given} makes a flat partition and no tree, so it is not a linkage method. "
            f"stability can fit it at each level: give an estimator as the method, as {estimator} "
            "or as an object."
        )
    if name in _FLAT_WITHOUT_ESTIMATOR:
        raise InputError(
            f"{given} makes a flat partition and no tree, so it is not a linkage method."
        )
    if name == "ward.d":
        raise InputError(
            "R's ward.D is not offered: it leaves the distances unsquared. The method ward is R's "
            "ward.D2, which gives another tree."
        )
    if name not in METHODS:
        raise InputError(f"{unknown('method', name, METHODS)} Or name your own, as module:name.")
    return name


def _imported(reference: str) -> Any:
    module_name, _, path = (part.strip() for part in reference.partition(":"))
    if not all(part.isidentifier() for part in f"{module_name}.{path}".split(".")):
        raise InputError(f"{reference!r} is not of the form module:name, such as mine:cluster.")
    # A console script, unlike `python`, does not look in the current folder by itself.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        found = module = importlib.import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise InputError(
                f"{reference}: there is no module {missing!r}, installed or in the current "
                "folder. Write its name without .py."
            ) from None
        trace = users_traceback(error, {})
        raise InputError(f"{reference}: importing the module failed.\n{trace}") from None
    for name in path.split("."):
        if not hasattr(found, name):
            raise InputError(f"{reference}: the module {module_name} has no {path!r}.")
        found = getattr(found, name)
    if not is_installed(module_name):  # so the workers need not find the file
        cloudpickle.register_pickle_by_value(module)
    return found


def _steps(estimator: Any) -> list[Any]:
    """Those of a pipeline, or the estimator alone."""
    return [step for _, step in getattr(estimator, "steps", [("", estimator)])]


def _unfitted_copy(estimator: Any) -> Any:
    if hasattr(estimator, "__sklearn_clone__"):  # also clones the estimators within it
        return estimator.__sklearn_clone__()
    if hasattr(estimator, "get_params"):
        return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))
    return copy.deepcopy(estimator)


def _in_row_order(tree: Tree) -> Tree:
    """A tree may list its leaves in another order, if it names them by their row numbers."""
    n = leaf_count(tree)
    if tree.leaves is None or set(tree.leaves) != set(map(str, range(n))):
        return tree
    numbers = np.concatenate([np.array(tree.leaves, np.int64), np.arange(n, 2 * n)])
    linkage = tree.linkage.copy()
    linkage[:, :2] = numbers[linkage[:, :2].astype(np.int64)]
    return Tree(linkage, attrs=tree.attrs)
