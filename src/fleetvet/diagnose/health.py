"""Failures that the evidence shows by itself, with no peers, rules or baseline."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from fleetvet.diagnose.benchmarks import failed_benchmarks, wrong_results
from fleetvet.model.faults import BAD_COUNTERS, counter_findings
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding


def reported_findings(fleet: Fleet) -> list[Finding]:
    return [*_on_their_gpus(fleet), *failed_benchmarks(fleet), *wrong_results(fleet), *_bad_counters(fleet)]


def _bad_counters(fleet: Fleet) -> Iterator[Finding]:
    cells = fleet.matrix.cells(fleet.columns_where("|".join(BAD_COUNTERS)))
    for row, column in cells.positions(cells.values > 0):
        key, path = fleet.parsed[column], fleet.evidence_of(row, column).path
        for finding in counter_findings({key.metric: fleet.value(row, column)}, key.device, key.benchmark):
            yield replace(finding, node=fleet.nodes[row], benchmark=key.benchmark, evidence=path)


def _on_their_gpus(fleet: Fleet) -> Iterator[Finding]:
    """The readers' findings. The kernel knows a GPU by its PCI address alone, which other tools give a number."""
    troubled = {finding.node for finding in fleet.findings if finding.pci_address}
    gpus: dict[tuple[str | None, str | None], list[int | None]] = defaultdict(list)
    for item in fleet.attributes if troubled else ():
        if item.name == "pci_address" and item.node in troubled and item.device_kind == "gpu":
            gpus[item.node, item.value.lower()[-12:-2]].append(item.device)  # without the function
    for finding in fleet.findings:
        if len(named := gpus.get((finding.node, finding.pci_address), [])) == 1:
            finding = replace(finding, device=named[0], device_kind="gpu", message=f"GPU {named[0]}: {finding.message}")
        yield finding
