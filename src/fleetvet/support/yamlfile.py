"""Reading the YAML that users write."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fleetvet.support.errors import InputError
from fleetvet.support.limits import YAML_DEPTH, YAML_FILE, YAML_VALUES, read_file

_TAG = "tag:yaml.org,2002:"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Scalars stay text, so that nodes named 007, 1e3 or no stay as typed. The schemas convert what is a number."""


_Loader.yaml_implicit_resolvers = {
    start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind in ("bool", "int", "float", "timestamp", "binary"):
    _Loader.add_constructor(_TAG + _kind, _Loader.construct_yaml_str)


@dataclass
class _Extent:
    """Of a value, with its aliases written out."""

    anchor: str | None = None
    values: int = 1
    characters: int = 0
    depth: int = 0
    text: str | None = None  # of a scalar
    keys: set[str] | None = None  # of a mapping
    children: int = 0

    def add(self, child: "_Extent") -> None:
        if self.keys is not None and self.children % 2 == 0 and child.text not in (None, "<<"):
            if child.text in self.keys:  # PyYAML would drop the first, and a lost rule passes bad nodes
                raise ValueError(f"{child.text} is given twice")
            self.keys.add(str(child.text))
        self.children += 1
        self.values += child.values
        self.characters += child.characters
        self.depth = max(self.depth, child.depth + 1)
        YAML_VALUES.check(self.values)
        YAML_FILE.check(self.characters)
        YAML_DEPTH.check(child.depth)


def read_yaml(path: Path, content: bytes | None = None) -> Any:
    """The document, with every scalar as text or None. `content` is the file's, if it has been read."""
    stream = io.BytesIO(read_file(path, YAML_FILE) if content is None else content)
    stream.name = str(path)  # for PyYAML's messages
    try:
        _check(yaml.parse(stream, _Loader), path)
        stream.seek(0)
        return yaml.load(stream, _Loader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        if mark := getattr(error, "problem_mark", None):  # spelt out, since a tab or a no-break space does not show
            line = b"".join(stream.getvalue().splitlines()[mark.line : mark.line + 1])
            cause += f": {line.decode(errors='replace')[:100]!r}" * bool(line)
        raise InputError(f"{path}: not valid YAML: {cause}") from error


def _check(events: Iterable[Any], path: Path) -> None:
    """Before anything is built, since building recurses in C and copies what merge keys name."""
    anchored: dict[str | None, _Extent] = {}
    enclosing = [_Extent()]
    for event in events:
        try:
            if done := _step(event, enclosing, anchored):
                anchored[done.anchor] = done
                enclosing[-1].add(done)
        except ValueError as error:
            raise InputError(f"{path}: line {event.start_mark.line + 1}: {error}") from error


def _step(event: Any, enclosing: list[_Extent], anchored: dict[str | None, _Extent]) -> _Extent | None:
    """The value that the event completes."""
    match event:
        case yaml.ScalarEvent():
            if "\0" in event.value:
                raise ValueError("a value holds a NUL character")
            return _Extent(event.anchor, characters=len(event.value), text=event.value)
        case yaml.AliasEvent():
            if event.anchor not in anchored:
                raise ValueError(f"*{event.anchor} is no alias of an earlier value; put a pattern with * in quotes")
            return anchored[event.anchor]
        case yaml.CollectionStartEvent():
            YAML_DEPTH.check(len(enclosing))
            enclosing.append(_Extent(event.anchor, keys=set() if isinstance(event, yaml.MappingStartEvent) else None))
        case yaml.CollectionEndEvent():
            return enclosing.pop()
    return None
