"""The inner loops of the model and the probe. numba compiles each on first use and keeps it on disk.

Indices are unsigned where it matters, which spares numba's test for a negative one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from fleetvet.cache.geometry import LANES
from fleetvet.cache.program import BACK, COLLAPSES, COUNT, DEPTH, FIRST, OWNED, PAST

_WORD, _INDEX = ir.IntType(64), ir.IntType(32)
_TAGS, _BITS = ir.VectorType(_WORD, LANES), ir.IntType(LANES)

# numba's annotations keep the first parameter, which callers do not pass.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic
Signed = npt.NDArray[np.int64]
Unsigned = npt.NDArray[np.uint64]
Floats = npt.NDArray[np.float32]
Function = TypeVar("Function", bound=Callable[..., Any])


@_intrinsic
def lanes_holding(_: Any, tags: Any, start: Any, tag: Any) -> Any:
    """An integer whose bit n is set where `tags[start + n] == tag`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held = builder.load(_pointer(context, builder, signature, arguments), typ=_TAGS, align=8)
        equal = builder.icmp_unsigned("==", held, _in_every_lane(builder, arguments[2]))
        return builder.zext(builder.bitcast(equal, _BITS), _WORD)

    return types.uint64(tags, types.uint64, types.uint64), generate


@_intrinsic
def shift_lanes(_: Any, tags: Any, start: Any, entering: Any, lanes: Any) -> Any:
    """Where bit n of `lanes` is set, `tags[start + n]` takes the tag before it; the first takes `entering`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, signature, arguments)
        held = builder.load(pointer, typ=_TAGS, align=8)
        shifted = _shuffle(builder, held, _in_every_lane(builder, arguments[2]), [LANES, *range(LANES - 1)])
        chosen = builder.bitcast(builder.trunc(arguments[3], _BITS), ir.VectorType(ir.IntType(1), LANES))
        builder.store(builder.select(chosen, shifted, held), pointer, align=8)

    return types.void(tags, types.uint64, types.uint64, types.uint64), generate


# numba does not vectorise a loop that ends early, so `LANES` tags at once are handled by LLVM's portable vector
# instructions, which compile for any processor.
def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _TAGS.as_pointer())


def _in_every_lane(builder: Any, word: Any) -> Any:
    first = builder.insert_element(ir.Constant(_TAGS, None), word, _INDEX(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), lanes))


def _compiled(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        lazy = njit(**options)(function)
        with suppress(RuntimeError):  # no folder can be written, as in a read-only container
            lazy.enable_caching()
        return cast(Function, lazy)

    return decorate


@_compiled(nogil=True, error_model="numpy")
def keep_misses(tags: Unsigned, sets: int, ways: int, block: int, addresses: Unsigned, missed: Unsigned) -> int:
    """Look up each address in one LRU cache; write the misses to `missed`, and return their number.

    `tags` holds set after set, each the most recent first and padded to whole groups of `LANES`. A tag is the block's
    number plus 1, and 0 is empty.
    """
    one, lanes, modulus, size = np.uint64(1), np.uint64(LANES), np.uint64(sets), np.uint64(block)
    shift = np.uint64(np.log2(block))
    shifts, masks = one << shift == size, modulus & (modulus - one) == 0
    width = np.uint64(len(tags) // sets)
    last_lanes = np.uint64((2 << (ways - 1) % LANES) - 1)
    count = np.uint64(0)
    for address in addresses:
        number = address >> shift if shifts else address // size
        start = (number & (modulus - one) if masks else number % modulus) * width
        tag = entering = number + one
        if tags[start] == tag:
            continue
        # The tags ahead of the hit move down a place, with no branch on where it is: that cannot be predicted.
        last = start + width - lanes
        while start < last:
            found, leaving = lanes_holding(tags, start, tag), tags[start + lanes - one]
            shift_lanes(tags, start, entering, found ^ (found - one))
            if found:
                break
            start, entering = start + lanes, leaving
        else:
            found = lanes_holding(tags, start, tag)
            shift_lanes(tags, start, entering, (found ^ (found - one)) & last_lanes)
            missed[count] = address
            count += np.uint64(found == 0)
    return int(count)


@_compiled(nogil=True, error_model="numpy")
def expand(
    steps: Signed, strides: Signed, addresses: Signed, rounds: Signed, at: int, granule: int, out: Signed
) -> tuple[int, int]:
    """Run a `Program` from step `at` until `out` is full; return the step to go on from, and the addresses written.

    Rounds of a collapsing loop that stay within the same granules as the round before are skipped: they hit in L1 and
    the TLB, and leave both as they were.
    """
    filled, room = np.uint64(0), np.uint64(len(out) - len(addresses))
    while at < len(steps) and filled <= room:
        first, past, count = np.uint64(steps[at, FIRST]), np.uint64(steps[at, PAST]), steps[at, COUNT]
        depth, collapses, innermost = np.uint64(steps[at, DEPTH]), steps[at, COLLAPSES], steps[at, BACK] == at
        left, moved = count - rounds[depth], 0
        while True:
            skipped = left - moved - 1 if collapses else 0
            for access in range(first, past):
                stride = strides[depth, access]
                out[filled] = address = addresses[access] + moved * stride
                filled += np.uint64(1)
                if skipped and stride:
                    skipped = min(skipped, _rounds_in_granule(address, stride, granule))
            moved += 1 + skipped
            if moved >= left or not innermost or filled > room:
                break
        ended = moved >= left
        if count:
            moved -= count if ended else 0
            rounds[depth] += moved
            for access in range(np.uint64(steps[at, OWNED]), past):
                addresses[access] += moved * strides[depth, access]
        at = at + 1 if ended else steps[at, BACK]
    return at, int(filled)


@_compiled(inline="always", error_model="numpy")
def _rounds_in_granule(address: int, stride: int, granule: int) -> int:
    """How many more strides stay in the granule of `address`. Powers of two spare the slow divisions."""
    offset = address % granule if granule & (granule - 1) else address & (granule - 1)
    slack, step = granule - 1 - offset if stride > 0 else offset, abs(stride)
    return slack // step if step & (step - 1) else slack >> int(trailing_zeros(step))  # type: ignore[call-arg]


@_compiled(nogil=True)
def chase(links: Unsigned, start: int, loads: int) -> int:
    """Each load waits for the one before, so the time is the latency."""
    position = np.uint64(start)
    for _ in range(loads):
        position = links[position]
    return int(position)


@_compiled(nogil=True, fastmath=True)
def sum_matrix(x: Floats, dim: int, y: Floats) -> None:
    """The kernel of `nests.reduction`. fastmath lets a row be summed in vectors, so that memory sets the pace."""
    rows, columns = x.shape
    if dim == 0:
        y[:] = 0
        for row in range(rows):
            for column in range(columns):
                y[column] += x[row, column]
    else:
        for row in range(rows):
            total = np.float32(0)
            for column in range(columns):
                total += x[row, column]
            y[row] = total
