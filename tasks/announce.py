"""Telling of a run that is stored and published: artifacts for the UI, and messages."""

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from fleetvet.pipeline import Run
from fleetvet.publish.digest import news_of
from fleetvet.publish.key_plot import key_plot_markdown
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.results import Results
from fleetvet.records import name_device
from fleetvet.tasks.notify import notify

MOST_ROWS = 1000  # worst first; the files hold all
_FINDING_FIELDS = ("severity", "check", "message", "action", "value", "reference", "waiver")


def announce(run: Run) -> None:
    assert run.digest
    results, problems = run.results, []
    try:
        _create_artifacts(results)
    except httpx.HTTPError as error:  # the run is stored and its files are out, so it stands
        problems.append(f"The Prefect server did not take the artifacts: {type(error).__name__}.")
    if run.config.notify and (news := news_of(results)):
        subject = " ".join(results.answer.sentences) if results.answer else run.digest.headline
        problems += notify(run.config.notify, subject, news)
    run.digest.notes.extend(problems)
    for problem in run.notes + problems:
        get_run_logger().error(problem)


def _create_artifacts(results: Results) -> None:
    if results.answer:  # under a key of its own, so that the fleet's latest verdicts stay on top
        create_markdown_artifact(summary_markdown(results), "fleetvet-after-change", " ".join(results.notes))
        return
    verdicts = [
        {"node": node, "verdict": verdict, "age": results.age_of(node), "why": ". ".join(results.causes.get(node, []))}
        for node, verdict in list(results.verdicts.verdict.items())[:MOST_ROWS]
    ]
    findings = [
        {"node": finding.node or "(fleet)", "device": name_device(finding.device_kind, finding.device)}
        | {name: getattr(finding, name) for name in _FINDING_FIELDS}
        for finding in results.verdicts.all_findings()[:MOST_ROWS]
    ]
    create_table_artifact(verdicts, "fleetvet-verdicts", results.verdicts.headline)
    create_table_artifact(findings, "fleetvet-findings", "Findings, worst first")
    create_markdown_artifact(summary_markdown(results), "fleetvet-summary", "Summary")
    create_markdown_artifact(key_plot_markdown(results), "fleetvet-plot", "The fleet at a glance")
