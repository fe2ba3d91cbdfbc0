"""The order of the stages, which a flow from the command line and its deployed twin share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Completed

from fleetvet.model.config import Config
from fleetvet.model.config.operation import Depth, Part
from fleetvet.publish.digest import Digest
from fleetvet.state.after_change import record_change
from fleetvet.state.change import read_change
from fleetvet.store.running import running
from fleetvet.store.store import AFTER_CHANGE, NIGHTLY
from fleetvet.tasks.baseline import baseline as propose_baseline
from fleetvet.tasks.collect import collect
from fleetvet.tasks.diagnose import diagnose
from fleetvet.tasks.notify import notify
from fleetvet.tasks.prune import prune
from fleetvet.tasks.publish import publish
from fleetvet.tasks.summarize import summarize
from fleetvet.tasks.verify import verify

BROKEN = "the pipeline broke"


def judge_fleet(config: Config, deployed: bool = False) -> State[Digest]:
    now = datetime.now(UTC)
    problems = prune(config, now) if config.keep_measurements_days else []  # first, so that it can free a full disk
    with running(NIGHTLY, config, now, get_current_settings().home, deployed) as run:
        collect(run, verify(run) if config.verify else None)
        summarize(run)
        diagnose(run)
        propose_baseline(run)
        digest = publish(run)
    digest.notes.extend(problems)
    # Failed is kept for a pipeline that broke.
    return Completed(name="NeedsAttention" if digest.exit_status else "Healthy", message=digest.headline, data=digest)


def judge_change(
    config: Config, nodes: str, reason: str, part: Part, depth: Depth, changed_at: str, own_folder: bool
) -> State[Digest]:
    """With `own_folder`, the files go below `out`, and leave the fleet's verdicts and drain list as they are."""
    now = datetime.now(UTC)
    change = read_change(nodes, reason, part, depth, changed_at, now)
    with running(AFTER_CHANGE, config, now, get_current_settings().home) as run:
        record_change(run, change)
        collect(run, verify(run, change), change)
        summarize(run)
        diagnose(run, change)
        out = str(Path(config.out, AFTER_CHANGE, run.id)) if own_folder else config.out
        digest = publish(replace(run, config=config.model_copy(update={"out": out})), change)
    return Completed(name="KeepOut" if digest.exit_status else "ReturnToService", message=digest.headline, data=digest)


def name_nightly() -> str:
    return f"nightly {flow_run.scheduled_start_time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def name_after_change() -> str:
    given = flow_run.parameters
    name = f"{given.get('nodes')} after {given.get('part', 'other')} change"
    return name.translate(dict.fromkeys(map(ord, "{}/%&<>")))[:100]  # Prefect refuses these in a name


@contextmanager
def telling_of_breakage(config: Config) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        notify(config.notify, BROKEN, f"{flow_run.name}: {error}")
        raise
