"""Holds nodes to the site's spec. What it asks and the evidence does not show is `unknown`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fleetvet.model import keys
from fleetvet.model.fleet import Fleet
from fleetvet.model.hardware import is_in_name
from fleetvet.model.references import SPEC
from fleetvet.model.series import Series
from fleetvet.records import Finding, Severity, counted, on_device
from fleetvet.spec.bounds import Bound, Held
from fleetvet.spec.facts import Facts
from fleetvet.spec.spec_file import Demands, Spec, demands_on, skus_of
from fleetvet.support.arrays import Flags, Indices
from fleetvet.support.figures import figure
from fleetvet.support.patterns import Pattern

CHECK = "spec"
_FROM_SMI = "Add the output of `nvidia-smi -q -x` or `amd-smi static --json` to the sources, or run `fleetvet verify`."
_FROM_IBSTAT = "Add the output of `ibstat` to the sources."
_OR_CORRECT = ", or correct the spec."
_SHORTEST_BURN = 0.95  # a tool's last report may come just before its end


class GpuFact(NamedTuple):
    metric: str
    scale: float  # from the spec's unit to the least reading that meets it
    words: str  # for the spec's value
    action: str


GPU_FACTS = {
    # The driver and ECC keep up to 7% of the memory.
    "gpu_memory_gb": GpuFact(keys.GPU_MEMORY, 0.9 * 1024, "{:g} GB of memory", "Replace the GPU"),
    "pcie_width": GpuFact(keys.PCIE_WIDTH, 1, "a PCIe link of x{:g}", "Reseat the GPU and check its riser"),
    "pcie_generation": GpuFact(keys.PCIE_GENERATION, 1, "PCIe generation {:g}", "Check the slot and the BIOS"),
    "ecc": GpuFact(keys.ECC_ENABLED, 1, "ECC to be on", "Turn ECC on and reset the GPU"),
    "power_limit_w": GpuFact(keys.POWER_LIMIT, 0.99, "a power limit of {:g} W", "Raise the power limit"),
}


@dataclass
class HeldToSpec(Held):
    nodes: Flags = field(kw_only=True)  # of whose hardware it asks something
    stated: set[tuple[str | None, str]] = field(default_factory=set)  # nodes and metrics

    def not_by_design(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Where the spec states a fact, it alone judges that: a narrow link that meets it is built so."""
        for finding in findings:
            if (finding.node, keys.parse_key(finding.metric or "").metric) not in self.stated:
                yield finding


def hold_to_spec(fleet: Fleet, spec: Spec | None, series: Sequence[Series]) -> HeldToSpec:
    found, facts = HeldToSpec(nodes=np.zeros(len(fleet.nodes), dtype=bool)), Facts(fleet)
    # A node that sent nothing is unknown as it is.
    has_evidence = np.array([bool(fleet.evidence_by_node[node]) for node in fleet.nodes], dtype=bool)
    for demands, rows, is_of_a_kind in demands_on(fleet, spec) if spec else ():
        found.nodes[rows] = bool(demands.model_fields_set - {"at_least", "at_most"})
        _Judge(found, facts, demands, rows[has_evidence[rows]]).judge(series)
        if spec and not is_of_a_kind and any(kind.sku for kind in spec.kinds):
            found.findings += _of_no_kind(fleet, rows[has_evidence[rows]], demands)
        found.findings += _on_runs_together(fleet, demands, rows, series)
    return found


def _of_no_kind(fleet: Fleet, rows: Indices, demands: Demands) -> Iterator[Finding]:
    """Report the nodes whose kind cannot be told, and those of which the spec asks nothing."""
    skus = skus_of(fleet)
    for node in (fleet.nodes[row] for row in rows.tolist()):
        if node not in skus:
            message = "the spec tells kinds apart by their sku, which its evidence does not show"
            action = f"{_FROM_SMI} Or give its sku under attributes in the configuration."
            yield Finding(node=node, check=CHECK, severity="unknown", message=message, action=action)
        elif not demands.model_fields_set:
            message = "it is of no kind that the spec lists"
            action = "Check that it is the model that was ordered, and add its kind to the spec."
            yield Finding(node=node, check=CHECK, severity="warn", message=message, action=action)


