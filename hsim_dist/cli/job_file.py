"""TOML job files: a table for each verb, checked as a whole before any step runs."""

import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from hsim_dist.cli.verbs import VERBS, Alarm, NothingToDo, perform
from hsim_dist.engine.options import BatchOptions, ClusterOptions, RunOptions
from hsim_dist.errors import InputError, log
from hsim_dist.options import IS_PATH, IS_PATH_OR_NAME, Options, fields_of, unknown

# The names that the Python functions have for some of a step's paths.
_PYTHON_NAMES = {
    "import": {"store": "out"},
    "build": {"store": "out"},
    "report": {"path": "out"},
    "export": {"store": "result", "path": "out"},
}
_PLACEMENT = ("workers", "processes", "scheduler")


class Step(NamedTuple):
    verb: str
    paths: dict[str, Any]
    options: dict[str, Any]


class JobFile(NamedTuple):
    steps: list[Step]
    batch: BatchOptions | None


def run_job_file(path: str, overrides: Mapping[str, Any]) -> None:
    job = read_job_file(Path(path), overrides)
    dry_run = RunOptions.checked(overrides).dry_run
    sys.path.append(str(Path(path).absolute().parent))  # for a clusterer given as module:name
    cluster = None
    if job.batch and not dry_run:
        from hsim_dist.engine.batch import BatchCluster

        cluster = BatchCluster(job.batch)
    with closing(cluster) if cluster else nullcontext():
        _run_steps(job.steps, dry_run, {"client": cluster} if cluster else {})


def _run_steps(steps: list[Step], dry_run: bool, client: dict[str, Any]) -> None:
    """Run every step, even after an alarm. A summary as JSON has stdout to itself."""
    as_json = [step.verb == "summarize" and step.options.get("json") for step in steps]
    # The stores that earlier steps were to make, and that are not there.
    absent: set[str | None] = set()
    alarm = None
    for (verb, paths, options), is_json in zip(steps, as_json, strict=True):
        is_job, source = issubclass(VERBS[verb].model, RunOptions), paths[VERBS[verb].source]
        has_input = absent.isdisjoint(source if VERBS[verb].takes_several else [source])
        is_done, out = False, paths.get("out")
        if not has_input or (dry_run and not is_job):
            reason = "." if has_input else ": its input does not exist yet."
            log(f"[{verb}] is not {'planned' if dry_run else 'run'}{reason}")
        else:
            try:
                with redirect_stdout(sys.stderr if any(as_json) and not is_json else sys.stdout):
                    perform(verb, paths, options | client if is_job else options)
                is_done = not dry_run
            except Alarm as raised:
                alarm = raised
            except NothingToDo:
                pass
        absent.discard(out)
        if VERBS[verb].makes and not is_done and not _exists(paths["out"]):
            absent.add(out)
    if alarm:
        raise alarm


def read_job_file(path: Path, overrides: Mapping[str, Any]) -> JobFile:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    for name in tables.keys() - {*VERBS, "cluster"}:
        raise InputError(f"{path}: {unknown('table', name, [*VERBS, 'cluster'])}")
    folder = path.absolute().parent
    cluster, batch = _cluster(path, folder, tables, overrides)
    steps: list[Step] = []
    for verb in VERBS:
        for table in _tables(path, tables, verb):
            where = f"{path}, [{verb}]: "
            paths = _paths(verb, table, folder, steps, where)
            model = VERBS[verb].model
            options = _with_paths_resolved(model, table, folder)
            if issubclass(model, RunOptions):
                if batch or overrides.keys() & _PLACEMENT:
                    options = {key: options[key] for key in options if key not in _PLACEMENT}
                options = {**cluster, **options}
            options |= {key: overrides[key] for key in overrides if key in model.model_fields}
            outputs = [step.paths.get("out") for step in steps]
            if table.get("append") and paths.get("out") in outputs:
                options["overwrite"] = False  # --overwrite starts a store afresh once
            _check(model.checked(options, where), where)
            steps.append(Step(verb, paths, options))
    if not steps:
        raise InputError(f"{path} has no step to run. Add a table such as [compare].")
    return JobFile(steps, batch)


