"""A rule's `criteria`: a checked subset of Python expressions, evaluated on whole arrays and never by `eval`.

A number is an array whose last axis is the nodes. A sequence, such as `label["links"].values()`, adds a first axis
for its items, which min, sum, any and the like remove again.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.support.arrays import Flags, Floats
from fleetvet.support.errors import suggest
from fleetvet.support.limits import COMPREHENSIONS, CRITERIA, CRITERIA_DEPTH, CRITERIA_VALUES

Array = npt.NDArray[Any]

_ARITHMETIC: dict[type, Callable[[Array, Array], Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_COMPARISONS: dict[type, Callable[[Array, Array], Array]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_OF_A_NUMBER: dict[str, Callable[[Array], Array]] = {
    "abs": lambda x: np.abs(_real(x)),
    "bool": lambda x: x != 0,
    "float": lambda x: _real(x),
    "round": lambda x: np.round(_real(x)),
}
# Each is given the items and which of them are present.
_OF_A_SEQUENCE: dict[str, Callable[[Array, Flags], Any]] = {
    "min": lambda items, present: np.fmin.reduce(np.where(present, items, np.nan), initial=np.nan),
    "max": lambda items, present: np.fmax.reduce(np.where(present, items, np.nan), initial=np.nan),
    "sum": lambda items, present: np.where(present, items, 0.0).sum(axis=0),
    "len": lambda items, present: _real(present).sum(axis=0),
    "any": lambda items, present: (present & (items != 0)).any(axis=0),
    "all": lambda items, present: (~present | (items != 0)).all(axis=0),
}


class Stored(NamedTuple):
    """The values that a rule with `store` and no criteria keeps."""

    keys: list[str]
    values: Floats  # [key, node]


Labels = Mapping[str, "Array | Stored"]


class _Sequence(NamedTuple):
    items: Array
    present: Flags


@dataclass(frozen=True)
class Criteria:
    text: str
    parameter: str
    body: ast.expr

    @classmethod
    def parse(cls, text: str, sample: "Array | Labels") -> "Criteria":
        """Raises ValueError for anything outside the subset. No branch is skipped, so one trial run checks all."""
        CRITERIA.check(len(text))
        try:
            tree = ast.parse(text.strip(), mode="eval").body
            CRITERIA_DEPTH.check(_depth_of(tree))
            if not (isinstance(tree, ast.Lambda) and ast.unparse(tree.args).isidentifier()):
                raise ValueError("it must be a lambda of one argument, such as lambda x: x < -0.05")
            criteria = cls(text, tree.args.args[0].arg, tree.body)
            criteria(sample)
        except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
            raise ValueError(f"it is not a valid expression: {error}") from error
        return criteria

    @property
    def labels(self) -> set[str]:
        """The names of the stored rules that the expression refers to."""
        return {
            str(node.slice.value)
            for node in ast.walk(self.body)
            if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
        }

    def __call__(self, argument: "Array | Labels") -> Flags:
        """True where the rule is violated. The result may need broadcasting: `lambda x: True` gives one value."""
        # Leading axes are reserved for sequences, so [metric, node] is flattened to one axis.
        given = argument.ravel() if isinstance(argument, np.ndarray) else argument
        with np.errstate(all="ignore"):
            result = _Scope({self.parameter: given}).number(self.body)
        if result.dtype != np.bool_:
            raise ValueError("it must give true or false, not a number")
        return result.reshape(argument.shape) if isinstance(argument, np.ndarray) and result.size > 1 else result


def _depth_of(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


def _check_size(*arrays: Array, copies: int = 1) -> None:
    """Refuse arrays too large to combine: two sequences give a value for each pair of items and each node."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if len(shape) > 1 or copies > 1:
        CRITERIA_VALUES.check(copies * math.prod(shape))


def _real(number: Array) -> Array:
    """Python counts True as 1 in arithmetic, where numpy would add booleans with `or`."""
    return np.asarray(number, dtype=np.float64)


