"""The job that runs matmul cases on one device."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

import torch

from fleetvet.model.verify_result import Outcome
from fleetvet.records import Finding
from fleetvet.verify import hardware
from fleetvet.verify.events import Device, Events, Product, Step, drain_and_repeat
from fleetvet.verify.matmul.compare import BLOCK_ELEMENTS, Mismatch, digest, find_difference, find_mismatch
from fleetvet.verify.matmul.operands import Operands, make_operands
from fleetvet.verify.matmul.precision import PRECISIONS, has_dtype
from fleetvet.verify.matmul.product import multiply
from fleetvet.verify.matmul.suites import ALL_PATTERNS, Case

SLOWEST_CPU_FLOPS = 1e8  # a CPU that emulates half precision is slow, not hung
_NEEDS_ROOM = "Free the device's memory, or leave the case out of this node's suite."


def check_cases(device: Device, cases: Sequence[Case], seed: int, command: str) -> Events:
    """`command` is the shared start of the commands that repeat a single case."""
    place = torch.device(device.name)
    yield Step("a test of the comparison itself")
    if blind := [pattern for pattern in ALL_PATTERNS if not _sees_planted_error(pattern, seed, place)]:
        message = f"a wrong element that was planted goes unseen (patterns: {', '.join(blind)})"
        yield device.finding("matmul", "fail", message, "Drain the node: the device's plain arithmetic is wrong.")
    if lacking := sorted({case.dtype for case in cases if not has_dtype(place, case.dtype)}):
        count = sum(case.dtype in lacking for case in cases)
        yield device.finding("matmul", "info", f"has no {' or '.join(lacking)}: {count} of the cases were not run")
    for case in cases:
        if case.dtype in lacking:
            yield Outcome(device.name, "matmul", case.label, "not run")
            continue
        arguments = ["--device", device.name, "--suite", case.suite, "--case", case.name, "--seed", str(seed)]
        try:
            hardware.require_memory(place, bytes_needed(case, place))
            yield from check_case(device, case, seed, f"{command} {shlex.join(arguments)}")
        except (torch.OutOfMemoryError, MemoryError) as error:
            shortage = str(error).partition(". ")[0] or "out of memory"
            message = f"case {case.describe()} was not run: {shortage}"
            yield device.finding("matmul", "unknown", message, _NEEDS_ROOM, metric=case.label)
            yield Outcome(device.name, "matmul", case.label, "not run")


def bytes_needed(case: Case, place: torch.device) -> int:
    """An upper estimate: copies of the operands, one result or two, and the comparison's sums and blocks."""
    operands = case.matrices * case.k * (case.m + case.n)
    results = math.prod(case.shape) * (1 + ("dense" in case.patterns) + 2 * (case.bias is not None))
    block = min(BLOCK_ELEMENTS[place.type], operands + results)
    sums = case.matrices * (case.m + case.n + case.k)
    return (3 * operands + results) * PRECISIONS[case.dtype].dtype.itemsize + 32 * (block + sums)


def check_product(operands: Operands) -> tuple[Mismatch | None, int | None]:
    """What is wrong with the product, if anything, and the digest of a sound dense one."""
    result = multiply(operands)
    mismatch = find_mismatch(operands, result)
    if mismatch or operands.pattern != "dense":
        return mismatch, None
    shape = operands.case.shape
    if difference := find_difference(result.view(shape), multiply(operands).view(shape)):
        return replace(difference, extent=f"{difference.extent} between two runs"), None
    return None, int(digest(result))


def check_case(device: Device, case: Case, seed: int, repeat: str) -> Events:
    dense_digest = None
    for pattern in case.patterns:
        step = Step(f"case {case.describe()}", case.flops / SLOWEST_CPU_FLOPS if device.kind == "cpu" else 0)
        yield step
        for operands in make_operands(case, pattern, seed, torch.device(device.name)):
            mismatch, found_digest = check_product(operands)
            if mismatch:
                yield _wrong_product(device, operands, mismatch, repeat)
                yield Outcome(device.name, "matmul", case.label, "failed")
                return
            dense_digest = dense_digest if found_digest is None else found_digest
            del operands  # before the next are made
            yield step
    if dense_digest is not None:
        yield Product(case.identity, dense_digest)
    yield Outcome(device.name, "matmul", case.label, "passed", dense_digest)


def _wrong_product(device: Device, operands: Operands, mismatch: Mismatch, repeat: str) -> Finding:
    return device.finding(
        "matmul",
        "fail",
        f"wrong product in case {operands.case.describe()}, pattern {operands.pattern}: {mismatch.describe()}",
        drain_and_repeat(repeat),
        metric=operands.case.label,
        value=mismatch.actual.item(),
        reference=mismatch.expected.item(),
    )


def _sees_planted_error(pattern: str, seed: int, place: torch.device) -> bool:
    """Test the comparison: the device computes the checksums, so one that returned only zeros would pass."""
    operands = next(make_operands(Case(m=8, n=8, k=8), pattern, seed, place))
    result = (operands.a[..., None] * operands.b[:, None]).sum(2)  # no matmul, whose own fault would go unreported
    result[0, 3, 5] = 2.0**30
    return find_mismatch(operands, result) is not None
