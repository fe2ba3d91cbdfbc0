"""What a node is asked, and the one interface of the launchers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fleetvet.model.config.fabric import Fabric
from fleetvet.model.config.operation import Deeper, Ssh, Verify
from fleetvet.model.fabric_request import FabricTest, Meeting
from fleetvet.model.parts import Depth, Part
from fleetvet.support.commands import Deadline, NoAnswer, output_of, ssh_command
from fleetvet.verify import remote
from fleetvet.verify.request import BundleFile, Request, Tool, new_seed

REMOTE = ("-m", remote.__name__)
_HOST_PARTS = ("cpu", "memory")
_PERIPHERALS = ("nic", "disk")


@dataclass(frozen=True)
class Job:
    """Names no code: what runs comes from the configuration alone."""

    node: str
    part: Part | None = None  # None: the nightly test
    depth: Depth = "standard"
    passive: bool = False
    since: float | None = None  # the node's last change or clearance
    seed: int = field(default_factory=new_seed)
    site_faults: str = Request.site_faults
    meeting: Meeting | None = None  # for a member of a job of several nodes, which tests the fabric


class Busy(Exception):
    """A user's job has the node; or, as the message says, something else that is no fault of the node is in the way."""


# Returns the text of verify-result.json, or raises NoAnswer or Busy. By the deadline it has left nothing behind.
Launcher = Callable[[Job, Deadline], str]


def request_for(job: Job, settings: Verify) -> Request:
    if job.meeting:
        fabric = settings.fabric or Fabric()
        rails, command, server = map(tuple, (fabric.rails, fabric.command, fabric.server))
        test = FabricTest(job.meeting, rails, fabric.port, fabric.seconds, fabric.patience, command, server)
        return Request(node=job.node, seed=job.seed, devices=tuple(settings.devices), fabric=test)
    deeper: Deeper = getattr(settings.depths, job.depth) if job.part else Deeper()
    devices = settings.devices
    if job.part in _HOST_PARTS:
        devices = [*(devices or ["auto"]), "cpu"]
    more_suites = [] if job.part in (*_HOST_PARTS, *_PERIPHERALS) else deeper.suites  # their shapes are for GPUs
    tools = [*settings.tools_for(None), *settings.tools_for(job.part)]
    return Request(
        node=job.node,
        seed=job.seed,
        passive=job.passive,
        since=job.since,
        site_faults=job.site_faults,
        devices=tuple(dict.fromkeys(devices)),
        expected_devices=settings.expect_devices,
        suites=tuple(dict.fromkeys([*settings.suites, *more_suites])),
        bundles=tuple(BundleFile(bundle.path, bundle.sha256) for bundle in settings.bundles),
        soak_seconds=max(settings.soak, deeper.soak),
        tools=tuple(dict.fromkeys(Tool(tool.name, tuple(tool.command), tool.deadline) for tool in tools)),
    )


def ask(command: Sequence[str], settings: Verify, job: Job, deadline: Deadline) -> str:
    """`command` starts the bare verifier on the job's node."""
    return result_in(output_of(command, deadline, request_bytes(job, settings, deadline)))


def request_bytes(job: Job, settings: Verify, deadline: Deadline) -> bytes:
    return remote.encode(request_for(job, settings), deadline.left)


def result_in(output: str) -> str:
    _, marked, result = output.rpartition(f"\n{remote.MARK}")
    if not marked:
        raise NoAnswer("the verifier ended without a result; a container needs standard input, as with docker run -i")
    return result.partition("\n")[0]


def launch_here(settings: Verify, job: Job, deadline: Deadline) -> str:
    return ask([sys.executable, "-P", *REMOTE], settings, job, deadline)


def launch_over_ssh(ssh: Ssh, settings: Verify, job: Job, deadline: Deadline) -> str:
    return ask(ssh_command(ssh.options, job.node, [*settings.python, *REMOTE]), settings, job, deadline)
