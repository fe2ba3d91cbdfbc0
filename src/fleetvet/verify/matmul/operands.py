"""The inputs of each pattern. They depend on the seed and the case alone, so every device gets the same."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from fleetvet.verify.matmul.precision import PRECISIONS, Precision, bits_of_a
from fleetvet.verify.matmul.suites import Case

# Drawing every element would cost more than the product, so large operands repeat this many random values. It is a
# prime, so that no tile, row or address bit lines up with the repeat.
PERIOD = 65_521
MOST_ROTATIONS = 16

Draw = Callable[[int], npt.NDArray[Any]]


@dataclass(frozen=True)
class Operands:
    case: Case
    pattern: str
    a: torch.Tensor  # (matrices, m, k)
    b: torch.Tensor  # (matrices, k, n)
    bias: torch.Tensor | None  # as the case shapes it
    weights: torch.Tensor | None = None  # (1, n): projects each row of the result onto one number
    picks: torch.Tensor | None = None  # (matrices, m or n, 1): where along k a selector is not zero
    scales: torch.Tensor | None = None  # the selector's values at `picks`

    def stacked_bias(self) -> torch.Tensor:
        """(matrices, 1 or m, n)"""
        assert self.bias is not None
        rows = self.bias.shape[-2] if self.bias.dim() > 1 else 1
        return self.bias.expand(*self.case.batch, rows, self.case.n).reshape(-1, rows, self.case.n)


def make_operands(case: Case, pattern: str, seed: int, device: torch.device) -> Iterator[Operands]:
    """One set, or as many as a sparse A needs to reach all of k."""
    source = _Source(case, np.random.default_rng([seed, zlib.crc32(f"{case.name} {pattern}".encode())]), device)
    if pattern == "integers":
        yield from _integers(source)
    elif pattern == "dense":
        # Not tiled: weights that repeat with B's columns would add up their rounding errors.
        weights = torch.from_numpy(source.signs(case.n)[None]).double().to(device)
        floats = source.floats(source.precision.input_bits)
        a, b, bias = source.a(source.floats(source.bits_of_a)), source.b(floats), source.bias(floats)
        yield Operands(case, pattern, a, b, bias, weights)
    else:
        yield _selector(source, pattern)


@dataclass(frozen=True)
class _Source:
    case: Case
    random: np.random.Generator
    device: torch.device

    @property
    def precision(self) -> Precision:
        return PRECISIONS[self.case.dtype]

    @property
    def bits_of_a(self) -> int:
        return bits_of_a(self.device, self.case.dtype)

    def signs(self, count: int) -> npt.NDArray[np.int64]:
        return self.random.integers(0, 2, count) * 2 - 1

    def whole(self, largest: int) -> Draw:
        """Draw non-zero whole numbers, so that a missing term or bias always changes the result."""
        return lambda count: self.signs(count) * self.random.integers(1, largest + 1, count)

    def floats(self, bits: int, lowest: int = -4, highest: int = 0) -> Draw:
        """Sizes from 2^lowest to below 2^highest, with random significands. Even fp8 holds the usual sizes."""

        def draw(count: int) -> npt.NDArray[np.float64]:
            significands = self.signs(count) * self.random.integers(1 << (bits - 1), 1 << bits, count)
            return np.ldexp(significands.astype(np.float64), self.random.integers(lowest, highest, count) + 1 - bits)

        return draw

    def subnormals(self, count: int) -> npt.NDArray[np.float64]:
        """With the leading bit at any place."""
        bits = self.bits_of_a - 1
        fractions = self.random.integers(1 << (bits - 1), 1 << bits, count) >> self.random.integers(0, bits, count)
        return np.ldexp((self.signs(count) * fractions).astype(np.float64), self.precision.lowest_exponent - bits)

    def odd_words(self, count: int) -> npt.NDArray[np.int64]:
        return self.random.integers(-(1 << 63), 1 << 63, count) | 1

    def tiled(self, shape: tuple[int, ...], draw: Draw, dtype: torch.dtype | None = None) -> torch.Tensor:
        count = math.prod(shape)
        values = torch.from_numpy(draw(min(count, PERIOD))).to(dtype or self.precision.dtype)
        return values.to(self.device).repeat(-(-count // PERIOD))[:count].view(shape)

    def a(self, draw: Draw) -> torch.Tensor:
        return self._stack(self.case.m, self.case.k, self.case.trans_a, draw)

    def b(self, draw: Draw) -> torch.Tensor:
        return self._stack(self.case.k, self.case.n, self.case.trans_b, draw)

    def bias(self, draw: Draw) -> torch.Tensor | None:
        return None if self.case.bias is None else self.tiled(self.case.bias, draw)

    def _stack(self, rows: int, columns: int, transposed: bool, draw: Draw) -> torch.Tensor:
        if transposed:
            return self.tiled((self.case.matrices, columns, rows), draw).mT
        return self.tiled((self.case.matrices, rows, columns), draw)


def _integers(source: _Source) -> Iterator[Operands]:
    """Whole numbers so small that sum |a||b| + |bias| is exact."""
    case, precision = source.case, source.precision
    largest_bias = precision.exact_up_to // 8
    budget = precision.exact_up_to - largest_bias
    terms = min(case.k, budget)
    largest_a = min(math.isqrt(budget // terms), 1 << source.bits_of_a)
    largest_b = min(budget // terms // largest_a, 1 << precision.input_bits)
    b, bias = source.b(source.whole(largest_b)), source.bias(source.whole(largest_bias))
    weights = source.tiled((1, case.n), source.odd_words, torch.int64)
    if terms == case.k:
        yield Operands(case, "integers", source.a(source.whole(largest_a)), b, bias, weights)
        return
    # The sum is too long for this dtype: a row keeps every stride-th term and the last; the next row shifts by one.
    stride, rows = -(-case.k // (terms - 1)), case.matrices * case.m
    first = int(source.random.integers(stride))
    column_phase = torch.arange(case.k - 1, device=source.device) % stride
    for rotation in range(min(-(-stride // rows), MOST_ROTATIONS)):
        row_phase = (torch.arange(rows, device=source.device) + first + rotation * rows) % stride
        a = source.a(source.whole(largest_a))
        a[..., :-1].masked_fill_(column_phase != row_phase.view(case.matrices, case.m, 1), 0)
        yield Operands(case, "integers", a, b, bias, weights)


def _selector(source: _Source, pattern: str) -> Operands:
    """One non-zero in each row of A (mirrored: each column of B), so that every element is a single product."""
    case, bits, wide = source.case, source.precision.input_bits, source.precision.widest_exponent
    scale, selected = {
        "selector": (source.floats(1, -2, 3), source.floats(bits)),
        "mirrored": (source.floats(1, -2, 3), source.floats(source.bits_of_a)),
        "significands": (source.floats(source.bits_of_a, -wide, wide), source.floats(bits, -wide, wide)),
        "subnormals": (source.floats(1, 0, bits + 2), source.subnormals),  # some results are normal; none is rounded
    }[pattern]
    if pattern == "mirrored":
        a, b = source.a(selected), source.b(np.zeros)
        selecting = b.mT
    else:
        a, b = source.a(np.zeros), source.b(selected)
        selecting = a
    shape = (case.matrices, selecting.shape[1], 1)
    # From the tail of k backwards, by a step that visits every position before any twice.
    smallest = int(source.random.integers(case.k)) + 1
    step = next(step for step in range(smallest, 2 * case.k + 2) if math.gcd(step, case.k) == 1)
    picks = (-1 - step * torch.arange(math.prod(shape), device=source.device).view(shape)) % case.k
    scales = source.tiled(shape, scale)
    selecting.scatter_(2, picks, scales)
    return Operands(case, pattern, a, b, source.bias(np.zeros), picks=picks, scales=scales)
