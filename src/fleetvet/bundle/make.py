"""Making a bundle from an eager model and its cases."""

import copy
import enum
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fleetvet.bundle.archive import EXACT, Leaf, Manifest, StoredCase, Tolerance
from fleetvet.bundle.compare import Value, as_tensor, type_of
from fleetvet.bundle.native import Bundle, copies_on, leaf_key, run_cases
from fleetvet.support.errors import InputError, suggest


class _Record(enum.Enum):
    RECORD = enum.auto()


RECORD = _Record.RECORD

# rtol and atol: wide enough for another device's order of summation. A Python float was most likely computed in fp32.
_TOLERANCES = {
    **dict.fromkeys(("float64", "complex128"), 1e-9),
    **dict.fromkeys(("float32", "complex64", "float"), 1e-4),
    "float16": 5e-3,
    "bfloat16": 3e-2,
}
# Caps atol at this share of an output's largest element, or zeros would match small numbers such as probabilities.
_MOST_ATOL_SHARE = 0.1


@dataclass(frozen=True)
class Case:
    inputs: Any  # a tuple or list of the method's arguments, or its only argument; they may be nested
    expected: Any = RECORD  # RECORD takes them from the eager model; None runs the case and compares nothing
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    tolerance: Tolerance | None = None


def make_bundle(
    model: torch.nn.Module, methods: Mapping[str, Sequence[Case]], tolerance: Tolerance | None = None
) -> Bundle:
    """`methods` maps a method's name to its cases. A copy of the model is bundled, on the CPU and in eval mode."""
    if not methods:
        raise InputError("a bundle needs a method with a case")
    model = copy.deepcopy(model).cpu().eval()
    builder = _Builder(model, tolerance)
    for method, cases in methods.items():
        if not callable(getattr(model, method, None)):
            raise InputError(f"{type(model).__name__} has no method {method}{suggest(method, dir(model))}")
        if not cases:
            raise InputError(f"method {method} has no cases")
        for number, case in enumerate(cases):
            try:
                builder.add(method, number, case)
            except InputError as error:
                raise InputError(f"method {method}, case {number}: {error}") from error
    bundle = Bundle(Manifest(str(torch.__version__), builder.cases), builder.programs, builder.tensors)
    # A model that does not repeat its own outputs would fail every node.
    for result in run_cases(bundle, "cpu"):
        if result.mismatches and methods[result.method][result.case].expected is RECORD:
            raise InputError(
                f"method {result.method}, case {result.case}: the exported model does not repeat what was recorded; "
                f"is it random? {result.mismatches[0].describe()}"
            )
    return bundle


class _FlatMethod(torch.nn.Module):
    """One method as `forward`, from flat leaves to flat leaves: torch.export takes no other method."""

    def __init__(self, model: torch.nn.Module, method: str, nest: pytree.TreeSpec) -> None:
        super().__init__()
        self.model, self.method, self.nest = copy.deepcopy(model), method, nest

    def named_outputs(self, leaves: Sequence[Value]) -> dict[str, Value]:
        arguments, keywords = pytree.tree_unflatten(leaves, self.nest)
        return _named_leaves(getattr(self.model, self.method)(*arguments, **keywords))

    def forward(self, *leaves: Value) -> tuple[Value, ...]:
        return tuple(self.named_outputs(leaves).values())


