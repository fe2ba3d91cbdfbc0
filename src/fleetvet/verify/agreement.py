"""Devices of one model run the same kernels, so they must round a dense product alike, to the last bit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fleetvet.records import Finding
from fleetvet.verify.events import Device, Outcome


def find_dissent(devices: Sequence[Device], outcomes: Sequence[Outcome], command: str) -> Iterator[Finding]:
    by_name = {device.name: device for device in devices}
    digests: dict[tuple[object, ...], dict[Device, int]] = defaultdict(dict)
    times_seen: Counter[tuple[str, str]] = Counter()  # two suites may have cases of one name
    for outcome in outcomes:
        times_seen[outcome.device, outcome.name] += 1
        if outcome.digest is not None:
            device = by_name[outcome.device]
            case = (outcome.name, times_seen[outcome.device, outcome.name])
            digests[*case, device.kind, device.model, device.multiprocessors][device] = outcome.digest
    for (name, *_), by_device in digests.items():
        usual, votes = Counter(by_device.values()).most_common(1)[0]
        has_majority = 2 * votes > len(by_device)
        for device, digest in by_device.items():
            if has_majority and digest != usual:
                message = f"its dense product in case {name} differs from the one that {votes} devices like it agree on"
                yield device.finding(
                    "matmul", "fail", message, f"Drain the node. To repeat: {command}", metric=str(name)
                )
            elif not has_majority:
                message = f"the devices disagree on the dense product in case {name}, and none has a majority"
                yield device.finding(
                    "matmul", "unknown", message, f"Soak the node: {command} --soak 600", metric=str(name)
                )
