"""The job that lists the GPUs. It opens none of them."""

import warnings
from typing import Any

import torch

from fleetvet.records import Attribute, Finding, sku_attribute
from fleetvet.verify import host, nvml
from fleetvet.verify.events import Device, Events, Step, Survey


def survey_machine(_host: Device) -> Events:
    yield Step("listing the GPUs")
    properties, error = _gpu_properties()
    addresses = [f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0" for gpu in properties]
    identities = {address: nvml.identify(address) for address in {*addresses, *host.pci_accelerators()}}
    numbers = [number for address in addresses if (number := identities[address].number) is not None]
    if len(set(numbers)) < len(properties):  # no NVML, or several MIG instances of one GPU
        numbers = list(range(len(properties)))
    gpus = []
    for index, (seen, address) in enumerate(zip(properties, addresses, strict=True)):
        identity = identities[address]
        facts = {"model": seen.name, "pci_address": address, "uuid": identity.uuid or str(seen.uuid)}
        facts |= {"serial": identity.serial, "firmware": identity.firmware}
        if torch.version.hip:
            facts |= host.amd_identity(address)
        in_use = f"compute processes on it: {identity.processes}" if identity.processes else ""
        gpu = Device(
            f"cuda:{index}", numbers[index], seen.name, seen.multi_processor_count, address, facts["serial"], in_use
        )
        gpus.append(gpu)
        yield from (gpu.attribute(name, value) for name, value in facts.items() if value)

    # Without NVML, an instance still shows in its name: NVIDIA A100-SXM4-40GB MIG 1g.5gb.
    mig = any(identity.mig for identity in identities.values()) or any(" MIG " in gpu.model for gpu in gpus)
    if (sku := sku_attribute("", [gpu.model for gpu in gpus], host.cpu_model(), mig)).value:
        yield sku
    about_node = {
        "driver": host.driver_version(),
        "cuda": torch.version.cuda or (torch.version.hip and f"ROCm {torch.version.hip}"),
        "torch": str(torch.__version__),
    }
    yield from (Attribute("", name, value) for name, value in about_node.items() if value)
    if gpus and not torch.version.hip and nvml.absence():
        message = f"serial numbers, ECC counters, clocks and throttling were not read: {nvml.absence()}"
        yield Finding(node=None, check="health", severity="info", message=message)
    yield Survey(
        tuple(gpus),
        bool(torch.version.cuda or torch.version.hip),
        error,
        mig,
        driver="amdgpu" if torch.version.hip else "nvidia",
        broken={address: cause for address in identities if (cause := _why_broken(address))},
        forbidden={address: file for address in identities if (file := host.forbidden_file(address))},
    )


def _why_broken(pci_address: str) -> str:
    return "it has fallen off the bus" if host.is_off_the_bus(pci_address) else nvml.condition(pci_address).fault


def _gpu_properties() -> tuple[list[Any], str]:
    """Each GPU's properties, or why there are none. `init` raises the cause (an old driver); `is_available` won't."""
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
            return [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())], ""
        # A build without CUDA asserts. With MIG, an older torch fails in a call that it had put off.
        except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            return [], " ".join(str(error).partition("\n\nCUDA call was originally invoked")[0].split())
