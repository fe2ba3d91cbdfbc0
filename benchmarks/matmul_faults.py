"""Which synthetic faults the verifier catches, beside torch.testing.assert_close and a run-twice comparison."""

import argparse
import itertools
import statistics
import sys
from pathlib import Path
from random import Random

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import other_faults
from verify import faults
from verify.drawn import draw_case, mismatches

from fleetvet.verify.hardware import use_full_precision
from fleetvet.verify.matmul.compare import rounding_used
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import PRECISIONS, has_dtype
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import ALL_PATTERNS, EXACT_PATTERNS, load_suite

DTYPES = ("fp32", "fp16", "bf16")


def usual_checks(case, seed, device, fault):
    """Whether each objects: random floats against float64 with the default tolerances, and the same product twice."""
    operands = next(make_operands(case, "dense", seed, device))
    reference = operands.a.double() @ operands.b.double()
    if operands.bias is not None:
        reference += operands.stacked_bias()
    with faults.Injected(fault):
        result, again = multiply(operands), multiply(operands)
    return other_faults.objects(result, reference.to(result.dtype)), not torch.equal(result, again)


def sound(operator, bias, a, b):
    return operator(*bias, a, b)


def show(name, trials):
    """A trial is whether each check raised an alarm, or None where that says nothing."""
    columns = ([alarm for alarm in column if alarm is not None] for column in zip(*trials, strict=True))
    print(f"{name:32}{len(trials):7}", *(f"{statistics.mean(alarms):13.1%}" for alarms in columns), flush=True)


def row(name, cases, device, patterns=EXACT_PATTERNS):
    """Of assert_close, only what it says because of the fault counts as a catch."""
    trials = []
    for seed, (case, fault) in enumerate(cases):
        with faults.Injected(fault):
            ours = bool(mismatches(case, patterns, seed, device))
        is_fair = fault is sound or not usual_checks(case, seed, device, sound)[0]
        is_far, differs = usual_checks(case, seed, device, fault)
        trials.append((ours, is_far if is_fair else None, differs))
    show(name, trials)


def dropped_cells(dtype, device):
    """fleetvet runs the quick suite, and the usual checks its plain case."""
    cases, trials = [case for case in load_suite("quick") if case.dtype == dtype], []
    for seed, cell in enumerate(itertools.product(range(PRECISIONS[dtype].input_bits), repeat=2)):
        fault = faults.dropped_cell(PRECISIONS[dtype].dtype, *cell)
        with faults.Injected(fault):
            ours = any(mismatches(case, case.patterns, seed, device) for case in cases)
        is_far, differs = usual_checks(cases[0], seed, device, fault)
        trials.append((ours, None if usual_checks(cases[0], seed, device, sound)[0] else is_far, differs))
    show(f"a dropped cell, {dtype}", trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device, random = parser.parse_args().device, Random(0)
    use_full_precision()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dtypes = [dtype for dtype in DTYPES if has_dtype(device, dtype)]
    print(f"{'alarms raised':32}{'cases':>7}{'fleetvet':>14}{'assert_close':>14}{'run twice':>14}")
    for dtype in dtypes[1:]:
        dropped_cells(dtype, device)
    for dtype in dtypes:
        bits = list(range(8 * PRECISIONS[dtype].dtype.itemsize)) * 20
        trials = [(draw_case(random, dtype, 2), faults.bit_flip(bit, random)) for bit in bits]
        row(f"one flipped bit, {dtype}", trials, device)
    for fault in faults.WHOLESALE_FAULTS:
        drawn = ["fp32"] * 300 if fault is faults.reduced_precision else dtypes * 100
        trials = [(draw_case(random, dtype, 2, bias=True), fault) for dtype in drawn]
        row(fault.__name__.replace("_", " "), trials, device)
    healthy = [draw_case(random, dtype) for dtype in dtypes * 400]
    row("no fault, products", [(case, sound) for case in healthy], device, ALL_PATTERNS)
    dense = (next(make_operands(case, "dense", seed, device)) for seed, case in enumerate(healthy))
    used = max(rounding_used(operands, multiply(operands)).max() for operands in dense)
    for name, trials in other_faults.rows(random) if device.type == "cpu" else ():
        show(name, trials)
    print(f"Healthy dense products used at most {used:.1%} of their rounding bound.")


if __name__ == "__main__":
    main()
