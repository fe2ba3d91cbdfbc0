"""The files of a run. They replace the last run's as a set: runs never mix, and verdicts.json comes last."""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fleetvet.model.baseline import baseline_json
from fleetvet.model.verdicts import listed_files
from fleetvet.publish.drain import Drain, drain_commands, drain_of
from fleetvet.publish.exports import findings_csv, junit_xml, prometheus_text, verdicts_csv
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.report.page import report_html
from fleetvet.publish.results import Results
from fleetvet.publish.superbench.text_formats import PAGES, summary_page
from fleetvet.store.files import to_parquet
from fleetvet.store.tables import summaries_table
from fleetvet.support import progress
from fleetvet.support.atomic import replacing, write_text

_STAGING = ".publishing"
_WITHDRAWN = "withdrawn.json"  # the last run's verdicts.json, for its list of files
VERDICTS_FILE = "verdicts.json"
DRAIN_FILE = "drain.txt"
_SUMMARY_PLACES = 4


def publish_whole(results: Results, out: Path, inputs: Collection[str] = ()) -> list[str]:
    """Returns the names of the files. No file in `inputs` is replaced."""
    staging = out / _STAGING
    kept = {path.name for path in map(Path, inputs) if path.parent == out}

    def remove(names: Iterable[str]) -> None:
        for name in sorted({*names, DRAIN_FILE}.intersection(os.listdir(out)) - kept):
            (out / name).unlink()

    with _lock_folder(out):
        if staging.exists():  # a run was killed here
            if not (out / VERDICTS_FILE).exists():
                remove([*listed_files(staging / _WITHDRAWN), *listed_files(staging / VERDICTS_FILE)])
            shutil.rmtree(staging)
        try:
            names = publish(results, staging, {str(staging / name) for name in kept})
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        with suppress(FileNotFoundError):
            (out / VERDICTS_FILE).replace(staging / _WITHDRAWN)
        remove([*listed_files(staging / _WITHDRAWN), *names])
        for name in sorted(names, key=VERDICTS_FILE.__eq__):
            (staging / name).replace(out / name)
        shutil.rmtree(staging)
    return names


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Lustre, for one, may be mounted without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def publish(results: Results, out: Path, inputs: Collection[str] = ()) -> list[str]:
    """Returns the names of the files. No name comes from the data, and no baseline takes the name of an input."""
    progress.begin("Publishing")
    drain = drain_of(results)
    names = []
    for name, text in _texts(results, drain):
        write_text(out / name, text)
        names.append(name)
    with replacing(out / "summaries.parquet") as partial:
        partial.write_bytes(to_parquet(summaries_table(results.summaries)))
    baselines = {}
    for number, (group, baseline) in enumerate(results.proposal.items(), 1):
        name = "baseline.json" if number == 1 else f"baseline-{number}.json"
        baselines[group] = f"proposed-{name}" if str(out / name) in inputs else name
        write_text(out / baselines[group], baseline_json(baseline.values))
    names += ["summaries.parquet", *baselines.values()]
    write_text(out / VERDICTS_FILE, _verdicts_json(results, drain, names, baselines))
    return [VERDICTS_FILE, *names]


def _texts(results: Results, drain: Drain) -> Iterator[tuple[str, str]]:
    """One at a time, so that only one is in memory."""
    yield "report.html", report_html(results, drain)
    yield "summary.md", summary_markdown(results)
    if not results.drain_withheld:
        yield DRAIN_FILE, f"{drain.node_set}\n" if drain.node_set else ""
    yield "drain-commands.txt", drain_commands(results, drain)
    yield "verdicts.csv", verdicts_csv(results, drain)
    yield "findings.csv", findings_csv(results)
    yield "junit.xml", junit_xml(results)
    yield "fleetvet.prom", prometheus_text(results, drain)
    if results.summaries.rule_rows:
        yield "results-summary.md", summary_page(results.summaries.rule_rows, PAGES["md"], _SUMMARY_PLACES)


def _verdicts_json(results: Results, drain: Drain, files: list[str], baselines: dict[str, str]) -> str:
    per_node = {
        node: {
            "causes": results.causes.get(node, []),
            "change": results.novelty_of(node),
            "peer_group": results.diagnosis.peer_group.get(node),
            "measured_at": results.time_of(node),
            "coverage": results.coverage_of(node),
        }
        | ({"answer": results.answer.of(node)} if results.answer else {})
        for node in results.verdicts.verdict
    }
    return results.verdicts.to_json(
        per_node,
        as_of=results.as_of.isoformat(),
        run=results.run,
        headline=results.verdicts.headline,
        drain=drain.nodes,
        drain_withheld=results.drain_withheld,
        already_drained=results.already_drained,
        proposed_baselines=baselines,
        files=files,
        ignored_files=results.ignored_files,
    )
