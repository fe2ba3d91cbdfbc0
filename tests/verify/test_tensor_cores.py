"""The checks under the arithmetic of real GPUs, and against a multiplier that is always wrong."""

import itertools
from dataclasses import replace
from random import Random

import pytest
import torch
from verify import faults
from verify.drawn import CPU, draw_case, mismatches
from verify.tensor_cores import INSTRUCTIONS, TensorCores

from fleetvet.records import Finding
from fleetvet.verify.events import HOST
from fleetvet.verify.matmul import precision
from fleetvet.verify.matmul.check import check_cases
from fleetvet.verify.matmul.compare import find_mismatch, rounding_used
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import PRECISIONS
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import ALL_PATTERNS, Case, load_suite


def share_of_bound(case):
    operands = next(make_operands(case, "dense", 0, CPU))
    return rounding_used(operands, multiply(operands)).max()


@pytest.mark.parametrize(("gpu", "dtype"), INSTRUCTIONS)
def test_no_architecture_raises_a_false_alarm(gpu, dtype):
    random = Random(f"{gpu} {dtype}")
    cases = [Case(m=32, n=32, k=32, dtype=dtype), Case(m=8, n=16, k=272, bias=(16,), dtype=dtype)]
    cases += [replace(draw_case(random, dtype), k=k) for k in (1, 7) if dtype != "fp8"]
    for seed, case in enumerate(cases):
        with TensorCores(INSTRUCTIONS[gpu, dtype], splits=1 + seed % 2 * 3):
            assert mismatches(case, ALL_PATTERNS, seed) == [], case
    with TensorCores(INSTRUCTIONS[gpu, dtype]):
        shapes = [(1000, 16, 16), (4, 16, 1024)]
        assert max(share_of_bound(Case(m=m, n=n, k=k, dtype=dtype)) for m, n, k in shapes) < 0.2


def test_the_simulated_arithmetic_is_not_the_cpus():
    operands = next(make_operands(Case(m=8, n=8, k=256, dtype="tf32"), "dense", 0, CPU))
    results = [multiply(operands)]
    for gpu in ("A100", "H100"):
        with TensorCores(INSTRUCTIONS[gpu, "tf32"]):
            results.append(multiply(operands))
    assert not any(torch.equal(*pair) for pair in itertools.combinations(results, 2))


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_the_dense_bound_has_room_for_a_split_k_that_rounds_each_part(dtype):
    def in_16_parts(operator, bias, a, b):
        return sum(operator(*parts) for parts in zip(a.chunk(16, -1), b.chunk(16, -2), strict=True))

    with faults.Injected(in_16_parts):
        assert 0.25 < share_of_bound(Case(m=512, n=256, k=512, dtype=dtype)) < 0.75


def test_the_dense_bound_sees_a_long_bf16_product_that_is_a_twentieth_too_large():
    with faults.Injected(lambda operator, bias, a, b: operator(a, b) * 1.05):
        assert mismatches(Case(m=64, n=64, k=512, dtype="bf16"), ["dense"])


def test_tf32_that_is_made_from_bf16_halves_raises_no_alarm_on_mi350(monkeypatch):
    def three_products(operator, bias, a, b):
        (high_a, low_a), (high_b, low_b) = ((high := x.bfloat16().float(), x - high) for x in (a, b))
        return operator(*bias, high_a, high_b) + high_a @ low_b + low_a @ high_b

    cases = [Case(m=16, n=16, k=k, dtype="tf32") for k in (1, 2, 40)]
    with faults.Injected(three_products):
        assert mismatches(cases[0], ["significands"])
        monkeypatch.setattr(precision, "_architecture", lambda device: "gfx950:sramecc+:xnack-")
        assert not [case for case in cases if mismatches(case, ALL_PATTERNS)]


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_each_dropped_cell_of_a_multiplier_fails_the_quick_suite(dtype):
    cases = [case for case in load_suite("quick") if case.dtype == dtype]
    for seed, cell in enumerate(itertools.product(range(PRECISIONS[dtype].input_bits), repeat=2)):
        with faults.Injected(faults.dropped_cell(PRECISIONS[dtype].dtype, *cell)):
            wrong = next((event for event in check_cases(HOST, cases, seed, "") if isinstance(event, Finding)), None)
        assert wrong, cell
        assert (wrong.severity, wrong.message.count("wrong product")) == ("fail", 1)


def test_the_lowest_cell_is_seen_by_full_significands_alone():
    case = Case(m=512, n=512, k=16, dtype="fp16")
    with faults.Injected(faults.dropped_cell(torch.float16, 0, 0)):
        assert [pattern for pattern in ALL_PATTERNS if mismatches(case, [pattern])] == ["significands"]


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_exponents_are_wide_and_subnormals_may_be_flushed_but_not_changed(dtype):
    case, limits = Case(m=32, n=32, k=32, dtype=dtype), PRECISIONS[dtype]
    wide = next(make_operands(case, "significands", 0, CPU))
    assert wide.b.abs().max().double() / wide.b.abs().min() > 2.0 ** (1.8 * limits.widest_exponent)
    assert multiply(wide).abs().min() >= torch.finfo(limits.dtype).smallest_normal

    tiny = next(make_operands(case, "subnormals", 0, CPU))
    assert 0 < tiny.b.abs().min() <= tiny.b.abs().max() < 2.0**limits.lowest_exponent
    result = (tiny.a.double() @ tiny.b.double()).to(limits.dtype)
    assert find_mismatch(tiny, result) is None
    result[0, 3, :8] = 0
    assert find_mismatch(tiny, result) is None
    result[0, 3, 9] *= 2
    assert find_mismatch(tiny, result).index == (3, 9)
