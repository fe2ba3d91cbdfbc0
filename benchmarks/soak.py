"""What the soak sustains in its steady phases, beside a bare torch.matmul loop on the same operands."""

import argparse
import statistics

import torch

from fleetvet.model.verify_result import Measurement
from fleetvet.records import Finding
from fleetvet.verify.events import Device
from fleetvet.verify.hardware import use_full_precision
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.measure import mean_seconds
from fleetvet.verify.soak import soak_case, soak_device


def bare_rate(place, seconds):
    case = soak_case(place)
    operands = next(make_operands(case, "dense", 0, place))
    a, b = operands.a[0], operands.b[0]
    calls = round(seconds / mean_seconds(lambda: torch.matmul(a, b), place, 50)) + 1
    return case.flops / mean_seconds(lambda: torch.matmul(a, b), place, calls) / 1e9


def soak_rate(place, seconds):
    events = list(soak_device(Device(str(place)), seconds, 0, "fleetvet verify"))
    assert not [event for event in events if isinstance(event, Finding) and event.severity == "fail"], events
    rates = [event for event in events if isinstance(event, Measurement) and "_flops" in event.key]
    windows = [rate for rate in rates if "sustained" not in rate.key]
    return statistics.mean(window.value for window in windows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    use_full_precision()
    # The loop runs before and after, so that neither side has the cold device to itself.
    before, soaked, after = (rate(options.device, options.seconds) for rate in (bare_rate, soak_rate, bare_rate))
    bare = (before + after) / 2
    print(f"{options.device!s:20}{'GFLOP/s':>10}{'share':>8}")
    for name, rate in (("bare torch.matmul", bare), ("soak, steady phases", soaked)):
        print(f"{name:20}{rate:10,.0f}{rate / bare:8.1%}")


if __name__ == "__main__":
    main()
