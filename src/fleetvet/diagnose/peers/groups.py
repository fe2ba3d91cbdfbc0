"""Which nodes are alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.hardware import hardware_of, spelt_alike, tells_the_model
from fleetvet.records import Attribute, Finding, Hardware
from fleetvet.support.arrays import Flags, Indices

FEWEST_PEERS = 5  # below this, no spread can be learnt
VERSIONS = ("driver", "firmware", "torch")
UNNAMED = "default"


@dataclass(frozen=True)
class Group:
    name: str
    rows: Indices
    versions: dict[str, list[str]]  # for each of VERSIONS, every node's value, or ""
    failing: Flags | None = None  # per node of the fleet: it has an open incident

    def only(self, places: Indices) -> "Group":
        """The nodes at these places in `rows`."""
        versions = {name: [values[place] for place in places.tolist()] for name, values in self.versions.items()}
        return Group(self.name, self.rows[places], versions, self.failing)

    def usual_versions(self) -> dict[str, str]:
        known = {name: Counter(filter(None, values)) for name, values in self.versions.items()}
        return {name: counts.most_common(1)[0][0] for name, counts in known.items() if counts}


def group_nodes(fleet: Fleet, by: Sequence[str], which: Flags | None = None) -> tuple[list[Group], list[Finding]]:
    """The groups of the nodes that have results (or of `which`), largest first, and the nodes short of a device."""
    skus = _skus(fleet) if "sku" in by else {}
    attributes = {name: fleet.attribute(name) for name in by if name != "sku"}
    attributes |= {"sku": {node: sku.value for node, sku in skus.items()}}
    attributes = {name: spelt_alike(values) for name, values in attributes.items()}
    members: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(fleet.has_results if which is None else which).tolist():
        name = " / ".join(filter(None, (attributes[name].get(fleet.nodes[row]) for name in by)))
        members[name or UNNAMED].append(row)
    counts, kinds = {}, {}  # by group: its GPUs, and all that sets it apart besides their number
    for name, rows in members.items():
        if (sku := skus.get(node := fleet.nodes[rows[0]])) and (hardware := hardware_of(sku)).gpu_count:
            counts[name] = hardware.gpu_count
            kinds[name] = hardware[1:], [attributes[other].get(node) for other in by if other != "sku"]
    findings = []
    # The count of GPUs is part of a sku, so a node that lost one would otherwise be the healthy first of its kind.
    for name in sorted(counts, key=lambda name: len(members[name])):
        size = len(members[name])
        fuller = (other for other in members if kinds.get(other) == kinds[name] and counts[other] > counts[name])
        usual = next((other for other in fuller if len(members[other]) >= size), None)
        # Several nodes with 4 of 8 GPUs are a model of their own, not a fault.
        if usual and not (size > 1 and counts[usual] % counts[name] == 0):
            findings += [_short_of_gpus(fleet.nodes[row], counts[name], usual, counts[usual]) for row in members[name]]
            members[usual] += members.pop(name)
    _join_unnamed(members, fleet)
    if "sku" in by:
        _part_models(members, fleet)
    versions = _versions(fleet)
    groups = []
    for name in sorted(members, key=lambda name: (-len(members[name]), name)):
        rows = sorted(members[name])
        own = {version: [of.get(fleet.nodes[row], "") for row in rows] for version, of in versions.items()}
        groups.append(Group(name, np.array(rows), own))
    return groups, findings


def _skus(fleet: Fleet) -> dict[str, Attribute]:
    """A tool's log tells only the GPUs, or only their model. Its node joins the commonest sku that fits."""
    told: dict[str, dict[str, Attribute]] = {"sku": {}, "gpus": {}, "gpu_model": {}}
    for item in fleet.attributes:
        if item.name in told and item.device is None:
            told[item.name][item.node] = item
    skus = told.pop("sku")
    for partial in told.values():
        examples, sizes = {sku.value: sku for sku in skus.values()}, Counter(sku.value for sku in skus.values())
        known, fitting = [examples[name] for name, _ in sizes.most_common()], {}
        for part in {part.value: part for node, part in partial.items() if node not in skus}.values():
            own = part._replace(value=part.value.replace("NVIDIA ", ""))
            fitting[part.value] = next((sku for sku in known if _fits(hardware_of(part), hardware_of(sku))), own)
        skus |= {node: fitting[part.value] for node, part in partial.items() if node not in skus}
    return skus


def _fits(part: Hardware, whole: Hardware) -> bool:
    return part.gpu_model == whole.gpu_model and part.gpu_count in (None, whole.gpu_count) and part.host in whole.host


def _join_unnamed(members: dict[str, list[int]], fleet: Fleet) -> None:
    """A few nodes without an inventory, or the only few with one, belong with the group that ran the same tests."""
    if len(members) == 1 or UNNAMED not in members:
        return
    keys = {name: (fleet.matrix.holders(rows) > 0) & ~fleet.is_sensor for name, rows in members.items()}
    alike = [
        name for name in members if name != UNNAMED and 2 * (keys[name] & keys[UNNAMED]).sum() > keys[UNNAMED].sum()
    ]
    if not keys[UNNAMED].any() and fleet.has_results[members[UNNAMED]].all():  # only their partners' logs tell of them
        alike = [name for name in members if len(members[name]) > len(members[UNNAMED])]
    if len(alike) == 1:
        smaller, larger = sorted([UNNAMED, *alike], key=lambda name: len(members[name]))
        if len(members[smaller]) < FEWEST_PEERS:
            members[larger] += members.pop(smaller)


def _part_models(members: dict[str, list[int]], fleet: Fleet) -> None:
    """An attribute such as gpu_type may tell two models apart where the sku does not."""
    for attribute, of_node in fleet.node_attributes.items():
        values = set(of_node.values())
        if attribute in ("sku", "gpus") or len(values) < 2 or not tells_the_model(attribute, values):
            continue
        models = spelt_alike(of_node)
        for name, rows in list(members.items()):
            sizes = Counter(filter(None, (models.get(fleet.nodes[row]) for row in rows)))
            if 1 < len(sizes) <= max(2, len(rows) / 2):  # with more, it names each node and no model
                del members[name]
                for row in rows:
                    model = models.get(fleet.nodes[row]) or sizes.most_common(1)[0][0]
                    members[model if name == UNNAMED else f"{name} / {model}"].append(row)


def _short_of_gpus(node: str, count: int, group: str, usual: int) -> Finding:
    return Finding(
        node=node,
        check="missing",
        severity="unknown",
        metric="gpu_count",
        value=count,
        reference=usual,
        message=f"it has {count} devices, where its peers ({group}) have {usual}",
        action="Look for the absent device with lspci and in the kernel log, or give the node a sku of its own.",
    )


def _versions(fleet: Fleet) -> dict[str, dict[str, str]]:
    """A version may be the node's or its devices'."""
    seen: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in VERSIONS}
    for item in fleet.attributes:
        if item.name in seen:
            seen[item.name][item.node].add(item.value)
    return {name: {node: " and ".join(sorted(values)) for node, values in of.items()} for name, of in seen.items()}