class _Judge:
    """One set of demands on its nodes."""

    def __init__(self, found: HeldToSpec, facts: Facts, demands: Demands, rows: Indices) -> None:
        self.found, self.facts, self.fleet, self.demands, self.rows = found, facts, facts.fleet, demands, rows
        # Each GPU must show a fact: as many as it should have, unless it is known to have fewer.
        listed = np.fmin(facts.gpus_listed[rows], np.inf if demands.gpus is None else demands.gpus)
        self.gpus = np.where(np.isinf(listed), 1, listed)

    def judge(self, series: Sequence[Series]) -> None:
        if not len(self.rows):
            return
        self._gpu_count()
        self._gpu_facts()
        self._ports()
        self._burn()
        for node in (self.fleet.nodes[row] for row in self.rows.tolist()):
            self.found.findings += self._texts(node)
        for pattern, bound in _bounds(self.demands):
            own, together = _matching(self.fleet, series, pattern)
            if own or not together:
                self._hold(own, bound, f"a metric that matches {pattern}", "Run that benchmark on the node.")

    def _say(
        self,
        where: ArrayLike,
        severity: Severity,
        message: str,
        action: str,
        shown: np.ndarray | None = None,
        part: str | None = None,
    ) -> None:
        """`{}` in the message stands for each node's item of `shown`."""
        for place in np.flatnonzero(where).tolist():
            text = message if shown is None else message.format(shown[place])
            node = self.fleet.nodes[self.rows[place]]
            self.found.findings.append(
                Finding(node=node, check=CHECK, severity=severity, message=text, action=action, part=part)
            )

    def _hold(self, series: Sequence[Series], bound: Bound, asked: str, gather: str) -> None:
        has = self.found.hold(self.fleet, self.rows, series, bound)
        on_gpus = defaultdict(list)
        for number, item in enumerate(series):
            for device in {item.key.device, item.key.peer_device} - {None} if item.key.device_kind == "gpu" else ():
                on_gpus[device].append(number)
        shown = sum((has[own].any(axis=0) for own in on_gpus.values()), np.zeros(len(self.rows), dtype=int))
        lacking = f"the spec asks for {asked}, which its evidence"
        self._say(~has.any(axis=0), "unknown", f"{lacking} does not show", gather)
        self._say((shown > 0) & (shown < self.gpus), "unknown", f"{lacking} shows for only some of its GPUs", gather)

    def _gpu_count(self) -> None:
        if (wanted := self.demands.gpus) is None:
            return
        listed, measured = self.facts.gpus_listed[self.rows], self.facts.gpus_measured[self.rows]
        words, look = f"it has {{:g}} GPUs, and the spec asks for {wanted}", "Look for the absent GPU with `lspci`"
        for place in np.flatnonzero(listed < wanted).tolist():
            node, has = self.fleet.nodes[self.rows[place]], float(listed[place])
            failure = Finding(node=node, check=CHECK, severity="fail", message=words.format(has), part="gpu")
            self.found.findings.append(replace(failure, action=look + _OR_CORRECT, value=has, reference=wanted))
        self._say(listed > wanted, "warn", words, "Check that this is the node that the spec means.", listed)
        message = f"the spec asks for {counted(wanted, 'GPU')}, and its evidence shows {{}}"
        self._say(np.isnan(listed) & (measured < wanted), "unknown", message, _FROM_SMI, measured, part="gpu")
        self._overrule(keys.GPU_COUNT, ~np.isnan(listed))

    def _overrule(self, metric: str, where: Flags | slice = slice(None)) -> None:
        self.found.stated |= {(self.fleet.nodes[row], metric) for row in self.rows[where].tolist()}

    def _gpu_facts(self) -> None:
        for name, fact in GPU_FACTS.items():
            if (wanted := getattr(self.demands, name)) is not None:
                self._overrule(fact.metric)
                least, asked = wanted * fact.scale, fact.words.format(wanted)
                bound = Bound(SPEC, CHECK, least, f"and the spec asks for {asked}", fact.action + _OR_CORRECT)
                if wanted:
                    self._hold(self.facts.series(fact.metric), bound, asked, _FROM_SMI)

    def _ports(self) -> None:
        wanted, rate = self.demands.ports, self.demands.port_rate_gbps
        if not wanted and not rate:
            return
        ports, all_rates = self.facts.port_rates
        rates = all_rates[:, self.rows]
        asked = f"{counted(wanted, 'port') if wanted else 'ports'} {f'at {rate:g} Gb/s' if rate else 'up'}"
        is_read, up = ~np.isnan(rates).all(axis=0), rates > 0
        self.found.held.append((np.array([port.columns[0] for port in ports], np.intp), ~np.isnan(all_rates)))
        sound = (up & (rates >= (rate or 0))).sum(axis=0)
        self._say(~is_read, "unknown", f"the spec asks for {asked}, which its evidence does not show", _FROM_IBSTAT)
        # Without a number of ports, each one that is up must have the rate.
        for place in np.flatnonzero(is_read & (sound < (wanted or np.maximum(up.sum(axis=0), 1)))).tolist():
            row, short = int(self.rows[place]), np.flatnonzero(~(rates[:, place] >= (rate or 1e-9)))
            read = [number for number in short.tolist() if not np.isnan(rates[number, place])]
            states = "".join(f"; {ports[number].key.metric} is {rates[number, place]:g}" for number in read)
            number = int(np.flatnonzero(~np.isnan(rates[:, place]))[0])
            column = next(one for one in ports[number].columns if not np.isnan(self.fleet.value(row, one)))
            self.found.findings.append(
                Finding(
                    node=self.fleet.nodes[row],
                    check=CHECK,
                    severity="fail",
                    part="network",
                    benchmark=self.fleet.parsed[column].benchmark,
                    evidence=self.fleet.evidence_of(row, column).path,
                    message=f"the spec asks for {asked}, and it has {sound[place]}{states}",
                    action="Check the cables and the switch's ports" + _OR_CORRECT,
                )
            )

    def _burn(self) -> None:
        if wanted := self.demands.burn_seconds:
            longest = np.nan_to_num(self.facts.burn_seconds[self.rows])
            message = f"the spec asks for a burn of {wanted:g} s, and its evidence shows {{:g}} s"
            action = f"Run gpu-burn for that long, or `fleetvet verify --soak {wanted:g}`."
            self._say(longest < _SHORTEST_BURN * wanted, "unknown", message, action, longest)

    def _texts(self, node: str) -> Iterator[Finding]:
        finding, model = partial(Finding, node=node, check=CHECK), self.demands.gpu_model
        models = self.facts.gpu_models(node) if model else []
        if model and not models:
            message = f"the spec asks for GPUs of the model {model}, which its evidence does not show"
            yield finding(severity="unknown", part="gpu model", message=message, action=_FROM_SMI)
        if others := [other for other in models if not is_in_name(model or "", other)]:
            message = f"it has {', '.join(others)}, and the spec asks for {model}"
            yield finding(severity="fail", part="gpu model", message=message, action="Replace the GPU" + _OR_CORRECT)
        for name, wanted in self.demands.versions.items():
            asked, own = f"{name} {' or '.join(wanted)}", self.facts.attributes[name].get(node, ())
            if not own:
                message = f"the spec asks for {asked}, which its evidence does not show"
                yield finding(severity="unknown", part=name, message=message, action=_FROM_SMI)
            for item in [item for item in own if not any(_is_version(one, item.value) for one in wanted)][:1]:
                message = f"its {name}{on_device(item.device_kind, item.device)} is {item.value}"
                action = f"Install {asked}{_OR_CORRECT}"
                yield finding(
                    severity="fail", part=name, message=f"{message}, and the spec asks for {asked}", action=action
                )


