"""The nightly flow, as `fleetvet run` starts it."""

from pathlib import Path

from prefect import flow
from prefect.client.schemas.objects import State

from fleetvet.flows.secrets import Url, reveal
from fleetvet.flows.stages import judge_fleet, name_nightly, telling_of_breakage
from fleetvet.model.config import load_config
from fleetvet.publish.digest import Digest


@flow(name="fleetvet-nightly", flow_run_name=name_nightly, persist_result=False)
def nightly(
    config: str = "",
    sources: tuple[Url, ...] = (),
    store: Url = "",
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
    settings = load_config(
        path, sources=list(map(reveal, sources)), store=reveal(store), rules=rules, baseline=baseline, out=out
    )
    with telling_of_breakage(settings):
        return judge_fleet(settings)
