"""Two vector operations on `LANES` tags at once, for numba, which does not vectorise a loop that ends early.

They are LLVM's portable vector instructions, so they compile for any processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from fleetvet.cache.geometry import LANES

_WORD, _INDEX = ir.IntType(64), ir.IntType(32)
_TAGS, _BITS = ir.VectorType(_WORD, LANES), ir.IntType(LANES)

# numba's annotations keep the first parameter, which callers do not pass.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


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


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _TAGS.as_pointer())


def _in_every_lane(builder: Any, word: Any) -> Any:
    first = builder.insert_element(ir.Constant(_TAGS, None), word, _INDEX(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), lanes))
