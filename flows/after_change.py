"""The return-to-service flow, as `fleetvet after-change` starts it."""

from pathlib import Path

from prefect import flow
from prefect.client.schemas.objects import State

from fleetvet.flows.secrets import Url, reveal
from fleetvet.flows.stages import judge_change, name_after_change, telling_of_breakage
from fleetvet.model.config import load_config
from fleetvet.model.config.operation import Depth, Part
from fleetvet.publish.digest import Digest


@flow(name="fleetvet-after-change", flow_run_name=name_after_change, persist_result=False)
def after_change(
    nodes: str, reason: str, part: Part, depth: Depth, changed_at: str, config: str, store: Url, out: str
) -> State[Digest]:
    settings = load_config(Path(config) if config else None, store=reveal(store), out=out)
    with telling_of_breakage(settings):
        return judge_change(settings, nodes, reason, part, depth, changed_at, own_folder=not out)
