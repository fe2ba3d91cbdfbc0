"""Node sets such as gpu[001-128], as Slurm and ClusterShell write them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from ClusterShell.RangeSet import RangeSet

MOST_NODES = 1_000_000
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def expand(text: str) -> list[str]:
    """Raises ValueError. Groups (@name) are off, since ClusterShell would run commands to resolve them."""
    if not re.search(r"[\[\],]", text):
        return text.split()
    if sum(map(_size, re.split(r"[,!&^\s]+(?![^\[]*\])", text))) > MOST_NODES:
        raise ValueError(f"{text} is more than {MOST_NODES:,} nodes")
    try:
        return list(NodeSet(re.sub(r"[,\s]+", ",", text).strip(","), resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(f"{text} is not a node set: {error}") from error


def is_plain(node: str) -> bool:
    """It can stand in a node set, and cannot be taken for an option or for several nodes."""
    return bool(_PLAIN.fullmatch(node))


def fold(nodes: Iterable[str]) -> str:
    """On the last number of each name. Folding on every number takes ClusterShell seconds for a few thousand names."""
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


def _size(pattern: str) -> int:
    """An upper bound, found before ClusterShell would fill the memory."""
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges))
        for ranges in re.findall(r"\[([^\]]*)\]", pattern)
    )
