"""The child run on one node."""

import json
import time
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from fleetvet.model.config.operation import Verify
from fleetvet.model.fabric_request import Meeting
from fleetvet.model.parts import Depth, Part
from fleetvet.model.verify_result import Result
from fleetvet.nodes.jobs import Job, launch_here
from fleetvet.records import verdict_of
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.support.typed_json import builder
from fleetvet.tasks.on_worker import RESULT_TYPE, outlasting
from fleetvet.tasks.registry import required_registration
from fleetvet.verify.request import new_seed


@flow(name="fleetvet-verify-node", flow_run_name="verify {node}", persist_result=False)
def verify_node(
    node: str,
    part: Literal["nothing", Part] = "nothing",
    depth: Depth = "standard",
    passive: bool = False,
    since: float = 0,
    seed: int = -1,
    expires: float = 0,
    meeting: dict[str, Any] | None = None,
) -> State[Any]:
    """Verify one node, with the checks and bundles of the deployed configuration.

    Args:
        node: The node's name. Choose its work queue too: any other node refuses the run.
        part: What changed, or nothing for the nightly test.
        depth: How long the test after a change is.
        passive: Read only what is safe beside a running job.
        since: Errors in the kernel log before this time, in seconds since the epoch, do not count.
        seed: The seed of all inputs; -1 draws one.
        expires: The run is refused or stopped at this time, in seconds since the epoch; 0 is the configured deadline.
        meeting: Set by the fabric test: where this node meets its partners.
    """
    deployed = outlasting(required_registration, Deadline.after(expires - time.time()))
    settings = Verify.model_validate(deployed["verify"])
    deadline = Deadline.after(expires - time.time() if expires else settings.deadline)
    if not deadline.left:
        return Failed(message="the request had expired when the node took it; check the node's clock")
    changed = None if part == "nothing" else part
    site_faults = json.dumps(deployed.get("faults", {}))
    job = Job(node, changed, depth, passive, since or None, new_seed() if seed < 0 else seed, site_faults)
    job = replace(job, meeting=builder(Meeting)(meeting)) if meeting else job
    with get_client(sync_client=True) as client:
        try:
            text = launch_here(settings, job, deadline)  # in a process of its own: Prefect cannot stop native code
        except NoAnswer as error:
            return Failed(message=str(error))
        artifact = ArtifactCreate(type=RESULT_TYPE, data=text, flow_run_id=flow_run.id)
        outlasting(partial(client.create_artifact, artifact), deadline)
    return Completed(message=f"{node}: {'read passively' if passive else verdict_of(Result.from_json(text).findings)}")
