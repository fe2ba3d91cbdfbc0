"""The nightly flow."""

from datetime import UTC, datetime
from pathlib import Path

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from fleetvet.config import load_config
from fleetvet.publish.digest import Digest
from fleetvet.store.stages import abandon, begin
from fleetvet.tasks.baseline import baseline as propose_baseline
from fleetvet.tasks.collect import collect
from fleetvet.tasks.diagnose import diagnose
from fleetvet.tasks.publish import publish
from fleetvet.tasks.summarize import summarize
from fleetvet.tasks.verify import verify


@flow(name="fleetvet-nightly", persist_result=False)
def nightly(
    config: str = "",
    sources: tuple[str, ...] = (),
    store: str = "",
    rules: tuple[str, ...] = (),
    baseline: str = "",
    out: str = "",
) -> State[Digest]:
    """Judge every node of a fleet, and propose the next baseline.

    Args:
        config: The fleet's YAML file. Each other parameter, where given, replaces its key there.
        sources: Files, folders, globs or URLs that hold results.
        store: The folder or URL of the Parquet store.
        rules: SuperBench rule files.
        baseline: A SuperBench baseline.json, in place of the store's baseline.
        out: The folder for verdicts.json and the report.
    """
    path = Path(config) if config else None
    settings = load_config(path, sources=sources, store=store, rules=rules, baseline=baseline, out=out)
    run = begin("nightly", settings, datetime.now(UTC))
    try:
        verified = [verify(run, settings.verify)] if settings.verify else []
        collect(run, verified)
        summarize(run)
        diagnose(run)
        propose_baseline(run)
        digest = publish(run)
    except BaseException:
        abandon(run)
        raise
    # Failed is kept for a pipeline that broke.
    return Completed(name="NeedsAttention" if digest.exit_status else "Healthy", message=digest.headline, data=digest)
