"""What one run of one tool reports. The caller fills in the node."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from fleetvet.collect.tools.text import last_line
from fleetvet.model.keys import spell_key
from fleetvet.records import Attribute, Finding, Severity, Status, verdict_of
from fleetvet.support.limits import FINDINGS, METRICS, RUNS

RUN_AGAIN = "Put the cause right and run the tool again."

Part = TypeVar("Part")


@dataclass
class Parsed:
    tool: str
    benchmark: str  # owns the keys and findings added from now on; a newer run of it replaces them
    keys: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    status: Status = "complete"
    checked_results: bool = False  # the tool compared what was computed or copied
    hosts: tuple[str, ...] = ()
    measured_at: float | None = None
    _found: set[Finding] = field(default_factory=set, compare=False, repr=False)

    @property
    def proves_correct(self) -> bool:
        return self.checked_results and verdict_of(self.findings) in ("pass", "warn")

    def measure(self, metric: str, value: float, rank: int | None = None, benchmark: str | None = None) -> None:
        if not math.isfinite(value):
            raise ValueError(f"its {metric} is {value}")
        self.keys.append(spell_key(benchmark or self.benchmark, metric, rank))
        self.values.append(value)
        if len(self.keys) > METRICS.number:
            raise METRICS.refusal()

    def state(self, name: str, value: str | None, device: int | None = None) -> None:
        if value:
            self.attributes.append(Attribute("", name, value, device, None if device is None else "gpu"))

    def state_gpu_model(self, models: Iterable[str]) -> None:
        """Record the model only if all GPUs have the same one."""
        if len(distinct := set(models)) == 1:
            self.state("gpu_model", distinct.pop())

    def find(
        self, check: str, severity: Severity, message: str, action: str = "", device: int | None = None, **more: Any
    ) -> None:
        fields = {"device_kind": None if device is None else "gpu", "benchmark": self.benchmark or None, **more}
        finding = Finding(
            node=None, check=check, severity=severity, message=message, action=action, device=device, **fields
        )
        self.add_all([finding])

    def add_all(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding not in self._found:
                self._found.add(finding)
                FINDINGS.check(len(self._found))
                self.findings.append(finding)

    def break_off(self, cause: str, status: Status = "cut") -> None:
        """Mark the run as broken: drop its figures, but keep the faults that it showed."""
        self.status, self.keys, self.values = status, [], []
        self.find("evidence", "unknown", f"the output of {self.tool} {cause}", RUN_AGAIN)

    def lacks(self, what: str, text: str) -> None:
        self.break_off(f"lacks {what}; it ends with {last_line(text)}")


def parse_each(parse_run: Callable[[Part], Parsed], parts: Iterable[Part]) -> list[Parsed]:
    """Parse each run of one log, after checking the limit on their number."""
    runs = list(islice(parts, RUNS.most + 1))
    RUNS.check(len(runs))
    return list(map(parse_run, runs))
