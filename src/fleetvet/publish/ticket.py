"""What a vendor needs to know of one node: a page of plain text, with the raw evidence beside it."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import pyarrow.compute as pc

from fleetvet.model.actions import Action
from fleetvet.model.config import Config
from fleetvet.model.incidents import Incident, Sign, State, as_identity
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.model.verify_result import VERIFIED
from fleetvet.publish.ticket_evidence import Raw, fetch, without_other_nodes
from fleetvet.records import Finding, name_device
from fleetvet.state.history import Night, history_of
from fleetvet.state.status import present_state
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store, time_of
from fleetvet.support.atomic import replacing
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.times import minute

RUNS_TOLD = 30
_ABOUT_NODE = ("sku", "gpus", "serial", "driver", "cuda", "rack")
_ABOUT_DEVICE = ("model", "pci_address", "firmware")
_FACT_COLUMNS = ["node", "name", "value", "device_kind", "device"]
_ONE_NIGHT = timedelta(hours=12)  # a run writes its files after its evidence was measured
# By reader, what shows a state again.
_QUERIES = {KERNEL_LOG: "dmesg -T", "nvidia-smi": "nvidia-smi -q", "ibstat": "ibstat", "amd-smi": "amd-smi metric"}
_VERIFIERS_COMMAND = re.compile(r"`[^`]*fleetvet[ .]verify[^`]*`")
Facts = dict[tuple[str | None, int | None], dict[str, str]]  # by kind and number of device; None, None for the node


@dataclass
class Ticket:
    node: str
    lines: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by name in the archive

    def write(self, folder: Path) -> Path:
        name = re.sub(r"[^\w.-]|^[.-]", lambda odd: f"%{ord(odd[0]):02x}", self.node)
        with (
            replacing(path := folder / f"{name}.zip") as partial,
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            archive.writestr("ticket.txt", "\n".join([*self.lines, ""]).encode(errors="backslashreplace"))
            for member, content in self.files.items():
                archive.writestr(member, content)
        return path


@dataclass
class Tickets:
    config: Config
    store: Store

    @cached_property
    def state(self) -> State:
        return present_state(self.store)[0]

    def of(self, names: Sequence[str]) -> Iterator[Ticket]:
        """For nodes, or for the nodes of devices by their serial or UUID. All names are checked before the first."""
        incidents = {node: own for name in names for node, own in self._incidents_of(name).items()}
        judged = [node for node in incidents if self.state.node(node).verdict]  # the others failed in a run that broke
        nights = history_of(self.store, self._runs, self.state, judged, RUNS_TOLD)
        return (self._ticket(node, own, nights.get(node, [])) for node, own in incidents.items())

    @cached_property
    def _runs(self) -> list[str]:
        return self.store.runs()

    def _incidents_of(self, name: str) -> dict[str, list[Incident]]:
        """By node: the open ones, or else the last."""
        wanted = {name, as_identity(name)}
        own = [one for one in self.state.incidents if not wanted.isdisjoint([*one.names, _home_of(one)])]
        if not own:
            cause = (
                "has had no incident" if name in self.state.nodes else f"is in no run{suggest(name, self.state.nodes)}"
            )
            raise InputError(f"{name} {cause}")
        found: dict[str, list[Incident]] = {}
        for incident in [one for one in own if not one.closed_at] or [max(own, key=lambda one: one.opened_at)]:
            found.setdefault(_home_of(incident), []).append(incident)
        return found

    def _ticket(self, node: str, incidents: list[Incident], nights: list[Night]) -> Ticket:
        facts, ticket = self._facts(node, nights), Ticket(node)
        ticket.lines += [
            f"{'Switch' if incidents[0].switch else 'Node'} {node}",
            *_fields({name: facts.get((None, None), {}).get(name) for name in _ABOUT_NODE}),
        ]
        for incident in incidents:
            ticket.lines += ["", *self._about(incident, facts, ticket)]
        ticket.lines += ["", "History (UTC)", *(f"  {minute(at)}  {text}" for at, text in self._history(node, nights))]
        return ticket

    def _facts(self, node: str, nights: list[Night]) -> Facts:
        """As they were last read. A GPU that is lost tells nothing, so earlier runs fill the gaps."""
        facts, times = Facts(), {night.as_of for night in nights}
        for run in (run for run in self._runs if time_of(run) in times):
            with suppress(Damaged):
                table = self.store.read_table(f"runs/{run}/attributes.parquet", _FACT_COLUMNS)
                for row in table.filter(pc.field("node") == node).to_pylist():
                    facts.setdefault((row["device_kind"], row["device"]), {})[row["name"]] = row["value"]
        return facts

    def _about(self, incident: Incident, facts: Facts, ticket: Ticket) -> Iterator[str]:
        device = name_device(incident.device_kind, incident.device)
        own = facts.get((incident.device_kind, incident.device), {}) if device else {}
        # Another device may be in its place by now.
        is_there = all(as_identity(own.get(name, value)) == value for name, value in incident.identities.items())
        known = dict(incident.identities)
        if is_there and (incident.identities or not (incident.closed_at or incident.device_left)):
            known |= {name: own[name] for name in ("serial", "uuid", *_ABOUT_DEVICE) if name in own}
        ending = f"closed on {minute(incident.closed_at)} by {incident.closed_by}" if incident.closed_at else "open"
        yield f"Incident {incident.id}: {incident.kind} of {device or incident.part}, {ending}"
        times = {"first seen": minute(incident.opened_at), "last seen": minute(incident.last_seen)}
        yield from _fields(dict(sorted(known.items(), key=lambda fact: fact[0] not in ("serial", "uuid"))) | times)
        for sign in incident.signs:
            yield from ("", *_about_sign(sign, self._pack(sign, ticket)))

    def _pack(self, sign: Sign, ticket: Ticket) -> Raw | None:
        if not (path := sign.finding.evidence):
            return None
        if not sign.reader:  # no run read this path, so it may be any file of this machine
            return Raw(path, None, "not packed, since it is not one of the node's own results")
        raw = fetch(path, self.config.ssh)
        if not sign.finding.group:  # the partners in a run belong to its evidence
            raw = without_other_nodes(raw, sign.finding.node or "", self.state.nodes)
        if raw.content is None:
            return raw._replace(name=path)
        if raw.modified_at > (sign.at + _ONE_NIGHT).timestamp():
            warning = "the file was written after the finding, and may no longer show it"
            raw = raw._replace(note="; ".join(filter(None, [raw.note, warning])))
        name = next((name for name, content in ticket.files.items() if content == raw.content), None)
        name = name or f"evidence/{len(ticket.files) + 1}-{raw.name}"
        ticket.files[name] = raw.content or b""
        return raw._replace(name=name)

    def _history(self, node: str, nights: list[Night]) -> list[tuple[datetime, str]]:
        told = [(night.as_of, f"{night.verdict or 'unreadable'}{_worst(night)}") for night in nights]
        for one in self.state.incidents:
            if node in (one.node, one.switch):
                told.append((one.opened_at, f"incident {one.id} opened: {one.opened_by.message}"))
                told += [(one.closed_at, f"incident {one.id} closed by {one.closed_by}")] if one.closed_at else []
        told += [(event.at, f"{event.kind}: {event.reason}") for event in self.state.events if node in event.nodes]
        told += [(action.at, action.title) for action in self._actions if action.node == node]
        return sorted(told, key=lambda entry: entry[0])

    @cached_property
    def _actions(self) -> list[Action]:
        return self.store.actions([])


def _home_of(incident: Incident) -> str:
    """Its node or switch. A device that has been taken out goes with the node in which it failed."""
    return incident.node or incident.switch or incident.opened_by.node or ""


def _about_sign(sign: Sign, raw: Raw | None) -> Iterator[str]:
    fields = {"finding": sign.finding.message, **_figures(sign.finding)}
    if raw:
        fields |= {f"GUID {adapter}": guid for adapter, guid in raw.guids.items() if _names(sign.finding, adapter)}
        fields["evidence"] = raw.name + f" ({raw.note})" * bool(raw.note)
    return _fields(fields | {"to repeat it": _how_to_repeat(sign, raw)})


def _fields(fields: Mapping[str, str | None]) -> Iterator[str]:
    return (f"  {f'{name}:':14} {value}" for name, value in fields.items() if value)


def _figures(finding: Finding) -> dict[str, str | None]:
    deviation = "" if finding.deviation is None else f" ({finding.deviation:+.1%})"
    expected = [
        *([] if finding.reference is None else [f"{finding.reference:.6g}"]),
        *filter(None, [finding.threshold]),
    ]
    return {
        "metric": finding.metric,
        "measured": None if finding.value is None else f"{finding.value:.6g}{deviation}",
        "expected": "; ".join(expected) or ("none" if finding.benchmark == KERNEL_LOG else None),
    }


def _names(finding: Finding, adapter: str) -> bool:
    return bool(re.search(rf"\b{re.escape(adapter)}(?![0-9])", f"{finding.metric} {finding.message}"))


def _how_to_repeat(sign: Sign, raw: Raw | None) -> str:
    finding = sign.finding
    if finding.switches:
        return "`fleetvet fabric`, or the same benchmark across that switch"
    if command := (raw and raw.command) or _QUERIES.get(sign.reader):
        return f"`{command}` on the node"
    if exact := _VERIFIERS_COMMAND.search(finding.action):  # it has the case and the seed
        return f"{exact[0]} on the node"
    if sign.reader == VERIFIED:
        return "`fleetvet verify` on the node"
    return f"run {finding.benchmark or 'the test'} on the node again, as the evidence was made"


def _worst(night: Night) -> str:
    return f": {night.findings[0]['message']}" if night.findings and night.verdict != "pass" else ""
