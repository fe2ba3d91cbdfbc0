"""Finding a wrong element without computing the product again.

No matmul operator is used here: the device forms one checksum a row with plain integer or float64 arithmetic, the
host compares them, and numpy recomputes a row that is wrong.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from fleetvet.verify.matmul.operands import Operands
from fleetvet.verify.matmul.precision import PRECISIONS

# Elements per block: about a CPU's last cache, and enough to hide the cost of waking threads or launching a kernel.
BLOCK_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 24}
_WORDS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(frozen=True)
class Mismatch:
    index: tuple[int, ...]
    expected: torch.Tensor  # one element, on the host: as a float, a NaN would lose its bits
    actual: torch.Tensor
    extent: str  # how much else is wrong

    def describe(self) -> str:
        digits = 2 * self.actual.itemsize
        expected, actual = (int(_words(element)) % 16**digits for element in (self.expected, self.actual))
        if not (flipped := expected ^ actual):
            return f"the checksum of row {list(self.index[:-1])} is wrong, though the row is right ({self.extent})"
        count = flipped.bit_count()
        bits = f"bit {flipped.bit_length() - 1} differs" if count == 1 else f"{count} bits differ"
        return (
            f"element {list(self.index)} is {self.actual.item()!r} (0x{actual:0{digits}x}), "
            f"expected {self.expected.item()!r} (0x{expected:0{digits}x}); {bits}; {self.extent}"
        )


def find_mismatch(operands: Operands, result: torch.Tensor) -> Mismatch | None:
    if operands.pattern == "integers":
        actual, expected = _projections(operands, result)
        # Sums wrap at 2^64 and the weights are odd, so one wrong element always changes its row's sum.
        wrong = (actual != expected) | _rows_with_fractions(result)
    elif operands.pattern == "dense":
        wrong = ~(rounding_used(operands, result) <= 1)
    else:
        wrong = _rows_not_selected(operands, result)
    return _recompute_row(operands, result, wrong) if wrong.any() else None


def rounding_used(operands: Operands, result: torch.Tensor) -> torch.Tensor:
    """Each row's error, as a share of what rounding can explain."""
    case = operands.case
    # Operands are below 1 and of random sign, so partial sums stay near sqrt(k). Tensor cores truncate, so the
    # errors of k additions may all lean one way; those of a row's n elements meet random signs and do not.
    # A few elements do not average out, hence the constants beside the roots.
    epsilon = torch.finfo(result.dtype).eps
    in_sum = 2 * math.sqrt(case.k) * torch.finfo(torch.promote_types(result.dtype, torch.float32)).eps
    element_bound = (math.sqrt(case.k) + 2) * (epsilon + in_sum + case.k * PRECISIONS[case.dtype].drift)
    actual, expected = _projections(operands, result)
    return (actual - expected).abs() / ((math.sqrt(case.n) + 1) * element_bound)


def find_difference(first: torch.Tensor, again: torch.Tensor) -> Mismatch | None:
    """The first bitwise difference between two contiguous tensors, if any."""
    if torch.equal(_widest_words(first), _widest_words(again)):
        return None
    differs = (_words(first) != _words(again)).cpu().numpy()
    index = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
    extent = f"{np.count_nonzero(differs)} of {differs.size} elements differ"
    return Mismatch(index, first[index].to("cpu", copy=True), again[index].to("cpu", copy=True), extent)


def digest(result: torch.Tensor) -> torch.Tensor:
    """One int64 that changes with any bit of the result. It stays on the device, which need not be waited for."""
    stack = _words(result).reshape(1, -1, result.shape[-1])
    by_column, by_row = (torch.arange(1, 2 * size, 2, device=result.device) for size in stack.shape[:0:-1])
    return _project(stack, by_column[None]).mul_(by_row).sum()


