"""Which synthetic faults the exact patterns catch, beside torch.testing.assert_close against float64."""

import argparse
import sys
from pathlib import Path
from random import Random

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from verify import faults
from verify.drawn import draw_case, mismatches

from fleetvet.verify.hardware import use_full_precision
from fleetvet.verify.matmul.compare import rounding_used
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import PRECISIONS
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import EXACT_PATTERNS, PATTERNS

DTYPES = ("fp32", "fp16", "bf16")


def assert_close_objects(case, seed, device, fault):
    """The usual check: random floats, a float64 reference and the default tolerances."""
    operands = next(make_operands(case, "dense", seed, device))
    reference = operands.a.double() @ operands.b.double()
    if operands.bias is not None:
        reference += operands.stacked_bias()
    with faults.Injected(fault):
        result = multiply(operands)
    try:
        torch.testing.assert_close(result, reference.to(result.dtype))
    except AssertionError:
        return True
    return False


def sound(operator, bias, a, b):
    return operator(*bias, a, b)


def row(name, trials, device, patterns=EXACT_PATTERNS):
    """Of assert_close, only what it says because of the fault counts as a catch."""
    ours = theirs = fair = 0
    for seed, (case, fault) in enumerate(trials):
        with faults.Injected(fault):
            ours += bool(mismatches(case, patterns, seed, device))
        if fault is sound or not assert_close_objects(case, seed, device, sound):
            fair += 1
            theirs += assert_close_objects(case, seed, device, fault)
    print(f"{name:28}{len(trials):7}{ours / len(trials):10.1%}{theirs / fair:14.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device, random = parser.parse_args().device, Random(0)
    use_full_precision()
    torch.set_num_threads(1)
    print(f"{'alarms raised':28}{'cases':>7}{'fleetvet':>10}{'assert_close':>14}")
    for dtype in DTYPES:
        bits = list(range(8 * PRECISIONS[dtype].dtype.itemsize)) * 20
        trials = [(draw_case(random, dtype, 2), faults.bit_flip(bit, random)) for bit in bits]
        row(f"one flipped bit, {dtype}", trials, device)
    for fault in faults.WHOLESALE_FAULTS:
        dtypes = ["fp32"] * 300 if fault is faults.reduced_precision else DTYPES * 100
        trials = [(draw_case(random, dtype, 2, bias=True), fault) for dtype in dtypes]
        row(fault.__name__.replace("_", " "), trials, device)
    healthy = [draw_case(random, dtype) for dtype in DTYPES * 400]
    row("no fault", [(case, sound) for case in healthy], device, PATTERNS)
    dense = (next(make_operands(case, "dense", seed, device)) for seed, case in enumerate(healthy))
    used = max(rounding_used(operands, multiply(operands)).max() for operands in dense)
    print(f"Healthy dense products used at most {used:.1%} of their rounding bound.")


if __name__ == "__main__":
    main()