@dataclass(frozen=True)
class _Scope:
    names: dict[str, Any]
    depth: int = 0  # enclosing comprehensions, each of which has an axis

    def number(self, node: ast.expr) -> Array:
        value = self.value(node)
        if not isinstance(value, np.ndarray | np.generic):
            raise ValueError(f"{ast.unparse(node)} is not a number")
        return np.asarray(value)

    def numbers(self, *nodes: ast.expr) -> list[Array]:
        numbers = list(map(self.number, nodes))
        _check_size(*numbers)
        return numbers

    def sequence(self, node: ast.expr, sized: bool = False) -> _Sequence:
        """A stored rule has a length, as a dict does, but its items are its values()."""
        value = self.value(node)
        if sized and isinstance(value, Stored):
            return self._items_of(value)
        if not isinstance(value, _Sequence):
            raise ValueError(f'{ast.unparse(node)} is not a sequence such as label["rule"].values()')
        return value

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() as truth):
                return np.asarray(truth)
            case ast.Constant(value=int() | float() as number):
                return np.asarray(float(number))
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.UnaryOp(op=ast.Not()):
                return self.number(node.operand) == 0
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                return _real(self.number(node.operand)) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return _ARITHMETIC[type(node.op)](*map(_real, self.numbers(node.left, node.right)))
            case ast.BoolOp(op=ast.And()):
                return reduce(lambda a, b: np.where(a != 0, b, a), self.numbers(*node.values))
            case ast.BoolOp(op=ast.Or()):
                return reduce(lambda a, b: np.where(a != 0, a, b), self.numbers(*node.values))
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                sides = self.numbers(node.left, *node.comparators)
                pairs = zip(node.ops, sides, sides[1:], strict=False)
                return reduce(operator.and_, (_COMPARISONS[type(op)](left, right) for op, left, right in pairs))
            case ast.IfExp():
                test, body, otherwise = self.numbers(node.test, node.body, node.orelse)
                return np.where(test != 0, body, otherwise)
            case ast.Subscript(slice=ast.Constant(value=str() as name)):
                return self._look_up(node.value, name)
            case ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]):
                return self._listed(node.elts)
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return self._comprehend(node.elt, loop)
            case ast.Call(func=ast.Attribute(attr="values") as method, args=[], keywords=[]):
                if isinstance(stored := self.value(method.value), Stored):
                    return self._items_of(stored)
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                return self._call(function, node)
        raise ValueError(f"{ast.unparse(node)} is not allowed")

    def _look_up(self, container: ast.expr, name: str) -> Any:
        value = self.value(container)
        if isinstance(value, Stored):
            if value.keys and name not in value.keys:
                raise ValueError(f"{ast.unparse(container)} holds no metric {name}{suggest(name, value.keys)}")
            return value.values[value.keys.index(name)] if value.keys else np.asarray(np.nan)
        if not isinstance(value, Mapping) or name not in value:
            known = value if isinstance(value, Mapping) else ()
            raise ValueError(f"no earlier rule named {name} has store: true{suggest(name, known)}")
        return value[name]

    def _items_of(self, stored: Stored) -> _Sequence:
        items = np.expand_dims(stored.values, tuple(range(1, 1 + self.depth)))
        return _Sequence(items, ~np.isnan(items))

    def _listed(self, elements: list[ast.expr]) -> _Sequence:
        axes = np.empty((1,) * (self.depth + 1))
        numbers: list[Array] = []
        for element in elements:
            numbers.append(self.number(element))
            _check_size(numbers[-1], copies=len(elements))
        _check_size(*numbers, copies=len(elements))
        items = np.stack(np.broadcast_arrays(axes, *numbers)[1:])
        return _Sequence(items, ~np.isnan(items))

    def _comprehend(self, element: ast.expr, loop: ast.comprehension) -> _Sequence:
        if not isinstance(loop.target, ast.Name) or loop.is_async:
            raise ValueError(f"{ast.unparse(loop).strip()} is not allowed here")
        COMPREHENSIONS.check(self.depth + 1)
        items, present = self.sequence(loop.iter)
        inner = _Scope({**self.names, loop.target.id: items}, self.depth + 1)
        for condition in loop.ifs:
            _check_size(present, holds := inner.number(condition))
            present = present & (holds != 0)
        _check_size(present, results := inner.number(element))
        return _Sequence(*np.broadcast_arrays(results, present))

    def _call(self, function: str, call: ast.Call) -> Any:
        match function, call.args:
            case _, [argument] if function in _OF_A_NUMBER:
                return _OF_A_NUMBER[function](self.number(argument))
            case "round", [argument, ast.Constant(value=int() as digits)] if digits <= 15:
                return np.round(_real(self.number(argument)), digits)
            case _, [argument] if function in _OF_A_SEQUENCE:
                return _OF_A_SEQUENCE[function](*self.sequence(argument, sized=function == "len"))
            case "min" | "max", [_, _, *_]:
                return reduce(np.fmin if function == "min" else np.fmax, self.numbers(*call.args))
        raise ValueError(f"{ast.unparse(call)} is not allowed")
