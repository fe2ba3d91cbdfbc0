"""Which devices to check, and what it means that some are not there."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from fleetvet.model import catalogue
from fleetvet.records import Finding, Severity, counted
from fleetvet.verify.events import HOST, Device, Survey
from fleetvet.verify.request import Request

_VISIBILITY = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_NONE_OFFERED = re.compile("No (CUDA|HIP) GPUs")  # by a driver that works
_MIG = "MIG is on, and a process does not see every instance"


class Roster(NamedTuple):
    devices: list[Device]
    findings: list[Finding]
    whole_node: bool  # no accelerator of the node is left out


def choose_devices(
    request: Request, survey: Survey, on_bus: Mapping[str, str], environment: Mapping[str, str]
) -> Roster:
    """`on_bus` maps each accelerator's PCI address to its driver."""
    asked = request.devices or ("auto",)
    every_gpu = "auto" in asked or "cuda" in asked
    gpus = [gpu for gpu in survey.gpus if every_gpu or gpu.name in asked]
    addresses = {gpu.pci_address for gpu in survey.gpus}
    unseen = {address: driver for address, driver in on_bus.items() if address not in addresses}
    severity, cause = _why_unseen(survey, on_bus, unseen, environment)
    seen = f"torch sees {counted(len(survey.gpus), 'GPU')}"
    # Counted, not matched by address: a virtual machine may show CUDA other addresses than the bus.
    short_of_bus = len(addresses) < len(on_bus)

    def if_short_of(count: int) -> Severity:
        """No set-up explains a GPU that is not even on the bus."""
        return severity if count <= len(on_bus) or survey.mig else "fail"

    findings = []
    present = {"auto", "cpu", *(gpu.name for gpu in survey.gpus), *(["cuda"] if survey.gpus else [])}
    for name in dict.fromkeys(asked):
        if name not in present:
            number = int(name.partition(":")[2]) if ":" in name else None
            findings.append(
                _finding(if_short_of((number or 0) + 1), f"{name} was asked for, but {seen}: {cause}", number)
            )
    if request.expected_devices is not None and len(survey.gpus) < request.expected_devices:
        message = f"{seen} of the {request.expected_devices} expected: {cause}"
        findings.append(_finding(if_short_of(request.expected_devices), message))
    # A stated count excuses GPUs that are hidden from this process, but never one that has failed.
    elif every_gpu and short_of_bus and (request.expected_devices is None or severity == "fail"):
        message = f"the PCI bus has {len(on_bus)} accelerators, but {seen} (not {', '.join(unseen)}): {cause}"
        findings.append(_finding(severity, message))
    elif every_gpu and not survey.mig and 0 < max(len(survey.gpus), len(on_bus)) < (given := _from_slurm(environment)):
        findings.append(_finding("fail", f"Slurm gave this step {given} GPUs, but {seen}, and the PCI bus has no more"))
    elif every_gpu and survey.mig and request.expected_devices is None:
        findings.append(_finding("unknown", f"{seen}, which may be a part of the node: {_MIG}"))

    if not survey.built_for_gpus and severity != "fail":
        findings = [replace(item, action="Install a torch that is built for the node's GPUs.") for item in findings]

    total = max(len(survey.gpus), len(on_bus))
    if len(gpus) < total and not findings:
        message = f"only {len(gpus)} of the node's {total} accelerators were checked: this says nothing of the others"
        findings.append(_finding("info", message))
    elif survey.mig and not findings:
        findings.append(_finding("info", f"{_MIG}: this says nothing of the others"))
    broken = [gpu for gpu in gpus if gpu.pci_address in survey.broken]
    findings += [gpu.broken(survey.broken[gpu.pci_address]) for gpu in broken]
    findings += [gpu.busy(gpu.in_use) for gpu in gpus if gpu.in_use and gpu not in broken]
    on_cpu = "cpu" in asked or ("auto" in asked and not gpus)
    free = [gpu for gpu in gpus if not gpu.in_use and gpu not in broken]
    return Roster(free + [HOST] * on_cpu, findings, whole_node=len(free) >= total and not survey.mig)


def visibility(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that decide which GPU `cuda:0` is."""
    return {name: environment[name] for name in _VISIBILITY if name in environment}


def _from_slurm(environment: Mapping[str, str]) -> int:
    """How many GPUs the step was given. A lost GPU may no longer be listed on the bus, but Slurm still counts it."""
    count = environment.get("SLURM_GPUS_ON_NODE", "")
    return int(count) if count.isdecimal() else 0


def _why_unseen(
    survey: Survey, on_bus: Mapping[str, str], unseen: Mapping[str, str], environment: Mapping[str, str]
) -> tuple[Severity, str]:
    """A GPU that the set-up hides from this process is not judged. One that should be reachable and is not fails."""
    if broken := [f"{address}: {survey.broken[address]}" for address in unseen if address in survey.broken]:
        return "fail", "; ".join(broken)
    if not survey.built_for_gpus:
        return "unknown", "this build of torch has neither CUDA nor ROCm"
    if unbound := {address: driver for address, driver in unseen.items() if driver != survey.driver}:
        # A driver that took the other GPUs has tried this one too.
        was_refused = "" in unbound.values() and survey.driver in on_bus.values()
        return (
            "fail" if was_refused else "unknown",
            f"no compute driver for this torch is bound to {', '.join(unbound)}",
        )
    fault = catalogue.table("job").match(survey.error)
    if fault and fault.severity == "fail":
        return "fail", survey.error
    if unseen and all(address in survey.forbidden for address in unseen):
        files = ", ".join(dict.fromkeys(survey.forbidden[address] for address in unseen))
        return "unknown", f"this process may not open {files}, because of its user's groups, a cgroup or a container"
    if survey.error and not _NONE_OFFERED.search(survey.error):
        return "unknown", survey.error + f" ({_MIG})" * survey.mig
    every_gpu = set(map(str, range(len(on_bus))))  # Slurm lists them all for a step that has the whole node
    limits = {name: value for name, value in visibility(environment).items() if not _lists(value, every_gpu)}
    if environment.get("NVIDIA_VISIBLE_DEVICES", "all") != "all":
        limits["NVIDIA_VISIBLE_DEVICES"] = environment["NVIDIA_VISIBLE_DEVICES"]
    if limits:
        return "unknown", "this process is limited by " + ", ".join(f"{name}={value}" for name, value in limits.items())
    if survey.mig:
        return "unknown", _MIG
    return "fail", survey.error or "the driver offers no more"


def _lists(value: str, numbers: set[str]) -> bool:
    return sorted(value.split(",")) == sorted(numbers)


def _finding(severity: Severity, message: str, number: int | None = None) -> Finding:
    actions = {
        "fail": "Drain the node; look at the driver, and for Xid errors in the kernel log.",
        "unknown": "Let torch reach every GPU, or say which to check with --device or --expect-devices.",
    }
    return Finding(
        node=None,
        check="devices",
        severity=severity,
        message=message,
        action=actions.get(severity, ""),
        device=number,
        device_kind=None if number is None else "gpu",
    )