@dataclass
class _Builder:
    model: torch.nn.Module
    tolerance: Tolerance | None
    cases: list[StoredCase] = field(default_factory=list)
    programs: dict[int, bytes] = field(default_factory=dict)
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    signatures: dict[str, int] = field(default_factory=dict)

    def add(self, method: str, number: int, case: Case) -> None:
        arguments = tuple(case.inputs) if type(case.inputs) in (tuple, list) else (case.inputs,)
        inputs, nest = pytree.tree_flatten((arguments, dict(case.kwargs)))
        _check_leaves("input", dict(enumerate(inputs)))
        try:
            with torch.no_grad():
                outputs = _FlatMethod(self.model, method, nest).named_outputs(copies_on("cpu", inputs))
        except Exception as error:  # the user's model may raise anything
            raise InputError(f"the model refuses the inputs {', '.join(map(type_of, inputs))}: {error}") from error
        _check_leaves("output", outputs)
        if case.expected is RECORD and not outputs:
            raise InputError("the method returns nothing to record")
        expected = outputs if case.expected is RECORD else _align_expected(case.expected, outputs)

        tolerance = case.tolerance or self.tolerance
        stored = StoredCase(
            method,
            number,
            self._program(method, inputs, nest),
            [Leaf("", type_of(value)) for value in inputs],
            [Leaf(name, type_of(value), _tolerance(value, tolerance)) for name, value in expected.items()] or None,
        )
        self.cases.append(stored)
        for role, values in (("inputs", inputs), ("expected", list(expected.values()))):
            for position, value in enumerate(copies_on("cpu", values)):
                self.tensors[leaf_key(stored, role, position)] = as_tensor(value)

    def _program(self, method: str, inputs: Sequence[Value], nest: pytree.TreeSpec) -> int:
        """Export fixes shapes and scalars, so cases share a program only where those agree."""
        fixed = [type_of(value) if isinstance(value, torch.Tensor) else value for value in inputs]
        number = self.signatures.setdefault(repr((method, nest, fixed)), len(self.signatures))
        if number not in self.programs:
            try:
                program = torch.export.export(_FlatMethod(self.model, method, nest), tuple(copies_on("cpu", inputs)))
                torch.export.save(program, saved := io.BytesIO())
            except Exception as error:  # torch.export raises dozens of error types
                cause = str(error).strip().partition("\n")[0]
                raise InputError(f"torch.export cannot export it: {cause}") from error
            self.programs[number] = saved.getvalue()
        return number


def _named_leaves(nest: Any) -> dict[str, Any]:
    return {pytree.keystr(path): leaf for path, leaf in pytree.tree_leaves_with_path(nest) if leaf is not None}


def _check_leaves(role: str, leaves: Mapping[Any, Any]) -> None:
    for name, leaf in leaves.items():
        if not isinstance(leaf, torch.Tensor) and type(leaf) not in (int, bool, float):
            raise InputError(f"{f'{role} {name}'.strip()} is a {type(leaf).__name__}, not a tensor, int, bool or float")


def _align_expected(given: Any, outputs: Mapping[str, Value]) -> dict[str, Value]:
    """The expected outputs in the model's order. They are nested as the model's are, or flat."""
    if given is None:
        return {}
    expected = _named_leaves(given)
    _check_leaves("expected output", expected)
    if len(expected) != len(outputs):
        raise InputError(f"{len(expected)} outputs are expected, and the model gives {len(outputs)}")
    if list(expected) in ([""], [f"[{position}]" for position in range(len(outputs))]):
        expected = dict(zip(outputs, expected.values(), strict=True))
    if set(expected) != set(outputs):
        raise InputError(f"the outputs {', '.join(expected)} are expected, and the model gives {', '.join(outputs)}")
    for position, (name, output) in enumerate(outputs.items()):
        if type_of(expected[name]) != type_of(output):
            raise InputError(
                f"output {position} is expected as {type_of(expected[name])}, and the model gives {type_of(output)}"
            )
    return {name: expected[name] for name in outputs}


def _tolerance(value: Value, given: Tolerance | None) -> Tolerance:
    dtype = type_of(value).partition("[")[0]
    if dtype.startswith(("int", "uint", "bool")):
        return EXACT
    if given or dtype not in _TOLERANCES:
        return given or EXACT
    usual, sizes = _TOLERANCES[dtype], as_tensor(value).abs().nan_to_num(nan=0, posinf=0)
    largest = float(sizes.max()) if sizes.numel() else 0
    return Tolerance(usual, min(usual, _MOST_ATOL_SHARE * largest) or usual)
