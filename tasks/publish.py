from contextvars import ContextVar
from pathlib import Path

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from fleetvet.publish.digest import Digest, digest_of
from fleetvet.publish.folder import publish_whole
from fleetvet.publish.key_plot import key_plot_markdown
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.news import news_of
from fleetvet.publish.results import Results
from fleetvet.records import name_device
from fleetvet.state import after_change as after
from fleetvet.state.change import Change
from fleetvet.store.stages import Run, commit
from fleetvet.support.errors import InputError, describe
from fleetvet.tasks.notify import notify
from fleetvet.tasks.stage import stage

MOST_ROWS = 1000  # worst first; the files hold all
# Lets a command show the verdicts even if the server never hears that the flow has ended.
PUBLISHED: ContextVar[list[Digest]] = ContextVar("published")


# Never retried: the run can be committed only once.
@stage("publish", retries=0)
def publish(run: Run, change: Change | None = None) -> Digest:
    results = after.commit(run, change) if change else commit(run)
    try:
        files = publish_whole(results, Path(run.config.out), run.config.not_evidence)
    except OSError as error:
        raise InputError(f"{describe(error)}; run {run.id} is in the store, but its files were not written") from error
    digest = digest_of(results, run.config.out, files)
    PUBLISHED.get([]).append(digest)
    try:
        _create_artifacts(results)
    except httpx.HTTPError as error:  # the run is stored and its files are out, so it stands
        digest.notes.append(f"The Prefect server did not take the artifacts: {type(error).__name__}.")
    news = news_of(results) if run.config.notify else ""
    subject = " ".join(results.answer.sentences) if results.answer else digest.headline
    for problem in notify(run.config.notify, subject, news) if news else ():
        get_run_logger().error(problem)
        digest.notes.append(problem)
    return digest


def _create_artifacts(results: Results) -> None:
    if results.answer:  # under a key of its own, so that the fleet's latest verdicts stay on top
        create_markdown_artifact(summary_markdown(results), "fleetvet-after-change", " ".join(results.notes))
        return
    verdicts = [
        {"node": node, "verdict": verdict, "age": results.age_of(node), "why": ". ".join(results.causes.get(node, []))}
        for node, verdict in list(results.verdicts.verdict.items())[:MOST_ROWS]
    ]
    findings = [
        {"node": it.node or "(fleet)", "device": name_device(it.device_kind, it.device)}
        | {
            name: getattr(it, name)
            for name in ("severity", "check", "message", "action", "value", "reference", "waiver")
        }
        for it in results.verdicts.all_findings()[:MOST_ROWS]
    ]
    create_table_artifact(verdicts, "fleetvet-verdicts", results.verdicts.headline)
    create_table_artifact(findings, "fleetvet-findings", "Findings, worst first")
    create_markdown_artifact(summary_markdown(results), "fleetvet-summary", "Summary")
    if plot := key_plot_markdown(results):
        create_markdown_artifact(plot, "fleetvet-plot", "The fleet at a glance")
