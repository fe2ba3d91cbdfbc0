"""What a verification is asked to do."""

import math
import os
import re
import secrets
import shlex
import socket
from dataclasses import dataclass, field

from fleetvet.model.fabric_request import FabricTest
from fleetvet.support.errors import InputError
from fleetvet.support.limits import DEFAULT_TOOL_DEADLINE
from fleetvet.verify.resets import last_reset

DEFAULT_OUT = "fleetvet-verify"  # not the fleet's folder, whose report it would replace
DEFAULT_SUITES = ("quick",)
DEFAULT_DEADLINE = 120.0
NODE_VARIABLE = "FLEETVET_NODE"
NODE_VARIABLES = (NODE_VARIABLE, "SLURMD_NODENAME")

# Shared by `fleetvet verify` and `python -m fleetvet.verify`.
HELP = {
    "device": "cpu, cuda (every GPU, on ROCm too) or cuda:N; repeatable. Default: every GPU, else the CPU.",
    "expect_devices": "Fail the node if torch sees fewer GPUs than this. The PCI bus is counted in any case.",
    "suite": "quick (the default), akg, akg-extra, edges, or a YAML file; repeatable.",
    "case": "Run only this matmul case, without the built-in models and measurements; repeatable.",
    "bundle": "A bundle or .bpte file to run, as FILE or FILE@SHA256; repeatable. A bundle is a program.",
    "soak": "Seconds of checked products at full power, on all devices at once.",
    "seed": "The seed of all inputs. Default: a new one, which is recorded.",
    "deadline": "Seconds that a device may spend on one step before it counts as hung.",
    "tool": "A command whose output fleetvet reads, such as 'dcgmi diag -r 2 -j', to run after the tests; repeatable.",
    "passive": "Test nothing: read only the smi tools, the kernel log and the ports, which is safe beside a job.",
    "node": "This node's name. Default: the short host name.",
    "out": "The folder for verdicts.json and verify-result.json.",
}


@dataclass(frozen=True)
class BundleFile:
    path: str
    sha256: str | None = None  # where given, a file with another digest is refused

    @classmethod
    def parse(cls, text: str) -> "BundleFile":
        pinned = re.fullmatch(r"(.+)@([0-9a-fA-F]{64})", text)
        return cls(pinned[1], pinned[2]) if pinned else cls(text)


@dataclass(frozen=True)
class Tool:
    """A command supplied by the site. The readers parse its output."""

    name: str
    command: tuple[str, ...]  # a program and its arguments; no shell is involved
    deadline_seconds: float = DEFAULT_TOOL_DEADLINE

    @classmethod
    def parse(cls, text: str) -> "Tool":
        try:
            program, *arguments = shlex.split(text)
        except ValueError as error:
            raise InputError(f"{text!r} is not a command: it is empty, or a quote is not closed") from error
        return cls(program.rpartition("/")[2], (program, *arguments))


def short_host_name() -> str:
    return socket.gethostname().partition(".")[0]


def this_node() -> str:
    return next(filter(None, map(os.environ.get, NODE_VARIABLES)), None) or short_host_name()


def new_seed() -> int:
    return secrets.randbelow(1 << 31)


@dataclass(frozen=True, kw_only=True)
class Request:
    devices: tuple[str, ...] = ()  # none: every GPU, else the CPU
    expected_devices: int | None = None
    suites: tuple[str, ...] = DEFAULT_SUITES
    cases: tuple[str, ...] = ()  # none: all of the suites
    bundles: tuple[BundleFile, ...] = ()
    builtin_models: bool = True
    measure: bool = True
    soak_seconds: float = 0.0
    seed: int = field(default_factory=new_seed)
    deadline_seconds: float = DEFAULT_DEADLINE  # for each step, so that one default suits every suite and soak
    node: str = field(default_factory=short_host_name)
    program: str = "fleetvet verify"  # how a printed command begins
    tools: tuple[Tool, ...] = ()
    passive: bool = False  # gather only what is safe beside a running job: no test, and none of `tools`
    since: float | None = None  # seconds since the epoch; errors in the kernel log before it do not count
    fabric: FabricTest | None = None  # its share in a test of the network, in place of all else
    site_faults: str = "{}"  # the configuration's `faults`, as JSON

    def __post_init__(self) -> None:
        for device in self.devices:
            if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]{0,3}))?", device):
                raise InputError(f"{device!r} is not a device: give cpu, cuda or cuda:N (ROCm's GPUs are cuda too)")
        if not 0 <= self.soak_seconds < math.inf:
            raise InputError(f"the soak must last 0 seconds or more, not {self.soak_seconds}")
        if not 0 < self.deadline_seconds < math.inf:
            raise InputError(f"the deadline must be more than 0 seconds, not {self.deadline_seconds}")
        if not 0 <= self.seed < 1 << 63:
            raise InputError(f"the seed must be from 0 to 2^63 - 1, not {self.seed}")
        if (self.expected_devices or 0) < 0:
            raise InputError(f"the expected number of devices cannot be {self.expected_devices}")
        if not (self.node.strip() and self.node.isprintable()):
            raise InputError(f"{self.node!r} is not a node's name")


def request_from_options(
    *,
    device: list[str] | None,
    suite: list[str] | None,
    case: list[str] | None,
    bundle: list[str] | None,
    expect_devices: int | None,
    soak: float,
    seed: int | None,
    deadline: float,
    node: str | None,
    tool: list[str] | None,
    passive: bool,
    program: str = Request.program,
) -> Request:
    """From the command line, where None is an option that was not given."""
    if passive and (device or suite or case or bundle or soak or tool or expect_devices is not None):
        refused = "--device, --expect-devices, --suite, --case, --bundle, --soak or --tool"
        raise InputError(f"--passive runs no test, so it takes no {refused}")
    return Request(
        devices=tuple(device or ()),
        expected_devices=expect_devices,
        suites=tuple(suite or DEFAULT_SUITES),
        cases=tuple(case or ()),
        bundles=tuple(map(BundleFile.parse, bundle or ())),
        soak_seconds=soak,
        seed=new_seed() if seed is None else seed,
        deadline_seconds=deadline,
        node=short_host_name() if node is None else node,
        program=program,
        tools=tuple(map(Tool.parse, tool or ())),
        passive=passive,
        since=last_reset(node or this_node()),
    )
