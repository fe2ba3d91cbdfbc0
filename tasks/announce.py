"""Telling of a run that is stored and published: its kept report, artifacts for the UI, and messages."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from fleetvet.pipeline import Run
from fleetvet.publish.drain import drain_of
from fleetvet.publish.form_advice import for_the_form
from fleetvet.publish.key_plot import key_plot_markdown
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.report.kept import INDEX, folder_of, name_of
from fleetvet.publish.report.page import report_html
from fleetvet.publish.report.present import present_html
from fleetvet.publish.results import Results
from fleetvet.records import name_device
from fleetvet.support.atomic import write_text
from fleetvet.support.errors import InputError, describe
from fleetvet.tasks.about import PAGES, about_server
from fleetvet.tasks.alerts import alert
from fleetvet.tasks.notify import link_to_run

MOST_ROWS = 1000  # worst first; the files hold all
_FINDING_FIELDS = ("severity", "check", "message", "action", "value", "reference", "waiver")


class Place(NamedTuple):
    """Where a run's report is."""

    address: str  # a URL, or a path where nothing serves it
    link: str = ""  # from a page of the UI


def announce(run: Run, is_deployed: bool) -> list[str]:
    """Returns the sentences about alerts that were not delivered. Nothing that fails here undoes the run."""
    assert run.digest
    results, problems, undelivered = for_the_form(run.results) if is_deployed else run.results, [], []
    try:
        place = _keep_report(run, results)
    except (InputError, OSError) as error:
        place = Place(f"{run.digest.out}/report.html")
        problems.append(f"The report was not kept: {describe(error)}.")
    if run.config.notify:
        links = [*run.applied, *run.notes, f"Report: {place.address}", link_to_run(flow_run.id)]
        undelivered = alert(results, run.config.store, run.config.notify, links, get_current_settings().home)
    try:
        _create_artifacts(results, place, undelivered)
    except httpx.HTTPError as error:
        problems.append(f"The Prefect server did not take the artifacts: {type(error).__name__}.")
    run.digest.notes.extend([*problems, *undelivered, *[f"Report: {place.address}"] * bool(place.link)])
    for problem in [*run.notes, *problems, *undelivered]:
        get_run_logger().error(problem)
    for line in [*run.applied, f"Report: {place.address}"]:
        get_run_logger().info(line)
    return undelivered


def _keep_report(run: Run, results: Results) -> Place:
    """Written anew, since a run that overlaps this one may have replaced report.html."""
    assert results.run
    folder, name = folder_of(run.config), name_of(results.run)
    write_text(folder / name, report_html(results, drain_of(results), is_kept=True))
    with suppress(InputError):
        write_text(folder / INDEX, present_html(run.config, run.inputs.options, datetime.now(UTC)))
    if run.config.report_url:
        return Place(url := f"{run.config.report_url.rstrip('/')}/{name}", url)
    with get_client(sync_client=True) as client:
        server = about_server(client)
    if server and server.reports == str(folder):
        return Place(f"{server.ui_url}{PAGES}/{name}", f"{PAGES}/{name}")  # a path works through a tunnel too
    return Place(str(folder / name))


def _create_artifacts(results: Results, place: Place, undelivered: list[str]) -> None:
    summary = summary_markdown(results, place.link)
    if results.answer:  # under a key of its own, so that the fleet's latest verdicts stay on top
        create_markdown_artifact(summary, "fleetvet-after-change", " ".join(results.notes))
    else:
        _create_tables(results)
        create_markdown_artifact(summary, "fleetvet-summary", "Summary")
        create_markdown_artifact(key_plot_markdown(results), "fleetvet-plot", "The fleet at a glance")
    if place.link:
        key = "fleetvet-after-change-report" if results.answer else "fleetvet-report"
        create_link_artifact(place.link, "Open the report", key, "The report")
    if undelivered:
        create_markdown_artifact("\n\n".join(undelivered), "fleetvet-undelivered", "An alert was not delivered")


def _create_tables(results: Results) -> None:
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
