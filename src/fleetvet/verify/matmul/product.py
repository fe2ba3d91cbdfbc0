"""The product under test, through the operators that models use."""

import math
from collections.abc import Callable

import torch

from fleetvet.verify.matmul.operands import Operands
from fleetvet.verify.matmul.precision import fp8_dtype
from fleetvet.verify.matmul.suites import Case


def multiply(operands: Operands) -> torch.Tensor:
    """(matrices, m, n)"""
    case, product = operands.case, prepare(operands)
    # The allocator hands this block to the product next, so an element that is never written reads as NaN.
    operands.a.new_full(case.shape, math.nan)
    return product().reshape(case.matrices, case.m, case.n)


def prepare(operands: Operands) -> Callable[[], torch.Tensor]:
    """The bare operator, with its operands laid out. TF32 is on only while a `tf32` case runs."""
    product = _operator(operands)

    def in_tf32() -> torch.Tensor:
        torch.set_float32_matmul_precision("high")
        try:
            return product()
        finally:
            torch.set_float32_matmul_precision("highest")

    return in_tf32 if operands.case.dtype == "tf32" else product


def _operator(operands: Operands) -> Callable[[], torch.Tensor]:
    case, bias = operands.case, operands.bias
    a, b = _laid_out(operands.a, case), _laid_out(operands.b, case)
    if case.dtype == "fp8":
        # The only layout that cuBLASLt takes: A by rows, B by columns.
        fp8, one = fp8_dtype(a.device), torch.ones((), device=a.device)
        a, b = a.contiguous().to(fp8), b.mT.contiguous().to(fp8).mT
        return lambda: torch._scaled_mm(a, b, one, one, bias=bias, out_dtype=operands.a.dtype)
    if bias is None:
        return lambda: torch.matmul(a, b)
    if not case.batch:
        return lambda: torch.addmm(bias, a, b)
    stacked_bias = operands.stacked_bias()
    return lambda: torch.baddbmm(stacked_bias, a.flatten(0, -3), b.flatten(0, -3))


def _laid_out(stack: torch.Tensor, case: Case) -> torch.Tensor:
    operand = stack.view(*case.batch, *stack.shape[1:])
    if case.layout == "channels_last":
        return operand.contiguous(memory_format=torch.channels_last)
    if case.layout == "strided":
        # Misaligned, and with gaps between the rows. A kernel that reads a gap gets NaN.
        transposed = operand.stride(-1) != 1
        stored = operand.mT if transposed else operand
        padded = stored.new_full((*stored.shape[:-1], stored.shape[-1] + 3), math.nan)
        inner = padded[..., 1:-2].copy_(stored)
        return inner.mT if transposed else inner
    return operand
