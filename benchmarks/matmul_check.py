"""The time to check the results of the akg suite, beside a float64 reference with torch.testing.assert_close."""

import argparse
import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import torch

from fleetvet.verify.hardware import use_full_precision
from fleetvet.verify.matmul.compare import find_mismatch
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import PATTERNS, load_suite
from fleetvet.verify.measure import mean_seconds

PEER = "float64 and assert_close"


def check_with_reference(operands, result):
    reference = operands.a.double() @ operands.b.double()
    if operands.bias is not None:
        reference += operands.stacked_bias()
    torch.testing.assert_close(result, reference.to(result.dtype))


def check_with_fleetvet(operands, result):
    assert find_mismatch(operands, result) is None, operands.case


def product_of(operands):
    """Not what is timed. A CPU may take minutes over fp16, so it multiplies in fp32 and rounds."""
    if operands.a.is_cuda or operands.case.dtype == "fp32":
        return multiply(operands)
    bias = None if operands.bias is None else operands.bias.float()
    return multiply(replace(operands, a=operands.a.float(), b=operands.b.float(), bias=bias)).to(operands.a.dtype)


def seconds_to_check(cases, device):
    seconds = Counter()
    for case, pattern in itertools.product(cases, PATTERNS):
        operands = next(make_operands(case, pattern, 0, device))
        result = product_of(operands)
        seconds[pattern] += mean_seconds(partial(check_with_fleetvet, operands, result), device, 1)
        if pattern == "integers":
            seconds[PEER] += mean_seconds(partial(check_with_reference, operands, result), device, 1)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--suite", default="akg")
    options = parser.parse_args()
    use_full_precision()
    cases = load_suite(options.suite)
    seconds_to_check(cases[:1], options.device)  # a warm-up
    seconds = seconds_to_check(cases, options.device)
    print(f"{f'{len(cases)} results on {options.device}':28}{'seconds':>9}{'times as fast':>15}")
    for name in (PEER, *PATTERNS):
        print(f"{name:28}{seconds[name]:9.3f}{seconds[PEER] / seconds[name]:15.1f}")


if __name__ == "__main__":
    main()
