"""Synthetic faults at the output of torch's matmul operators. The benchmarks use them too."""

import math

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
WITH_BIAS = (aten.addmm, aten.baddbmm)
MATMULS = (aten.mm, aten.bmm, *WITH_BIAS)
WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Injected(TorchDispatchMode):
    """`fault(operator, bias, a, b)` stands in for every matmul; `bias` is a list of one tensor or none."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket not in MATMULS:
            return operator(*args, **(kwargs or {}))
        *bias, a, b = args
        return self.fault(operator, bias, a, b)


def flip(result, position, bit):
    """In place; `position` counts the elements in order."""
    words = result.view(-1).view(WORDS[result.itemsize])
    words[position] ^= torch.tensor(1, dtype=words.dtype, device=words.device) << bit
    return result


def bit_flip(bit, random):
    def fault(operator, bias, a, b):
        result = operator(*bias, a, b)
        non_zero = result.view(-1).nonzero().view(-1)
        return flip(result, int(non_zero[random.randrange(len(non_zero))]), bit) if len(non_zero) else result

    return fault


def dropped_bias(operator, bias, a, b):
    return operator(*map(torch.zeros_like, bias), a, b)


def dropped_tail(operator, bias, a, b):
    shortened = a.clone()
    shortened[..., -1] = 0
    return operator(*bias, shortened, b)


def swapped_rows(operator, bias, a, b):
    result = operator(*bias, a, b)
    result[..., [0, 1], :] = result[..., [1, 0], :]
    return result


def as_tf32(operand):
    return (operand.view(torch.int32) & -(1 << 13)).view(torch.float32)


def reduced_precision(operator, bias, a, b):
    return operator(*bias, as_tf32(a), as_tf32(b))


def dropped_cell(dtype, bit_of_a, bit_of_b):
    """A multiplier for `dtype` that leaves out one partial product, every time. Bit 0 is the significand's lowest."""
    bits = 1 - round(math.log2(torch.finfo(dtype).eps))

    def only(bit, operand):
        fraction, exponent = torch.frexp(operand.float())
        is_set = (fraction.abs() * 2**bits).int() >> bit & 1
        return torch.ldexp(is_set * fraction.sign(), exponent - bits + bit)

    def fault(operator, bias, a, b):
        if a.dtype != dtype:
            return operator(*bias, a, b)
        exact = operator(*(operand.float() for operand in (*bias, a, b)))
        return (exact - only(bit_of_a, a) @ only(bit_of_b, b)).to(dtype)

    return fault


WHOLESALE_FAULTS = (dropped_bias, dropped_tail, swapped_rows, reduced_precision)
