"""The serial and UUID of the device that a finding is about."""

from fleetvet.publish.results import Results
from fleetvet.records import IDENTITIES, Finding

Device = tuple[str | None, str | None, int | None]  # node, kind and number; the last two are None for the node itself
Identities = dict[Device, dict[str, str]]


def device_of(finding: Finding) -> Device:
    return finding.node, finding.device_kind if finding.device is not None else None, finding.device


def identities_of(results: Results) -> Identities:
    """For the nodes with findings. A GPU that is lost no longer tells its serial, so earlier runs count too."""
    nodes, found = {node for node, own in results.verdicts.findings.items() if own}, Identities()
    for node in nodes:
        for known in results.state_before.node(node).identities:
            found.setdefault((node, known.device_kind, known.device), {})[known.name] = known.value
    for fact in results.fleet.attributes if nodes else ():
        if fact.name in IDENTITIES and fact.node in nodes:
            found.setdefault((fact.node, fact.device_kind, fact.device), {})[fact.name] = fact.value
    return found
