"""How many of a scheduler's nodes may be out of service before fleetvet stops draining."""

USUAL_SHARE, USUAL_LEAST = 0.2, 3


def most_out(nodes: int, share: float | None) -> int:
    """`share` is `apply.most_out`. Without the least number, one drain would use up a small cluster's share."""
    if share is None:
        return max(USUAL_LEAST, int(USUAL_SHARE * nodes))
    return max(1, int(round(share * nodes, 6)))