def _words(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(_WORDS[tensor.itemsize])


def _widest_words(tensor: torch.Tensor) -> torch.Tensor:
    """Fewer and wider elements compare faster."""
    return tensor.reshape(-1).view(_WORDS[math.gcd(tensor.nbytes, 8)])


def _blocks(stack: torch.Tensor) -> Iterator[tuple[slice, slice]]:
    """The matrices and rows of each block."""
    matrices, rows, columns = stack.shape
    rows_at_once = max(BLOCK_ELEMENTS[stack.device.type] // columns, 1)
    matrices_at_once = max(rows_at_once // rows, 1)
    for matrix in range(0, matrices, matrices_at_once):
        for row in range(0, rows, rows_at_once):
            yield slice(matrix, matrix + matrices_at_once), slice(row, row + rows_at_once)


def _project(stack: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """(matrices, rows, columns) times (matrices or 1, columns), in the dtype of the weights."""
    weights = weights.expand(len(stack), -1)
    sums = weights.new_zeros(stack.shape[:2])
    if stack.stride(1) == 1 and stack.stride(2) != 1:  # transposed: go through it in the order of memory
        for matrices, columns in _blocks(stack.mT):
            block = stack.mT[matrices, columns].to(weights.dtype, copy=True)
            sums[matrices] += block.mul_(weights[matrices, columns, None]).sum(1)
        return sums
    for matrices, rows in _blocks(stack):
        block = stack[matrices, rows].to(weights.dtype, copy=True)
        sums[matrices, rows] = block.mul_(weights[matrices, None]).sum(2)
    return sums


def _projections(operands: Operands, result: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Cv, and A(Bv) + bias v, on the host."""
    assert operands.weights is not None
    expected = _project(operands.a, _project(operands.b, operands.weights))
    if operands.bias is not None:
        expected += _project(operands.stacked_bias(), operands.weights)
    return _project(result, operands.weights).cpu(), expected.cpu()


def _rows_with_fractions(result: torch.Tensor) -> torch.Tensor:
    """Flag rows with a fraction, or with NaN or infinity, whose fraction is NaN."""
    fractions = result.new_empty(result.shape[:2])
    for block in _blocks(result):
        fractions[block] = result[block].frac().abs_().amax(2)
    return fractions.cpu() != 0


def _rows_not_selected(operands: Operands, result: torch.Tensor) -> torch.Tensor:
    picks, scales = operands.picks, operands.scales
    assert picks is not None
    assert scales is not None
    errors = _words(result).new_empty(result.shape[:2])
    for matrices, rows in _blocks(result):
        actual = result[matrices, rows]
        if operands.pattern == "mirrored":
            expected = operands.a[matrices, rows].gather(2, picks[matrices].mT.expand_as(actual))
            scale = scales[matrices].mT
        else:
            expected = operands.b[matrices].gather(1, picks[matrices, rows].expand_as(actual))
            scale = scales[matrices, rows]
        if operands.pattern == "significands":  # exact in the wider dtype, whose multiplier is another one
            wider = torch.float32 if result.itemsize == 2 else torch.float64
            expected = expected.to(wider).mul_(scale.to(wider)).to(result.dtype)
        else:
            expected *= scale
        # Compare bits: the difference of two neighbours in fp16 is subnormal, and some devices flush those to zero.
        differences = _words(expected).bitwise_xor_(_words(actual))
        if operands.pattern == "subnormals":  # a sound multiplier may flush them too, as MI200's and most CPUs' do
            differences.masked_fill_(_words(actual.abs()) == 0, 0)
        errors[matrices, rows] = differences.amax(2) | differences.amin(2)
    return errors.cpu() != 0


def _recompute_row(operands: Operands, result: torch.Tensor, wrong: torch.Tensor) -> Mismatch:
    case = operands.case
    matrix, row = divmod(int(wrong.numpy().argmax()), case.m)
    a, b, actual = (
        part.cpu().double().numpy() for part in (operands.a[matrix, row], operands.b[matrix], result[matrix, row])
    )
    expected = a @ b
    if operands.bias is not None:
        expected += operands.stacked_bias()[matrix].expand(case.m, -1)[row].cpu().double().numpy()
    rounded = torch.from_numpy(expected + 0.0).to(result.dtype)  # adding 0.0 turns -0.0 into 0.0
    errors = np.abs(actual - rounded.double().numpy())
    if operands.pattern == "subnormals":
        errors[actual == 0] = 0
    column = int(errors.argmax())  # a NaN counts as the largest
    index = (*map(int, np.unravel_index(matrix, case.batch or 1)), row, column)[-len(case.shape) :]
    extent = f"{int(wrong.sum())} of {wrong.numel()} rows are wrong"
    return Mismatch(index, rounded[column], result[matrix, row, column].to("cpu", copy=True), extent)
