"""The work that a soak repeats: each piece, with a first result that was checked on its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

from fleetvet.bundle.archive import Tolerance
from fleetvet.bundle.compare import Expected, judge_case
from fleetvet.verify.matmul.compare import find_mismatch
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import has_dtype
from fleetvet.verify.matmul.product import prepare
from fleetvet.verify.matmul.suites import DTYPES, Case

_SIDES = {"cuda": 2048, "cpu": 128}
_ROWS_CHECKED = 16  # on the host; the others are like them, and must only repeat
_TOLERANCE = Tolerance(rtol=1e-4, atol=1e-4)


class WrongFirstResult(Exception):
    """The message names the work and the element."""


@dataclass(frozen=True, eq=False)
class Load:
    name: str
    compute: Callable[[], torch.Tensor]
    reference: torch.Tensor


def product_load(case: Case, seed: int, place: torch.device) -> Load:
    operands = next(make_operands(case, "dense", seed, place))
    product = prepare(operands)
    load = Load(f"the {case.dtype} product", product, product())
    if mismatch := find_mismatch(operands, load.reference[None]):
        raise WrongFirstResult(f"{load.name}: {mismatch.describe()}")
    return load


def _special_functions(rows: torch.Tensor) -> torch.Tensor:
    return rows.exp() + rows.sin() + rows.tanh() + rows.erf() + rows.abs().log2() + rows.abs().rsqrt() / (rows + 2)


def _reductions(rows: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(rows, rows.shape[1:]) + rows.log_softmax(1) + rows.amax(1, keepdim=True)


def _integers_and_atomics(rows: torch.Tensor) -> torch.Tensor:
    """Integer sums are the same in whichever order the atomic additions arrive."""
    numbers = (rows * 2**24).long()
    mixed = (numbers * 40503 + 12345) ^ (numbers >> 7)
    return mixed.scatter_add(1, mixed % rows.shape[1], numbers)


def _sorting(rows: torch.Tensor) -> torch.Tensor:
    return rows.sort(1).values


# Each works row by row, on numbers whose size is from 1/16 to 1.
UNITS = {
    "the special functions": _special_functions,
    "the reductions": _reductions,
    "the integer and atomic operations": _integers_and_atomics,
    "the sort": _sorting,
}


def other_loads(main: Case, seed: int, place: torch.device) -> Iterator[Load]:
    """A product in every dtype but that of `main`, and work for the units that multiply no matrices."""
    side = _SIDES[place.type]
    for dtype in DTYPES:
        if dtype != main.dtype and has_dtype(place, dtype):
            yield product_load(Case(m=side, n=side, k=side, dtype=dtype), seed, place)
    rows = next(make_operands(Case(m=side, n=1, k=side), "dense", seed, place)).a[0]
    on_host = rows[:_ROWS_CHECKED].cpu().double()
    for name, work in UNITS.items():
        load = Load(name, partial(work, rows), work(rows))
        expected = Expected("", work(on_host).to(load.reference.dtype), _TOLERANCE)
        for mismatch in judge_case(name, 0, [expected], [load.reference[:_ROWS_CHECKED]]).mismatches:
            raise WrongFirstResult(f"{name}, {mismatch.problem}")
        yield load
