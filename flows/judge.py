"""The pipeline as the body of a flow, which a flow from the command line and its deployed twin share."""

from datetime import UTC
from functools import partial

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Completed

from fleetvet import pipeline
from fleetvet.model.config.operation import Verify
from fleetvet.tasks.announce import announce
from fleetvet.tasks.on_worker import launch_on_worker
from fleetvet.tasks.registry import is_registered
from fleetvet.tasks.stages import run_as_task

BROKEN = "the pipeline broke"


def judge(run: pipeline.Run) -> State[None]:
    """Failed is kept for a pipeline that broke."""
    settings, run.home = run.config.verify or Verify(), get_current_settings().home
    with get_client(sync_client=True) as client:
        if not run.past_time and (run.config.verify or run.change):  # a test that runs now says nothing of the past
            is_deployed = settings.launcher == "prefect" and is_registered(settings)
            run.on_worker = partial(launch_on_worker, client, is_deployed, str(flow_run.name))
        verdicts = pipeline.execute(run, run_as_task).verdicts
    run_as_task(announce, run)
    names = ("ReturnToService", "KeepOut") if run.change else ("Healthy", "NeedsAttention")
    return Completed(name=names[verdicts.exit_status], message=verdicts.headline)


def name_nightly() -> str:
    return f"nightly {flow_run.scheduled_start_time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def name_after_change() -> str:
    given = flow_run.parameters.get("options") or flow_run.parameters
    name = f"{given.get('nodes')} after {given.get('part', 'other')} change"
    return name.translate(dict.fromkeys(map(ord, "{}/%&<>")))[:100]  # Prefect refuses these in a name