def _is_version(wanted: str, version: str) -> bool:
    """550.90 stands for 550.90.07, and not for 550.901."""
    rest = version.strip().casefold().removeprefix(wanted.strip().casefold())
    return len(rest) < len(version.strip()) and not rest[:1].isalnum()


def _bounds(demands: Demands) -> Iterator[tuple[Pattern, Bound]]:
    for word, limits in (("least", demands.at_least), ("most", demands.at_most)):
        for pattern, limit in limits.items():
            why, action = f"and the spec asks for at {word} {figure(limit, 6)}", "Find what holds it back" + _OR_CORRECT
            yield pattern, Bound(SPEC, CHECK, limit, why, action, is_floor=word == "least")


def _matching(fleet: Fleet, series: Sequence[Series], pattern: Pattern) -> tuple[list[Series], list[Series]]:
    """Those of single nodes, and those of runs over several."""
    opening = pattern.opening  # a drafted spec has a pattern for each metric, and this spares nearly all searches
    near = (item for item in series if item.name.startswith(opening) or fleet.keys[item.columns[0]].startswith(opening))
    figures = (item for item in near if item.key.metric != keys.RETURN_CODE)
    found = [item for item in figures if pattern.search(item.name) or pattern.search(fleet.keys[item.columns[0]])]
    together = [item for item in found if keys.family_of(item.key.benchmark) in keys.GROUP_FAMILIES]
    return [item for item in found if item not in together] if together else found, together


def _on_runs_together(fleet: Fleet, demands: Demands, rows: Indices, series: Sequence[Series]) -> Iterator[Finding]:
    """A slow run does not say which of its nodes is slow. So each node needs one run that meets the spec."""
    for pattern, bound in _bounds(demands):
        own, together = _matching(fleet, series, pattern)
        cells = fleet.matrix.cells([column for item in together for column in item.columns])
        runs, meets = fleet.evidence_ids(cells), (cells.values - bound.limit) * (1 if bound.is_floor else -1) >= 0
        members = {run: fleet.members_of(fleet.evidence[run]) for run in np.unique(runs).tolist()}
        proven = set[str]().union(*(members[run] for run in members.keys() - set(runs[~meets].tolist())))
        took_part = set[str]().union(*members.values())
        for node in (fleet.nodes[row] for row in rows.tolist()) if together else ():
            if node not in proven and (node in took_part or not own):
                message = f"none of its runs with other nodes meets the spec in {pattern}, {bound.why}"
                yield Finding(
                    node=node, check=CHECK, severity="unknown", message=message, action="Run it with another partner."
                )
