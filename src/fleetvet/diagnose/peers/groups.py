"""Which nodes are alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding
from fleetvet.support.arrays import Flags, Indices

FEWEST_PEERS = 5  # below this, a median and a spread say too little
VERSIONS = ("driver", "firmware", "torch")
UNNAMED = "default"


@dataclass(frozen=True)
class Group:
    name: str
    rows: Indices
    versions: dict[str, list[str]]  # for each of VERSIONS, every node's value, or ""

    def only(self, places: Indices) -> "Group":
        """The nodes at these places in `rows`."""
        versions = {name: [values[place] for place in places.tolist()] for name, values in self.versions.items()}
        return Group(self.name, self.rows[places], versions)

    def usual_versions(self) -> dict[str, str]:
        known = {name: Counter(filter(None, values)) for name, values in self.versions.items()}
        return {name: counts.most_common(1)[0][0] for name, counts in known.items() if counts}


def group_nodes(fleet: Fleet, by: Sequence[str], which: Flags | None = None) -> tuple[list[Group], list[Finding]]:
    """The groups of the nodes that have results (or of `which`), largest first, and the nodes short of a device."""
    attributes = [_skus(fleet) if name == "sku" else fleet.attribute(name) for name in by]
    members: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(fleet.has_results if which is None else which).tolist():
        name = " / ".join(filter(None, (values.get(fleet.nodes[row]) for values in attributes)))
        members[name or UNNAMED].append(row)
    findings = []
    # The count of devices is part of a sku, so a node that lost one would otherwise be the healthy first of its kind.
    for name in sorted(filter(_device_count, members), key=lambda name: len(members[name])):
        size = len(members[name])
        fuller = [other for other in members if len(members[other]) >= size and _has_fewer_devices(name, other)]
        if fuller and not _is_half_size(name, fuller[0], size):
            findings += [_short_of_devices(fleet.nodes[row], name, fuller[0]) for row in members[name]]
            members[fuller[0]] += members.pop(name)
    _join_unnamed(members, fleet)
    versions = _versions(fleet)
    groups = []
    for name in sorted(members, key=lambda name: (-len(members[name]), name)):
        rows = sorted(members[name])
        own = {version: [of.get(fleet.nodes[row], "") for row in rows] for version, of in versions.items()}
        groups.append(Group(name, np.array(rows), own))
    return groups, findings


def _skus(fleet: Fleet) -> dict[str, str]:
    """A tool's log tells only part of a sku, "8x A100" or "A100". Its node joins the commonest sku that fits."""
    skus = fleet.attribute("sku")
    for name in ("gpus", "gpu_model"):
        partial = {node: part for node, part in fleet.attribute(name).items() if node not in skus}
        fuller = [sku for sku, _ in Counter(skus.values()).most_common()]
        fitting = {
            part: next((sku for sku in fuller if _is_part_of(part, sku)), None) for part in set(partial.values())
        }
        skus |= {node: fitting[part] or part.replace("NVIDIA ", "") for node, part in partial.items()}
    return skus


def _is_part_of(part: str, sku: str) -> bool:
    """Drivers before 465 leave the maker out of a model's name."""
    return f" {part},".replace("NVIDIA ", "") in f" {sku},".replace("NVIDIA ", "")


def _join_unnamed(members: dict[str, list[int]], fleet: Fleet) -> None:
    """A few nodes without an inventory, or the only few with one, belong with the group that ran the same tests."""
    if len(members) == 1 or UNNAMED not in members:
        return
    keys = {name: (fleet.matrix.holders(rows) > 0) & ~fleet.is_sensor for name, rows in members.items()}
    alike = [
        name for name in members if name != UNNAMED and 2 * (keys[name] & keys[UNNAMED]).sum() > keys[UNNAMED].sum()
    ]
    if len(alike) == 1:
        smaller, larger = sorted([UNNAMED, *alike], key=lambda name: len(members[name]))
        if len(members[smaller]) < FEWEST_PEERS:
            members[larger] += members.pop(smaller)


def _has_fewer_devices(name: str, other: str) -> bool:
    count, other_count = _device_count(name), _device_count(other)
    return 0 < count < other_count and name.replace(f"{count}x ", f"{other_count}x ", 1) == other


def _is_half_size(name: str, other: str, nodes: int) -> bool:
    """Several nodes with 4 of 8 devices are a model of their own, not a fault."""
    return nodes > 1 and _device_count(other) % _device_count(name) == 0


@cache
def _device_count(name: str) -> int:
    return int(found[1]) if (found := re.search(r"\b([0-9]{1,4})x ", name)) else 0


def _short_of_devices(node: str, name: str, usual: str) -> Finding:
    return Finding(
        node=node,
        check="missing",
        severity="unknown",
        value=_device_count(name),
        reference=_device_count(usual),
        message=f"it has {_device_count(name)} devices, where its peers ({usual}) have {_device_count(usual)}",
        action="Look for the absent device with lspci and in the kernel log, or give the node a sku of its own.",
    )


def _versions(fleet: Fleet) -> dict[str, dict[str, str]]:
    """A version may be the node's or its devices'."""
    seen: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in VERSIONS}
    for item in fleet.attributes:
        if item.name in seen:
            seen[item.name][item.node].add(item.value)
    return {name: {node: " and ".join(sorted(values)) for node, values in of.items()} for name, of in seen.items()}
