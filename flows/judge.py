"""The pipeline as the body of a flow, which a flow from the command line and its deployed twin share."""

from contextlib import suppress
from datetime import UTC

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Completed

from fleetvet import pipeline
from fleetvet.flows.form import tidied
from fleetvet.model.config.operation import Verify
from fleetvet.publish.results import Results
from fleetvet.tasks.announce import announce
from fleetvet.tasks.on_worker import OnWorkers
from fleetvet.tasks.registry import is_registered
from fleetvet.tasks.stages import run_as_task

BROKEN = "the pipeline broke"


def judge(run: pipeline.Run) -> State[None]:
    """Failed is kept for a pipeline that broke."""
    settings, run.home = run.config.verify or Verify(), get_current_settings().home
    this_run = context.flow_run if (context := FlowRunContext.get()) else None
    with get_client(sync_client=True) as client:
        # A test that runs now says nothing of the past.
        if not run.past_time and (run.config.verify or run.change or run.fabric_nodes):
            is_known = settings.launcher == "prefect" and is_registered(settings)
            run.on_worker = OnWorkers(client, is_known, this_run)
        results = pipeline.execute(run, run_as_task)
        undelivered = "; an alert was not delivered" * bool(
            announce(run, is_deployed=bool(this_run and this_run.deployment_id))
        )
        with suppress(httpx.HTTPError):  # the list of runs shows names, and no messages
            client.set_flow_run_name(flow_run.id, _allowed(f"{flow_run.name}: {_outcome(results)}{undelivered}"))
    names = ("ReturnToService", "KeepOut") if run.change else ("Healthy", "NeedsAttention")
    answer = results.answer
    message = " ".join([*answer.sentences, *answer.reasons[:3]]) if answer else results.verdicts.headline
    return Completed(name=names[results.verdicts.exit_status], message=message + undelivered)


def _outcome(results: Results) -> str:
    return results.answer.counts if results.answer else results.verdicts.headline


def name_nightly() -> str:
    return f"nightly {flow_run.scheduled_start_time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def name_fabric() -> str:
    return name_nightly().replace("nightly", "fabric")


def name_after_change() -> str:
    given = flow_run.parameters.get("options") or flow_run.parameters
    nodes, part = tidied(given.get("nodes")) or "no node", tidied(given.get("part")).lower() or "other"
    return _allowed(f"{nodes:.70} after {part:.20} change")


def _allowed(name: str) -> str:
    return " ".join(name.translate(dict.fromkeys(map(ord, "{}/%&<>\0"))).split())  # Prefect refuses these in a name
