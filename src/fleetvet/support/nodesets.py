"""Node sets such as gpu[001-128], as Slurm and ClusterShell write them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from ClusterShell.RangeSet import RangeSet

from fleetvet.support.limits import NODE_NAME, NODES

_TERM = re.compile(r"(?:[^\[,!&^\s]++|\[[^\[\]]*+\])++")  # gpu[01-04,09]
_RANGES = re.compile(r"\[([^\[\]]*+)\]")
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def expand(text: str) -> list[str]:
    """Raises ValueError. Groups (@name) are off, since ClusterShell would run commands to resolve them."""
    check_size([text])
    if not re.search(r"[\[\],]", text):
        return text.split()
    listed = re.sub(r"[,\s]+", ",", text).strip(",")
    *signs, end = _TERM.split(f",{listed}" if listed else "")
    try:
        if end or not set(signs) <= set(",!&^"):
            raise NodeSetException("a bracket or a name is missing")
        nodes: dict[str, None] = {}
        for sign, term in zip(signs, _TERM.findall(listed), strict=True):
            nodes = _apply_operator(nodes, sign, [term] if is_plain(term) else NodeSet(term, resolver=RESOLVER_NOGROUP))
        return list(nodes)
    except (NodeSetException, AssertionError) as error:
        raise ValueError(f"{text:.200} is not a node set: {error!s:.200}") from error


def _apply_operator(nodes: dict[str, None], sign: str, names: Iterable[str]) -> dict[str, None]:
    """ClusterShell's own operators fold each result, which takes minutes for thousands of names such as r12n3."""
    if sign == "&":
        return dict.fromkeys(name for name in names if name in nodes)
    for name in names:
        if sign == "!" or (sign == "^" and name in nodes):
            nodes.pop(name, None)
        else:
            nodes[name] = None
    return nodes


def check_size(node_sets: Iterable[str]) -> None:
    """Raise ValueError for sets so large that ClusterShell would fill the memory. A node named twice counts twice."""
    total = 0
    for text in node_sets:
        for term in _TERM.findall(text):
            try:
                NODE_NAME.check(len(_RANGES.sub(lambda ranges: max(re.split(r"\D", ranges[1]), key=len), term)))
                NODES.check(total := total + math.prod(map(_size, _RANGES.findall(term))))
            except ValueError as error:
                raise ValueError(f"{term:.200}: {error}") from error


def is_plain(node: str) -> bool:
    """True if the name is valid in a node set, and cannot be mistaken for an option or for several nodes."""
    return bool(_PLAIN.fullmatch(node))


def fold(nodes: Iterable[str]) -> str:
    """Fold on each name's last number only: on every number, ClusterShell takes seconds for a few thousand names."""
    numbers: dict[tuple[str, str], list[str]] = defaultdict(list)
    others = []
    for name in dict.fromkeys(nodes):
        if is_plain(name) and (parts := re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", name)):
            numbers[parts[1], parts[3]].append(parts[2])
        else:
            others.append(name)
    folded = [
        f"{start}[{RangeSet.fromlist(own)}]{end}" if len(own) > 1 else f"{start}{own[0]}{end}"
        for (start, end), own in numbers.items()
    ]
    return ",".join(sorted([*folded, *others]))


def _size(ranges: str) -> int:
    """An upper bound on the size of ranges such as 01-04,09."""
    size = 0
    for part in ranges.replace("_", "").split(","):
        ends = [int(number) for number in re.findall(r"\d+", part.partition("/")[0])]
        if part.count("-") == 1 and len(ends) == 2:
            size += abs(ends[1] - ends[0]) + 1
        else:  # a number, or a range that ClusterShell takes to begin below 0
            size += sum(ends) + 1 if "-" in part else len(ends)
    return size
