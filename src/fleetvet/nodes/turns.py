"""The order in which nodes are tested, when a night has places for only some of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from fleetvet.model.incidents import NEVER, Node, State

HALF_LIFE = timedelta(days=7)
RECENT = 8 * HALF_LIFE
_NIGHT = timedelta(days=1)


def suspicion(state: State, now: datetime) -> dict[str, float]:
    """By node, its recent incidents and doubts, each halved in weight for every week of its age."""
    signs = [(incident.node, incident.last_seen.timestamp()) for incident in state.incidents if incident.node]
    for name, node in state.nodes.items():  # several doubts of one test are one sign
        signs += [(name, moment) for moment in {doubt.measured_at for doubt in node.doubts}]
    weights = defaultdict[str, float](float)
    for name, moment in signs:
        if (age := timedelta(seconds=max(now.timestamp() - moment, 0))) <= RECENT:
            weights[name] += 0.5 ** (age / HALF_LIFE)
    return dict(weights)


def in_turn(names: Sequence[str], state: State, places: int | None, max_age: timedelta, now: datetime) -> list[str]:
    """The likeliest to fail come first, in the places that the longest untested can spare tonight."""
    tested = {name: _last_test(state.node(name)) for name in names}
    oldest_first = sorted(names, key=tested.__getitem__)
    if not places:
        return oldest_first
    weights = suspicion(state, now)
    suspects = sorted((name for name in oldest_first if name in weights), key=lambda name: -weights[name])
    if len(names) <= places * (max_age // _NIGHT):
        due = oldest_first[: _due_tonight([tested[name] + max_age for name in oldest_first], places, now)]
    else:
        due = oldest_first[: places - _suspects_share(tested, weights, places)]
    is_due = set(due)
    spare = [name for name in suspects if name not in is_due][: places - len(due)]
    tonight = sorted([*spare, *due], key=lambda name: -weights.get(name, 0))
    # The rest take the places of nodes that prove busy.
    return list(dict.fromkeys([*tonight, *suspects, *oldest_first]))


def _last_test(node: Node) -> datetime:
    return node.verified_at if node.verified_at >= node.counts_from else NEVER


def _due_tonight(expiries: Sequence[datetime], places: int, now: datetime) -> int:
    """How many must go tonight, so that the later nights have a place for each before it expires. Earliest first."""
    # Half a night is kept in hand, since a run does not start on the same second each night.
    nights_left = (max((expiry - now - _NIGHT / 2) // _NIGHT, 0) for expiry in expiries)
    return min(places, max([0, *(count - nights * places for count, nights in enumerate(nights_left, 1))]))


def _suspects_share(tested: Mapping[str, datetime], weights: Mapping[str, float], places: int) -> int:
    """Half, where the budget cannot cover the fleet in time. An odd place is theirs unless they had all of the last."""
    last_night = max(tested.values()) - _NIGHT / 2
    had_all = all(name in weights for name, moment in tested.items() if moment > last_night)
    return (places + (not had_all)) // 2
