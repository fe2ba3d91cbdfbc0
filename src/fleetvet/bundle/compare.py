"""Comparing a case's outputs with the expected ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch

from fleetvet.bundle.archive import Tolerance

Value = torch.Tensor | int | bool | float


class Expected(NamedTuple):
    name: str  # its path in the nested outputs, or ""
    value: Value
    tolerance: Tolerance


@dataclass(frozen=True)
class Mismatch:
    output: int | None  # among the flattened outputs; None when their number is wrong
    name: str
    problem: str
    index: tuple[int, ...] | None = None  # of the worst element
    expected: float | None = None
    actual: float | None = None

    def describe(self) -> str:
        if self.output is None:
            return self.problem
        name = f" ({self.name})" if self.name else ""
        return f"output {self.output}{name} {self.problem}"


@dataclass(frozen=True)
class CaseResult:
    method: str
    case: int
    status: Literal["passed", "failed", "not compared"]
    mismatches: tuple[Mismatch, ...] = ()


def type_of(value: Value) -> str:
    """Such as int, or float32[2, 8]."""
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return type(value).__name__


def as_tensor(value: Value) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def judge_case(method: str, case: int, expected: Sequence[Expected] | None, actual: Sequence[Value]) -> CaseResult:
    if not expected:
        return CaseResult(method, case, "not compared")
    if len(actual) != len(expected):
        mismatches = [Mismatch(None, "", f"gave {len(actual)} outputs, expected {len(expected)}")]
    else:
        compared = (_compare(output, wanted, actual[output]) for output, wanted in enumerate(expected))
        mismatches = [mismatch for mismatch in compared if mismatch]
    return CaseResult(method, case, "failed" if mismatches else "passed", tuple(mismatches))


def _compare(output: int, wanted: Expected, value: Value) -> Mismatch | None:
    if type_of(value) != type_of(wanted.value):
        return Mismatch(output, wanted.name, f"is {type_of(value)}, expected {type_of(wanted.value)}")
    expected, actual = _as_array(wanted.value), _as_array(value)
    wrong = error = expected != actual
    within = ""
    if expected.dtype.kind == "f":
        rtol, atol = wanted.tolerance.rtol, wanted.tolerance.atol
        # An infinity matches only itself, and NaN only NaN.
        wrong = ~np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.where(wrong, np.abs(actual - expected), -1)
        within = f" within rtol {rtol:g}, atol {atol:g}"
    if not wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(error.argmax(), expected.shape)))
    right, found = expected[index].item(), actual[index].item()
    extent = f"{np.count_nonzero(wrong)} of {expected.size} elements differ"
    problem = f"at index {list(index)}: expected {right!r}{within}, actual {found!r} ({extent})"
    return Mismatch(output, wanted.name, problem, index, float(right), float(found))


def _as_array(value: Value) -> np.ndarray:
    """Convert to numpy, so that the comparison shares no kernel with the model."""
    tensor = as_tensor(value)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
