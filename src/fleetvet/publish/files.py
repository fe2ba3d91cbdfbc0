"""The files of a run. `folder.py` puts them in the place of the last run's."""

from collections.abc import Collection, Iterator
from pathlib import Path

from fleetvet.model.baseline import baseline_json
from fleetvet.publish.csv_tables import findings_csv, verdicts_csv
from fleetvet.publish.drain import Drain, drain_commands, drain_of
from fleetvet.publish.junit import junit_xml
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.prometheus import prometheus_text
from fleetvet.publish.report.page import report_html
from fleetvet.publish.results import Results
from fleetvet.publish.superbench.text_formats import PAGES, summary_page
from fleetvet.store.files import to_parquet
from fleetvet.store.tables import summaries_table
from fleetvet.support import progress
from fleetvet.support.atomic import replacing, write_text

VERDICTS_FILE = "verdicts.json"
DRAIN_FILE = "drain.txt"
_SUMMARY_PLACES = 4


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
