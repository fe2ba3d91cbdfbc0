"""The publish stage: the files of the output folder."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fleetvet import progress
from fleetvet.atomic import replacing, write_text
from fleetvet.baseline.baseline_file import baseline_json
from fleetvet.publish.csv_tables import findings_csv, verdicts_csv
from fleetvet.publish.drain import Drain, drain_commands, drain_of
from fleetvet.publish.junit import junit_xml
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.prometheus import prometheus_text
from fleetvet.publish.report.page import report_html
from fleetvet.publish.results import Results
from fleetvet.store.store import to_parquet
from fleetvet.store.tables import summaries_table
from fleetvet.superbench.text_formats import PAGES, summary_page

VERDICTS_FILE = "verdicts.json"
DRAIN_FILE = "drain.txt"
_SUMMARY_PLACES = 4


def publish(results: Results, out: Path, inputs: Collection[str] = ()) -> list[str]:
    """Returns the names of the files. No name comes from the data, and no file in `inputs` is replaced."""
    progress.begin("Publishing")
    drain = drain_of(results)
    if results.drain_withheld:
        # First, and whatever verdicts.json lists: an earlier run's list must never be acted on.
        (out / DRAIN_FILE).unlink(missing_ok=True)
    texts = {
        "report.html": report_html(results, drain),
        "summary.md": summary_markdown(results),
        **({} if results.drain_withheld else {DRAIN_FILE: drain.node_set and f"{drain.node_set}\n"}),
        "drain-commands.txt": drain_commands(results, drain),
        "verdicts.csv": verdicts_csv(results, drain),
        "findings.csv": findings_csv(results),
        "junit.xml": junit_xml(results),
        "fleetvet.prom": prometheus_text(results, drain),
    }
    if results.summaries.rule_rows:
        texts["results-summary.md"] = summary_page(results.summaries.rule_rows, PAGES["md"], _SUMMARY_PLACES)
    for name, text in texts.items():
        write_text(out / name, text)
    with replacing(out / "summaries.parquet") as partial:
        partial.write_bytes(to_parquet(summaries_table(results.summaries)))
    baselines = {}
    for number, (group, baseline) in enumerate(results.proposal.items(), 1):
        name = "baseline.json" if number == 1 else f"baseline-{number}.json"
        baselines[group] = f"proposed-{name}" if str(out / name) in inputs else name
        write_text(out / baselines[group], baseline_json(baseline.values))
    names = [*texts, "summaries.parquet", *baselines.values()]
    for stale in _written_last_time(out) - {*names}:
        if str(out / stale) not in inputs:
            (out / stale).unlink()
    write_text(out / VERDICTS_FILE, _verdicts_json(results, drain, names, baselines))
    return [VERDICTS_FILE, *names]


def _verdicts_json(results: Results, drain: Drain, files: list[str], baselines: dict[str, str]) -> str:
    per_node = {
        node: {
            "causes": results.causes.get(node, []),
            "change": results.changes.get(node) if results.past.runs else None,
            "peer_group": results.diagnosis.peer_group.get(node),
            "measured_at": results.measured_at[node].isoformat() if node in results.measured_at else None,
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


def _written_last_time(out: Path) -> set[str]:
    """An earlier run's baseline or drain list must not be taken for this run's."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((out / VERDICTS_FILE).read_bytes())["files"]
        return {path.name for path in out.iterdir() if path.name in listed}
    return set()
