"""Synthetic faults in torch's operators and in memory. The benchmarks use them too."""

import math
from contextlib import contextmanager
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fleetvet.verify import memory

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


class Once(TorchDispatchMode):
    """Flips a bit in one result of `operator`: in number `call`, from 0, of those that `chosen` accepts."""

    def __init__(self, operator, call, chosen=lambda result: True, position=0, bit=0):
        super().__init__()
        self.operator, self.calls_left, self.chosen, self.position, self.bit = operator, call, chosen, position, bit

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **(kwargs or {}))
        result = results[0] if isinstance(results, tuple) else results
        if operator.overloadpacket is self.operator and self.chosen(result):
            if self.calls_left == 0:
                flip(result, self.position, self.bit)
            self.calls_left -= 1
        return results


class RareInBackward(TorchDispatchMode):
    """GELU's gradient is wrong in its last bit for one pair of operands in about 30,000, and for that pair always."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator.overloadpacket is aten.gelu_backward and result.dtype == torch.bfloat16:
            gradient, hidden = (operand.view(torch.int16) for operand in args[:2])
            result.view(torch.int16).bitwise_xor_(((gradient & 0x7F) == 0x55) & ((hidden & 0xFF) == 0x2A))
        return result


class _AfterWrites(TorchDispatchMode):
    def __init__(self, blocks, spoil):
        super().__init__()
        self.blocks, self.spoil = blocks, spoil

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator._schema.is_mutable:
            for number in (number for number, block in enumerate(self.blocks) if block is args[0]):
                self.spoil(self.blocks, number)
        return result


@contextmanager
def _bad_memory(spoil):
    """`spoil(blocks, number)` runs after each write to a block of the memory test."""
    blocks, allocate = [], memory.allocate_blocks

    def watched(*arguments):
        blocks[:] = allocate(*arguments)
        return list(blocks)

    with mock.patch.object(memory, "allocate_blocks", watched), _AfterWrites(blocks, spoil):
        yield


def stuck_bit(block, word, bit, value):
    def spoil(blocks, number):
        if number == block and int(blocks[block][word]) >> bit & 1 != value:
            flip(blocks[block], word, bit)

    return _bad_memory(spoil)


def aliased_address(word, other):
    """Two words, counted through all blocks, are one cell. It keeps what was written last."""

    def spoil(blocks, number):
        cells = [divmod(address, len(blocks[0])) for address in sorted((word, other))]
        if written := [blocks[block][place].clone() for block, place in cells if block == number]:
            for block, place in cells:
                blocks[block][place] = written[-1]

    return _bad_memory(spoil)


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
