"""Users' own clusterers: functions, and estimators in scikit-learn's style."""

import copy
import hashlib
import importlib
import inspect
import pickle
import sys
import traceback
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.identity import is_installed, pickled, private_copy, read_code
from hsim_dist.clustering.linking import clade_keys
from hsim_dist.clustering.table import Draw, Table
from hsim_dist.errors import ClustererError, HsimError, InputError, JobError, warn
from hsim_dist.lazy import IMPORTING
from hsim_dist.options import unknown
from hsim_dist.trees.linkage import holds_tree
from hsim_dist.trees.tree import NO_HEIGHTS, Tree, is_marked, leaf_count

# The end of a digest where the probe showed nothing, since the clusterer failed or was random.
UNKNOWN_BEHAVIOUR = "000000"

# The probe travels with every task, so a wide table gives it fewer rows.
_PROBE_ROWS, _FEWEST_PROBE_ROWS, _PROBE_VALUES = 100, 16, 2**17
_PROBE_RUNS = 3
# These parameters make an estimator keep all of its tree.
_WHOLE_TREE = {"compute_full_tree": True, "compute_distances": True}
_LEVEL_PARAMETERS = ("n_clusters", "n_components")
_DISTANCE_PARAMETERS = ("metric", "dissimilarity", "distance")
_NOT_THE_USERS = ("hsim_dist.", "contextlib", "importlib")

# The tokens of the clusterers that have passed their probe in this process.
_PROBED: set[str] = set()


class Sweep(NamedTuple):
    """The parameter of a flat clusterer that a study varies, and the values that it takes."""

    parameter: str
    values: tuple[Any, ...]