def _tables(path: Path, tables: Mapping[str, Any], name: str) -> Iterator[dict[str, Any]]:
    """Give the one table of [name], or the several of [[name]]."""
    found = tables.get(name, [])
    for table in found if isinstance(found, list) else [found]:
        if not isinstance(table, dict):
            raise InputError(f"{path}: {name} must be a table, written [{name}].")
        yield dict(table)


def _cluster(
    path: Path, folder: Path, tables: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], BatchOptions | None]:
    where = f"{path}, [cluster]: "
    table, *more = [*_tables(path, tables, "cluster")] or [{}]
    if more:
        raise InputError(f"{where}A job has one cluster.")
    valid = [*ClusterOptions.model_fields, *BatchOptions.model_fields]
    for key in table.keys() - set(valid):
        raise InputError(where + unknown("option", key, valid))
    common = {key: table.pop(key) for key in ClusterOptions.model_fields if key in table}
    ClusterOptions.checked(common, where)
    batch = (
        BatchOptions.checked(_with_paths_resolved(BatchOptions, table, folder), where)
        if table
        else None
    )
    if batch and common.keys() & _PLACEMENT:
        raise InputError(f"{where}With batch, jobs and cores say how many workers there are.")
    if overrides.keys() & _PLACEMENT:
        return {key: value for key, value in common.items() if key not in _PLACEMENT}, None
    return common, batch


def _paths(
    verb: str, table: dict[str, Any], folder: Path, earlier: list[Step], where: str
) -> dict[str, Any]:
    """Take the step's inputs and output out of its table."""
    spec, paths = VERBS[verb], {}
    for name, key in _PYTHON_NAMES.get(verb, {}).items():
        if name in table and key not in table:
            table[key] = table.pop(name)
    for key in (spec.source, *spec.needs, *(["out"] if spec.out_help else [])):
        several = key == spec.source and spec.takes_several
        made = {step.paths["out"]: None for step in earlier if VERBS[step.verb].makes == key}
        if key in table:
            value = table.pop(key)
            values = value if isinstance(value, list) and several else [value]
            if not values or not all(isinstance(item, str) and item for item in values):
                raise InputError(f"{where}{key} must be a path in quotes, not {value!r}.")
            resolved = tuple(_resolved(item, folder) for item in values)
            if key in ("data", "labels") and not Path(resolved[0]).exists():
                raise InputError(f"{where}There is no file {resolved[0]}.")
            paths[key] = resolved if several else resolved[0]
        elif len(made) == 1 or (made and several):
            paths[key] = tuple(made) if several else next(iter(made))
        else:
            strays = table.keys() - fields_of(spec.model).keys() - {"out", *spec.needs}
            hint = f" There is no key {min(strays)!r}." if strays else ""
            raise InputError(f"{where}The key {key} is required.{hint}")
    return paths


def _with_paths_resolved(
    model: type[Options], table: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    resolved = dict(table)
    for key, field in fields_of(model).items():
        if isinstance(table.get(key), str):
            path = _resolved(table[key], folder)
            is_file = IS_PATH_OR_NAME in field.metadata and Path(path).exists()
            if IS_PATH in field.metadata or is_file:
                resolved[key] = path
    return resolved


def _resolved(path: str, folder: Path) -> str:
    return path if "://" in path else os.path.normpath(folder.resolve() / Path(path).expanduser())


def _check(options: Options, where: str) -> None:
    """Refuse what can be refused without the trees, so that a late step's typo shows at once."""
    from hsim_dist.jobs.options import CompareOptions, ScoreOptions
    from hsim_dist.limits import MAX_LEAVES
    from hsim_dist.metrics.definitions import checked_metrics
    from hsim_dist.trees.levels import resolve_levels

    try:
        if isinstance(options, CompareOptions | ScoreOptions):
            checked_metrics(options.metrics, 0, per_level=isinstance(options, ScoreOptions))
        if (levels := getattr(options, "levels", None)) not in (None, "all"):
            resolve_levels(str(levels), MAX_LEAVES)
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def _exists(store: str) -> bool:
    from hsim_dist.store.location import locate
    from hsim_dist.store.root import find_manifest

    manifest = find_manifest(locate(store))
    return manifest is not None and manifest.complete
