"""Reports what the slow nodes have in common, such as a rack."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding

FEWEST_IN_COMMON = 3
CHANCE_IN_COMMON = 0.02  # report only if luck is less likely than this to give any one value so many slow nodes


def things_in_common(findings: Sequence[Finding], fleet: Fleet, groups: Sequence[Group]) -> Iterator[Finding]:
    """Report each attribute value that far more of the slow nodes share than chance explains."""
    losses = (finding for finding in findings if finding.loss and finding.check == "peers")
    slow = {finding.node for finding in losses if finding.node and finding.severity != "info"}
    if len(slow) < FEWEST_IN_COMMON:
        return
    judged = {fleet.nodes[row] for group in groups for row in group.rows.tolist()}
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for item in fleet.attributes:
        if item.device is None and item.node in judged:
            values[item.name][item.node] = item.value
    for name, of_node in values.items():
        sizes, hits = Counter(of_node.values()), Counter(of_node[node] for node in slow if node in of_node)
        for value, count in sorted(hits.items()):
            chance = len(sizes) * _chance_of_at_least(count, sizes[value], hits.total(), len(of_node))
            if count >= FEWEST_IN_COMMON and chance < CHANCE_IN_COMMON:
                message = f"{count} of the {len(slow)} slow nodes share {name} {value}, which has {sizes[value]} nodes"
                action = f"Look at what the nodes of {name} {value} share before repairing them one by one."
                yield Finding(node=None, check="in-common", severity="info", message=message, action=action)


def _chance_of_at_least(count: int, size: int, slow: int, total: int) -> float:
    """The tail of the hypergeometric distribution."""

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    return sum(
        math.exp(log_choose(size, k) + log_choose(total - size, slow - k) - log_choose(total, slow))
        for k in range(count, min(size, slow) + 1)
    )