class UserClusterer:
    """A function or an estimator, held to what it did on a few rows of the table, the probe.

    It works on a copy of what the user gave, and never fits an estimator itself.
    """

    def __init__(self, given: Any, table: Table, sweep: Sweep | None) -> None:
        code, self.name = _function_or_estimator(given)
        self.sweep, self.is_estimator = sweep, hasattr(code, "fit")
        try:
            reading = read_code(code)
            self._code = private_copy(code)
            self._pickled, has_own_code = pickled(code, reading.own_modules)
        except Exception as error:
            raise InputError(
                f"The clusterer {self.name} cannot be sent to the workers: {error}. Open files and "
                "connections inside the function, not outside it."
            ) from None
        if table.precomputed and self.is_estimator:
            _refuse_unless_it_takes_distances(self._code, self.name)
        if sweep:
            self._refuse_unknown_parameter(sweep.parameter)

        count = np.clip(_PROBE_VALUES // max(table.columns, 1), _FEWEST_PROBE_ROWS, _PROBE_ROWS)
        few = Draw(np.arange(0, table.rows, -(-table.rows // count)), None, 0)
        self._probe, self._token = few.values_of(table), uuid.uuid4().hex
        with warnings.catch_warnings(action="ignore"):
            self.is_flat = bool(sweep) or (self.is_estimator and not self._gives_tree(table))
            self._behaved = self._steady_behaviour()
            self._levels_heights = not self.is_flat and self._shows_levelling(table.precomputed)
        self.digest, self.former_digest = reading.digest + self._behaved, reading.former_digest
        self.former_is_weak = reading.former_is_weak
        _PROBED.add(self._token)
        if self._behaved == UNKNOWN_BEHAVIOUR and not has_own_code:
            warn(
                f"The clusterer {self.name} is random or fails on {len(self._probe):,} rows, and "
                "its module cannot be sent to workers. So nothing shows if a worker holds older "
                "code: restart the workers after you edit it."
            )

    @property
    def evidence(self) -> bytes:
        """Two clusterers of one digest are the same if this is. It stands in for a blind probe."""
        return self._pickled if self._behaved == UNKNOWN_BEHAVIOUR else b""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_code": None}

    def tree(self, rows: Floats, seed: int, who: str) -> tuple[Floats, bool]:
        """Give a new linkage of the rows, and whether it has heights. Errors name them `who`."""
        self._hold_to_probe()
        tree = self._as_tree(self._fitted(rows, seed, who), len(rows), who)
        linkage = _in_row_order(tree)
        if self._levels_heights:
            linkage[:, 2] = _rising(linkage[:, 2])
        return linkage, not is_marked(tree.attrs, NO_HEIGHTS)

    def partition(self, rows: Floats, setting: Any, seed: int, who: str) -> Integers:
        """Label the rows at one value of the sweep or, without a sweep, at one level."""
        self._hold_to_probe()
        return self._labels(rows, setting, seed, who)

    def _fitted(self, rows: Floats, seed: int, who: str, level: int | None = None) -> Any:
        """Give what the function returns, or the fitted last step of the estimator."""
        with self._reporting_failure(who):
            if not self.is_estimator:
                return self._code(rows.copy())
            model = self._model(seed, level)
            _set_existing(_steps(model)[-1], _WHOLE_TREE)
            model.fit(rows.copy())
            return _steps(model)[-1]

    def _as_tree(self, made: Any, rows: int, who: str) -> Tree:
        gave = f"{who}: the clusterer {self.name} gave"
        if getattr(made, "shape", None) == (rows,):
            raise InputError(
                f"{gave} a label for each row, and not a tree such as a linkage. For a flat "
                "method, give stability a `sweep` of one of its parameters."
            )
        if hasattr(made, "fit") and not holds_tree(made):
            raise InputError(
                f"{gave} a {type(made).__name__} that holds no tree. Give the estimator itself as "
                "the method, not a function that fits it."
            )
        try:
            tree = Tree(made)
        except InputError as error:
            raise InputError(f"{gave} no tree. {error}") from None
        if leaf_count(tree) != rows:
            raise InputError(
                f"{who}: the clusterer {self.name} was given {rows:,} rows, and gave a tree of "
                f"{leaf_count(tree):,} leaves."
            )
        return tree

    def _labels(self, rows: Floats, setting: Any, seed: int, who: str) -> Integers:
        parameter = self.sweep.parameter if self.sweep else "k"
        who = f"{who}, at {parameter} = {setting}"
        with self._reporting_failure(who):
            if self.is_estimator:
                made = _predicted(self._model(seed, setting), rows.copy())
            else:
                made = self._code(rows.copy(), **{parameter: setting})
            labels = np.asarray(getattr(made, "labels_", made))
        if labels.shape != (len(rows),):
            raise InputError(
                f"{who}: the clusterer {self.name} was to give a label for each of {len(rows):,} "
                f"rows, and gave a {type(made).__name__} of the shape {labels.shape}."
            )
        clusters: Integers = pd.factorize(labels, use_na_sentinel=False)[0]
        if not self.sweep and clusters.max() >= setting:
            raise InputError(
                f"{who}: the clusterer {self.name} was to put {len(rows):,} rows into {setting} "
                f"clusters, and gave {clusters.max() + 1:,}. To study what it finds, use `sweep`."
            )
        return clusters

    def _model(self, seed: int, setting: Any) -> Any:
        """Clone the estimator, seed all of its parts, and give it the sweep's value or a level."""
        model = _unfitted_copy(self._code)
        for part in _parts_of(model):
            if getattr(part, "random_state", 0) is None:
                part.random_state = seed
        if self.sweep and self.sweep.parameter in _parameters(model, deep=True):
            model.set_params(**{self.sweep.parameter: setting})
        elif self.sweep:
            setattr(_steps(model)[-1], self.sweep.parameter, setting)
        elif setting and (knob := _level_knob(model)):
            # A threshold is the other way to say where to cut.
            _set_existing(knob[0], {knob[1]: setting, "distance_threshold": None})
        return model

    def _refuse_unknown_parameter(self, parameter: str) -> None:
        if self.is_estimator:
            last = _steps(self._code)[-1]
            known = [*(_parameters(last) or dir(last)), *_parameters(self._code, deep=True)]
        else:
            try:
                arguments = list(inspect.signature(self._code).parameters.values())[1:]
            except ValueError:  # some compiled functions do not tell
                return
            known = [parameter if one.kind is one.VAR_KEYWORD else one.name for one in arguments]
        if parameter not in known:
            public = [name for name in dict.fromkeys(known) if not name.startswith("_")]
            why = unknown("parameter", parameter, public) if public else "It takes only the rows."
            raise InputError(f"{self.name} cannot be swept by {parameter}. {why}")

    def _gives_tree(self, table: Table) -> bool:
        """Only a fit shows whether an estimator gives a tree. The probe is usually enough."""
        fitted = None
        with suppress(JobError):
            fitted = self._fitted(self._probe, 0, "The table", level=2)
        if fitted is None:
            fitted = self._fitted(table.whole.values_of(table), 0, "The table", level=2)
        if not holds_tree(fitted) and not _level_knob(self._code):
            raise InputError(
                f"{self.name} holds no tree once it is fitted, and has neither n_clusters nor "
                "n_components by which to ask it for each level. Give stability a `sweep` of one "
                "of its parameters."
            )
        return holds_tree(fitted)

    def _steady_behaviour(self) -> str:
        behaviours = {self._behaviour() for _ in range(_PROBE_RUNS)}
        return behaviours.pop() if len(behaviours) == 1 else UNKNOWN_BEHAVIOUR

    def _behaviour(self) -> str:
        """Digest what it makes of the probe. The rounding of heights does not count."""
        rows, made = self._probe, []
        if self.is_flat:
            values = self.sweep.values if self.sweep else (min(3, len(rows)),)
            for at in sorted({0, len(values) // 2, len(values) - 1}):
                with suppress(HsimError):
                    made.append(self._labels(rows, values[at], 0, "").tolist())
        else:
            with suppress(HsimError):
                linkage = _in_row_order(self._as_tree(self._fitted(rows, 0, ""), len(rows), ""))
                total = np.pi * linkage[np.isfinite(linkage[:, 2]), 2].sum()
                made = [np.sort(linkage[:, :2]).tolist(), f"{total:.4g}"]
        digest = hashlib.sha256(repr(made).encode()).hexdigest()
        return digest[: len(UNKNOWN_BEHAVIOUR)] if made else UNKNOWN_BEHAVIOUR

    def _hold_to_probe(self) -> None:
        """Unpack the code on a worker, and see once that it does what it did in the driver."""
        if self._code is None:
            with self._reporting_failure("On a worker"), IMPORTING:
                self._code = pickle.loads(self._pickled)
        allowed = (self._behaved, UNKNOWN_BEHAVIOUR)
        if self._token in _PROBED or self._behaved == UNKNOWN_BEHAVIOUR:
            return
        if self._behaviour() not in allowed and self._steady_behaviour() not in allowed:
            raise JobError(
                f"The clusterer {self.name} gives another result on a worker than it does here, "
                f"for the same {len(self._probe):,} rows. The worker may hold older code of a "
                "module, or other versions or files. Restart the workers with the same ones."
            )
        _PROBED.add(self._token)

    def _shows_levelling(self, is_square: bool) -> bool:
        """Tell whether the model makes heights equal although the order of its merges is certain.

        genieclust does, so that its heights never fall. Shaking the rows removes all real ties.
        """
        n, shaking = len(self._probe), np.random.default_rng(0).random(self._probe.shape)
        rows = self._probe * (1 + 1e-4 * (shaking + shaking.T if is_square else shaking))
        with suppress(HsimError):
            if hasattr(model := self._fitted(rows, 0, ""), "n_clusters"):
                linkage = self._as_tree(model, n, "").linkage
                if (np.diff(linkage[linkage[:, 2] > 0, 2]) == 0).any():
                    backwards = self._fitted(rows[::-1, ::-1] if is_square else rows[::-1], 0, "")
                    other = self._as_tree(backwards, n, "").linkage
                    return clade_keys(linkage) == clade_keys(other, reverse=True)
        return False

    @contextmanager
    def _reporting_failure(self, who: str) -> Iterator[None]:
        """The traceback travels as text, since the user's exception may not survive pickling."""
        try:
            yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            trace = _users_traceback(error)
            raise ClustererError(f"{who}: the clusterer {self.name} failed.\n{trace}") from None


def _function_or_estimator(given: Any) -> tuple[Any, str]:
    """Give the function or an unfitted estimator, and its name."""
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
        return _unfitted_copy(code) if hasattr(code, "fit") else code, name
    except Exception as error:
        raise InputError(f"The estimator {name} cannot be cloned: {error}") from None


def _imported(reference: str) -> Any:
    module_name, _, path = (part.strip() for part in reference.partition(":"))
    if not all(part.isidentifier() for part in f"{module_name}.{path}".split(".")):
        raise InputError(f"{reference!r} is not of the form module:name, such as mine:cluster.")
    # A console script, unlike `python`, does not look in the current folder by itself.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        found = importlib.import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise InputError(
                f"{reference}: there is no module {missing!r}, installed or in the current "
                "folder. Write its name without .py."
            ) from None
        trace = _users_traceback(error)
        raise InputError(f"{reference}: importing the module failed.\n{trace}") from None
    for name in path.split("."):
        if not hasattr(found, name):
            raise InputError(f"{reference}: the module {module_name} has no {path!r}.")
        found = getattr(found, name)
    return found


def _steps(estimator: Any) -> Sequence[Any]:
    """Give the steps of a pipeline and of those within it, or else the estimator alone."""
    steps = getattr(estimator, "steps", None)
    if not isinstance(steps, list | tuple):
        return [estimator]
    return [inner for _, step in steps if hasattr(step, "fit") for inner in _steps(step)]


def _parameters(estimator: Any, deep: bool = False) -> Mapping[str, Any]:
    return estimator.get_params(deep=deep) if hasattr(estimator, "get_params") else {}


def _parts_of(value: Any) -> Iterator[Any]:
    """Yield the estimator and all that its parameters hold, however deep."""
    if isinstance(value, list | tuple | dict):
        inner = value.values() if isinstance(value, dict) else value
    elif isinstance(value, type):
        return
    else:
        yield value
        inner = [*_parameters(value).values()] or [s for s in _steps(value) if s is not value]
    for each in inner:
        yield from _parts_of(each)


def _level_knob(estimator: Any) -> tuple[Any, str] | None:
    """Find the estimator that takes the number of clusters, and the name of that parameter."""
    last = _steps(estimator)[-1]
    name = next((name for name in _LEVEL_PARAMETERS if hasattr(last, name)), None)
    if name and hasattr(inner := getattr(last, name), "fit"):
        return _level_knob(inner)  # Birch takes another clusterer in place of a number
    return (last, name) if name else None


def _set_existing(estimator: Any, settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if hasattr(estimator, name):
            setattr(estimator, name, value)


def _unfitted_copy(estimator: Any) -> Any:
    if hasattr(estimator, "__sklearn_clone__"):  # also clones the estimators within it
        return estimator.__sklearn_clone__()
    if hasattr(estimator, "get_params"):
        return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))
    return copy.deepcopy(estimator)


def _predicted(model: Any, rows: Floats) -> Any:
    if hasattr(model, "fit_predict"):
        return model.fit_predict(rows)
    model.fit(rows.copy())
    return model.labels_ if hasattr(model, "labels_") else model.predict(rows)


def _refuse_unless_it_takes_distances(estimator: Any, name: str) -> None:
    """An estimator would take a square of distances for features or similarities in silence."""
    first = _steps(estimator)[0]
    names = (*_DISTANCE_PARAMETERS, "affinity", "kernel")
    given = next((each for each in names if str(getattr(first, each, "")) == "precomputed"), None)
    is_users = not is_installed(type(first).__module__) or hasattr(first, "func")
    has_choice = [each for each in _DISTANCE_PARAMETERS if each in _parameters(first)]
    tags = first.__sklearn_tags__() if hasattr(first, "__sklearn_tags__") else None
    if given in _DISTANCE_PARAMETERS or (is_users and not has_choice):
        return
    if given:
        advice = f"With {given}='precomputed' it expects similarities. Convert them first"
    elif tags.input_tags.pairwise if tags else not has_choice:
        return
    elif has_choice:
        advice = f"It expects features. Set its {has_choice[0]}='precomputed'"
    else:
        advice = "It expects features. Give the table of features"
    raise InputError(
        f"{name} cannot cluster precomputed distances. {advice}, or choose another clusterer."
    )


def _in_row_order(tree: Tree) -> Floats:
    """Copy the linkage. A tree may reorder its leaves, if it names them by their row numbers."""
    n, linkage = leaf_count(tree), tree.linkage.copy()
    if tree.leaves is not None and set(tree.leaves) == set(map(str, range(n))):
        numbers = np.concatenate([np.array(tree.leaves, np.int64), np.arange(n, 2 * n)])
        linkage[:, :2] = numbers[linkage[:, :2].astype(np.int64)]
    return linkage


def _rising(heights: Floats) -> Floats:
    """Lower each of a run of equal heights to just below the next, so that no cut seems tied."""
    steps = np.arange(len(heights))
    ends = np.flatnonzero(np.append(heights[1:] != heights[:-1], True))
    lowered: Floats = heights * (1 - 2e-12 * (ends[np.searchsorted(ends, steps)] - steps))
    return lowered


def _users_traceback(error: BaseException) -> str:
    """Format the traceback from the first frame that is not this package's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
