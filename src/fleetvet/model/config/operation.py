"""The keys about running a fleet and gathering its evidence. docs/operations.md explains each."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from fleetvet.model.config.fabric import Fabric
from fleetvet.model.config.types import FEW_NODES, Location, OneOrMore, Section, Share, Words, from_the_file
from fleetvet.model.parts import Part
from fleetvet.support.limits import DEFAULT_TOOL_DEADLINE
from fleetvet.support.nodesets import expand, is_plain


class SiteTool(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    command: Words = Field(min_length=1)
    deadline: float = Field(DEFAULT_TOOL_DEADLINE, gt=0, allow_inf_nan=False)
    parts: OneOrMore[Part] | None = None  # None: after any change
    nightly: bool = True


def _named_once(tools: list[SiteTool]) -> list[SiteTool]:
    if twice := [name for name, times in Counter(tool.name for tool in tools).items() if times > 1]:
        raise ValueError(f"two tools are named {twice[0]}")
    return tools


def reachable_nodes(node_set: str) -> list[str]:
    """Names that may go into a command line, a path and a queue's name. Raises ValueError."""
    nodes = list(dict.fromkeys(expand(node_set)))
    if odd := [node for node in nodes if not is_plain(node)]:
        raise ValueError(f"{odd[0]!r} is not a host name")
    return nodes


def _reachable(node_set: str) -> str:
    reachable_nodes(node_set)
    return node_set


def _suite(name: str, info: ValidationInfo) -> str:
    """A shipped suite's name, or a file."""
    return from_the_file(name, info) if "." in name or "/" in name else name


Suites = OneOrMore[Annotated[str, AfterValidator(_suite)]]
Hosts = Annotated[OneOrMore[Annotated[str, AfterValidator(_reachable)]], FEW_NODES]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]
Days = Annotated[float, Field(gt=0, le=36500)]


class PinnedBundle(Section):
    path: Location
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")


class Deeper(Section):
    """What a test after a change adds to the nightly one."""

    suites: Suites = []
    soak: float = Field(default=0, ge=0, allow_inf_nan=False)


class Depths(Section):
    quick: Deeper = Field(default_factory=lambda: Deeper(soak=10))
    standard: Deeper = Field(default_factory=lambda: Deeper(suites=["akg"], soak=120))
    deep: Deeper = Field(default_factory=lambda: Deeper(suites=["akg", "akg-extra", "edges"], soak=900))


class Verify(Section):
    tools: Annotated[list[SiteTool], AfterValidator(_named_once)] = []
    passive: bool = True
    devices: OneOrMore[str] = []
    expect_devices: int | None = Field(default=None, ge=0)
    suites: Suites = ["quick"]
    bundles: list[PinnedBundle] = []
    soak: float = Field(default=0, ge=0, allow_inf_nan=False)
    nodes: Hosts = []  # none: the machine that runs the flow
    launcher: Literal["prefect", "slurm", "kubernetes", "ssh"] = "prefect"
    python: Words = Field(default=["python3"], min_length=1)
    at_once: int = Field(default=32, ge=1, le=512)
    most_per_night: int | None = Field(default=None, ge=1)
    deadline: Seconds = 3600
    depths: Depths = Field(default_factory=Depths)
    fabric: Fabric | None = None

    @property
    def node_names(self) -> list[str]:
        return list(dict.fromkeys(node for node_set in self.nodes for node in expand(node_set)))

    def tools_for(self, part: Part | None) -> list[SiteTool]:
        """The nightly tools for None, else those that test a changed part. Nothing is ruled out by "other"."""
        if part is None:
            return [tool for tool in self.tools if tool.nightly]
        return [tool for tool in self.tools if tool.parts is None or part in (*tool.parts, "other")]


class Schedule(Section):
    cron: str = "0 2 * * *"
    timezone: str = "UTC"


class Pool(Section):
    nodes: Hosts = []  # none: all that the scheduler knows


class Slurm(Pool):
    options: Words = []  # for srun


class Kubernetes(Pool):
    kubeconfig: Location | None = None  # None: kubectl's, else the pod's service account
    context: str | None = None
    namespace: str = Field(default="fleetvet", pattern=r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$")
    image: str | None = None
    gpu_resources: OneOrMore[str] = ["nvidia.com/gpu*", "nvidia.com/mig-*", "amd.com/gpu"]
    leaf_labels: OneOrMore[str] = [
        "fabric.topograph.run/tier-0",
        "cloud.google.com/gce-topology-block",
        "nvidia.com/gpu.clique",
    ]
    pod: Location | None = None  # a Pod's manifest, to which a test adds its own fields


class Apply(Section):
    automatic: bool = False  # the flows apply their verdicts themselves
    most_out: Share | None = None  # of a scheduler's nodes; nodes/cap.py has the default


class Ssh(Section):
    options: Words = []
    at_once: int = Field(default=32, ge=1, le=512)
    deadline: Seconds = 120  # for one try at one node's results
    retries: int = Field(default=2, ge=0, le=10)


class Operation(Section):
    require: OneOrMore[str] = []  # readers or benchmarks
    verify: Verify | None = None
    schedule: Schedule = Field(default_factory=Schedule)
    max_age_days: Days = 7
    keep_measurements_days: Days | None = None
    slurm: Slurm | None = None
    kubernetes: Kubernetes | None = None
    apply: Apply = Field(default_factory=Apply)
    ssh: Ssh = Field(default_factory=Ssh)
    dask: str | None = None  # a scheduler's address
    notify: OneOrMore[Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")]] = []  # blocks, as TYPE/NAME
    report_url: Annotated[str, Field(pattern=r"^https?://[^\s()<>]+$")] | None = None  # where OUT/reports is served

    @property
    def max_age(self) -> timedelta:
        return timedelta(days=self.max_age_days)

    @property
    def verified_nodes(self) -> list[str]:
        return self.verify.node_names if self.verify else []

    @property
    def uses_slurm(self) -> bool:
        return self.slurm is not None or (self.verify is not None and self.verify.launcher == "slurm")

    @property
    def uses_kubernetes(self) -> bool:
        return self.kubernetes is not None or (self.verify is not None and self.verify.launcher == "kubernetes")
