"""The flows as a server runs them. They take no path: a configuration names programs, and a parameter must not."""

from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Failed

from fleetvet.flows.form import Refused, change_from, tidied_nodes
from fleetvet.flows.judge import BROKEN, judge, name_after_change, name_fabric, name_nightly
from fleetvet.model.parts import Depth, Part
from fleetvet.nodes.fabric_stage import chosen_nodes
from fleetvet.pipeline import Run
from fleetvet.support.errors import InputError
from fleetvet.tasks.notify import notify
from fleetvet.tasks.registry import deployed_inputs, registered

REFUSED = "Refused"


def _tell(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """From the server's copy of the configuration, since the file may be what broke."""
    subject = BROKEN
    if state.name == REFUSED:
        if not (flow_run.created_by and flow_run.created_by.type == "AUTOMATION"):
            return  # whoever filled in the form sees it; nobody watches the run of an event
        subject = "an event was refused, and no node was tested"
    notify((registered() or {}).get("notify", []), subject, f"{flow_run.name}: {state.message}", flow_run.id)


def _refuse(slip: InputError) -> State[None]:
    get_run_logger().warning(str(slip))
    return Failed(name=REFUSED, message=str(slip))


# The flows check their own parameters, since Prefect's errors are written for programmers.
_OPTIONS: dict[str, Any] = {"validate_parameters": False, "persist_result": False}
_OPTIONS |= {"on_failure": [_tell], "on_crashed": [_tell]}


@flow(name="fleetvet-nightly", flow_run_name=name_nightly, **_OPTIONS)
def nightly() -> State[None]:
    """Test the idle nodes, judge every node, and propose the next baseline."""
    return judge(Run(deployed_inputs(), carry_over=True))


@flow(name="fleetvet-after-change", flow_run_name=name_after_change, **_OPTIONS)
def after_change(
    nodes: str = "", reason: str = "", part: Part = "other", depth: Depth = "standard", changed_at: str = ""
) -> State[None]:
    """Test nodes after a change, and answer "return to service" or "keep out".

    Args:
        nodes: Required. A node, or a node set such as gpu[001-004,017].
        reason: Required. What was done, or the ticket's number. It is kept in each node's history.
        part: What changed. It picks the checks, and a part that no check covers is not cleared.
        depth: By default quick soaks for 10 seconds, standard for 2 minutes and deep for 15, each with more shapes.
        changed_at: When the work ended, such as 2027-01-31T14:00 (UTC). Empty means now. Older evidence never counts.
    """
    run = Run(deployed_inputs())
    try:
        run.change = change_from(run, nodes, reason, part, depth, changed_at)
    except Refused as refusal:
        return _refuse(refusal)
    return judge(run)


@flow(name="fleetvet-fabric", flow_run_name=name_fabric, **_OPTIONS)
def fabric(nodes: str = "") -> State[None]:
    """Test the network between idle nodes, and name the port, node or switch at fault.

    Args:
        nodes: A node set such as gpu[001-064]. Empty means all that the configuration lists.
    """
    run = Run(deployed_inputs(), carry_over=True)
    try:
        run.fabric_nodes = chosen_nodes(run.config, tidied_nodes(nodes))
    except InputError as error:
        return _refuse(error)
    return judge(run)
