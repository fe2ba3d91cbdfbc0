import math
from dataclasses import replace
from random import Random

import pytest
import torch
from verify import faults
from verify.drawn import CPU, draw_case, mismatches

from fleetvet.model.verify_result import Outcome
from fleetvet.records import Finding
from fleetvet.verify.events import HOST
from fleetvet.verify.matmul import compare
from fleetvet.verify.matmul.check import check_cases, check_product
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import PRECISIONS
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import EXACT_PATTERNS, PATTERNS, Case


def test_a_thousand_healthy_cases_raise_no_alarm():
    random = Random(0)
    for seed in range(1001):
        case = draw_case(random, random.choice(["fp32", "fp16", "bf16", "fp64"]))
        assert mismatches(case, PATTERNS, seed) == [], (case, seed)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16", "fp64"])
@pytest.mark.parametrize("pattern", EXACT_PATTERNS)
def test_each_exact_pattern_names_any_flipped_bit(dtype, pattern):
    random = Random(f"{dtype} {pattern}")
    for bit in list(range(8 * PRECISIONS[dtype].dtype.itemsize)) * 2:
        with faults.Injected(faults.bit_flip(bit, random)):
            found = mismatches(draw_case(random, dtype, smallest=3), [pattern], bit)
        assert found
        assert all(f"bit {bit} differs; 1 of" in mismatch.describe() for mismatch in found)


@pytest.mark.parametrize("fault", faults.WHOLESALE_FAULTS)
def test_wholesale_faults_are_caught(fault):
    random = Random(1)
    for seed in range(40):
        dtype = "fp32" if fault is faults.reduced_precision else random.choice(["fp32", "fp16", "bf16"])
        case = draw_case(random, dtype, smallest=2, bias=True)
        with faults.Injected(fault):
            assert mismatches(case, EXACT_PATTERNS, seed), case


def test_reduced_precision_in_a_alone_is_caught():
    with faults.Injected(lambda operator, bias, a, b: operator(*bias, faults.as_tf32(a), b)):
        assert mismatches(Case(m=8, n=8, k=64), ["mirrored"])


def test_tf32_cases_are_exact_on_hardware_that_truncates_its_inputs():
    random = Random(2)
    with faults.Injected(faults.reduced_precision):
        assert not [seed for seed in range(30) if mismatches(draw_case(random, "tf32"), PATTERNS, seed)]


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_exact_patterns_hold_when_every_partial_sum_is_rounded(dtype):
    def one_term_at_a_time(operator, bias, a, b):
        return sum((a[:, [term]] * b[[term]] for term in reversed(range(len(b)))), start=bias[0])

    with faults.Injected(one_term_at_a_time):
        assert mismatches(Case(m=6, n=5, k=500, bias=(5,), dtype=dtype), EXACT_PATTERNS) == []


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("k", [16, 224, 240, 1792, 1808, 32000])
def test_integer_inputs_stay_exact_and_reach_all_of_k(dtype, k):
    case, reached = Case(m=20, n=16, k=k, bias=(16,), dtype=dtype), torch.zeros(k, dtype=torch.bool)
    for operands in make_operands(case, "integers", 3, CPU):
        a, b, bias = (part.double().abs() for part in (operands.a, operands.b, operands.bias))
        assert (a @ b + bias).max() <= PRECISIONS[dtype].exact_up_to
        assert max(a.max(), b.max()) <= 2 ** PRECISIONS[dtype].input_bits
        assert a[..., -1].all()
        reached |= a[0].any(0)
    assert reached.all()


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("wrong", [math.nan, math.inf, -1e30])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_element_is_named_across_blocks(pattern, wrong, transposed, monkeypatch):
    monkeypatch.setitem(compare.BLOCK_ELEMENTS, "cpu", 40)
    case = Case(batch=(2, 3), m=9, n=11, k=13, bias=(3, 1, 11), trans_a=transposed, trans_b=transposed)
    operands = next(make_operands(case, pattern, 0, CPU))
    result = multiply(operands)
    assert compare.find_mismatch(operands, result) is None
    right, result[5, 8, 4] = result[5, 8, 4].item(), wrong
    mismatch = compare.find_mismatch(operands, result)
    assert mismatch.index == (1, 2, 8, 4)
    assert mismatch.expected.item() == pytest.approx(right, abs=1e-5)


def test_errors_that_cancel_in_a_plain_sum_are_caught():
    operands = next(make_operands(Case(m=4, n=8, k=8), "integers", 0, CPU))
    result = multiply(operands)
    result[0, 1, 2:4] += torch.tensor([1, -1])
    assert compare.find_mismatch(operands, result).index[0] == 1


def test_fp8_is_checked():
    case = Case(m=5, n=16, k=272, bias=(16,), dtype="fp8")
    assert mismatches(case, PATTERNS) == []
    for pattern in EXACT_PATTERNS:
        operands = next(make_operands(case, pattern, 0, CPU))
        assert compare.find_mismatch(operands, faults.flip(multiply(operands), 7, 0)).index == (0, 7)


def test_a_dense_product_that_does_not_repeat_is_caught():
    bits = iter([0, 1])
    with faults.Injected(lambda operator, bias, a, b: faults.flip(operator(a, b), 10, next(bits))):
        (mismatch,) = mismatches(Case(m=8, n=8, k=64), ["dense"])
    assert mismatch.index == (1, 2)
    assert "between two runs" in mismatch.describe()


def test_the_digest_follows_the_seed_and_every_bit():
    def operands(seed):
        return next(make_operands(Case(m=3, n=4, k=5), "dense", seed, CPU))

    digest = check_product(operands(1))[1]
    assert digest == check_product(operands(1))[1] != check_product(operands(2))[1]
    assert digest not in {int(compare.digest(faults.flip(multiply(operands(1)), 5, bit))) for bit in range(32)}


def test_a_case_too_large_is_not_run_and_the_next_is():
    small = Case(m=2, n=2, k=2)
    events = list(check_cases(HOST, [replace(small, m=10**7, n=10**7), small], 0, "fleetvet verify"))
    assert [event.status for event in events if isinstance(event, Outcome)] == ["not run", "passed"]
    (finding,) = (event for event in events if isinstance(event, Finding))
    assert (finding.severity, "GiB" in finding.message) == ("unknown", True)


def test_a_device_whose_checksums_are_all_zero_does_not_pass(monkeypatch):
    monkeypatch.setattr(compare, "_project", lambda stack, weights: weights.new_zeros(stack.shape[:2]))
    findings = [event for event in check_cases(HOST, [], 0, "") if isinstance(event, Finding)]
    assert [finding.severity for finding in findings] == ["fail"]
