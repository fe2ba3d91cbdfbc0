"""Node sets such as gpu[001-128], as Slurm and ClusterShell write them."""

import math
import re
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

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
    names = list(nodes)
    folded = str(NodeSet.fromlist(filter(is_plain, names), resolver=RESOLVER_NOGROUP))
    return ",".join(filter(None, [folded, *(name for name in names if not is_plain(name))]))


def _size(pattern: str) -> int:
    """An upper bound, found before ClusterShell would fill the memory."""
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges))
        for ranges in re.findall(r"\[([^\]]*)\]", pattern)
    )
