"""What each verb does. Each imports only what it needs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import hsim_dist as hs
from hsim_dist.cli import display
from hsim_dist.cli.options import InfoOptions, SummarizeOptions, VerifyOptions
from hsim_dist.cli.verbs import Alarm, NothingToDo
from hsim_dist.errors import DamagedError
from hsim_dist.formats.options import ImportOptions
from hsim_dist.store.location import locate
from hsim_dist.store.root import refuse_unfinished

Given = Mapping[str, Any]

_FAULTS_SHOWN = 50


def do_import(files: Sequence[str], out: str, options: Given) -> None:
    from hsim_dist.formats.tree_files import import_trees

    if (catalog := import_trees(files, out, ImportOptions.checked(options))) is None:
        raise NothingToDo
    display.show_ensemble(catalog, out)


def do_build(data: str, out: str, options: Given) -> None:
    from hsim_dist.store.ensemble import Ensemble, open_catalog

    built = hs.build(data, out, **options)
    if isinstance(built, Ensemble):
        display.show_ensemble(open_catalog(built), out)
    else:
        display.show_result(built, out)


def do_compare(trees: str, out: str, options: Given) -> None:
    display.show_result(hs.compare(trees, out, **options), out)


def do_score(trees: str, labels: str, out: str, options: Given) -> None:
    display.show_result(hs.score(trees, labels, out, **options), out)


def do_stability(data: str, out: str, options: Given) -> None:
    display.show_result(hs.stability(data, out, **options), out)


def do_consensus(trees: str, out: str, options: Given) -> None:
    display.show_result(hs.consensus(trees, out, **options), out)


def do_monitor(trees: str, out: str, options: Given) -> None:
    display.show_result(hs.monitor(trees, out, **options), out)


def do_summarize(result: Sequence[str], options: Given) -> None:
    from hsim_dist.cli.results import result_json
    from hsim_dist.report.kinds import is_alarm, sentences, view_of

    chosen = SummarizeOptions.checked(options)
    summaries = [view_of(store).summary(brief=True) for store in result]
    for store, summary in zip(result, summaries, strict=True):
        if chosen.as_json:
            print(result_json(store, summary))
        else:
            heading = [f"{display.short(store)}:"] if len(result) > 1 else []
            for line in (*heading, *sentences(summary)):
                display.say(line)
    if chosen.check and any(map(is_alarm, summaries)):
        raise Alarm


def do_report(result: Sequence[str], out: str, options: Given) -> None:
    hs.write_report(result, out, **options)
    display.say(f"Report: {display.short(out)}")


def do_export(result: str, out: str, options: Given) -> None:
    hs.export(result, out, **options)
    display.say(f"Exported: {display.short(out)}")


def do_info(store: str, options: Given) -> None:
    facts = hs.info(store)
    if InfoOptions.checked(options).as_json:
        print(json.dumps(facts, indent=2))
    else:
        display.show_facts(facts)


def do_verify(store: str, options: Given) -> None:
    from hsim_dist.store.verify import inspect_store

    repair = VerifyOptions.checked(options).repair
    inspection = inspect_store(locate(store), repair)
    for key, fault in list(inspection.faults.items())[:_FAULTS_SHOWN]:
        display.say(f"{key} {fault}")
    if inspection.faults:
        raise DamagedError(inspection.outcome(repair))
    display.say(f"{inspection.checked:,} checksums are right.")
    refuse_unfinished(inspection.location, inspection.manifest)
