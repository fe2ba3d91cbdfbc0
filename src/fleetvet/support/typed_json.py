"""Records to JSON and back, checked against their annotations. The bare verifier has no msgspec or pydantic."""

import sys
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

Builder = Callable[[Any], Any]


def as_document(value: Any) -> Any:
    """Dataclasses and named tuples become objects."""
    if names := getattr(value, "__dataclass_fields__", None) or getattr(value, "_fields", None):
        return {name: as_document(getattr(value, name)) for name in names}
    return list(map(as_document, value)) if isinstance(value, list | tuple) else value


def builder(kind: Any) -> Builder:
    """Makes a `kind` from what `json.loads` gave, or raises TypeError. An unknown field is an error."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType and arguments[1:] == (NoneType,):
        build = builder(arguments[0])
        return lambda value: None if value is None else build(value)
    if origin in (list, tuple):
        build = builder(arguments[0])
        return lambda items: origin(map(build, _of_type(list, items)))
    if origin is dict:
        build = builder(arguments[1])
        return lambda members: {name: build(value) for name, value in _of_type(dict, members).items()}
    if origin is Literal:
        return lambda value: value if value in arguments else _refuse(value, " or ".join(arguments))
    if is_dataclass(kind) or issubclass(kind, tuple):
        return _record_builder(kind)
    if kind is float:
        return lambda value: value if type(value) in (int, float) and _is_finite(value) else _refuse(value, "a number")
    return lambda value: _of_type(kind, value)


@cache
def _record_builder(kind: Any) -> Builder:
    fields = {name: builder(hint) for name, hint in get_type_hints(kind).items()}

    def build(members: Any) -> Any:
        if unknown := _of_type(dict, members).keys() - fields.keys():
            raise TypeError(f"{kind.__name__} has no field {min(unknown)!r:.60}")
        return kind(**{name: fields[name](value) for name, value in members.items()})

    return build


def _is_finite(number: float) -> bool:
    return abs(number) <= sys.float_info.max  # math.isfinite raises for a whole number that no float holds


def _of_type(kind: type, value: Any) -> Any:
    return value if type(value) is kind else _refuse(value, kind.__name__)


def _refuse(value: Any, wanted: str) -> Any:
    raise TypeError(f"{value!r:.60} where {wanted} belongs")
