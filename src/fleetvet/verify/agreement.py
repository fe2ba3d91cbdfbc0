"""Compare the devices' dense products: devices of one model run the same kernels, so every bit must agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fleetvet.model.verify_result import Outcome
from fleetvet.records import Finding
from fleetvet.verify.events import Device


class _Product(NamedTuple):
    case: str
    occurrence: int  # two suites may have cases of one name
    model: str
    multiprocessors: int


def find_dissent(devices: Sequence[Device], outcomes: Sequence[Outcome], command: str) -> Iterator[Finding]:
    by_name = {device.name: device for device in devices}
    digests: dict[_Product, dict[Device, int]] = defaultdict(dict)
    times_seen: Counter[tuple[str, str]] = Counter()
    for outcome in outcomes:
        times_seen[outcome.device, outcome.name] += 1
        if outcome.digest is not None:
            device, occurrence = by_name[outcome.device], times_seen[outcome.device, outcome.name]
            digests[_Product(outcome.name, occurrence, device.model, device.multiprocessors)][device] = outcome.digest
    for product, by_device in digests.items():
        yield from _judge_votes(product.case, by_device, command)


def _judge_votes(case: str, digests: Mapping[Device, int], command: str) -> Iterator[Finding]:
    usual, votes = Counter(digests.values()).most_common(1)[0]
    for device, digest in digests.items():
        if 2 * votes <= len(digests):
            message = f"the devices disagree on the dense product in case {case}, and none has a majority"
            yield device.finding("matmul", "unknown", message, f"Soak the node: {command} --soak 600", metric=case)
        elif digest != usual:
            message = f"its dense product in case {case} differs from the one that {votes} devices like it agree on"
            yield device.finding("matmul", "fail", message, f"Drain the node. To repeat: {command}", metric=case)
