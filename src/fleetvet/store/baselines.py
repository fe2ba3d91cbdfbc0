"""Numbered baselines and their promotions. Nothing is overwritten: going back is promoting an older one."""

from collections.abc import Sequence
from datetime import datetime

from fleetvet.baseline.baseline import GroupBaseline
from fleetvet.baseline.changes import stays_within
from fleetvet.baseline.stage import Proposal
from fleetvet.errors import InputError
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Document, Store

# How a baseline came into force.
PROVISIONAL, BY_A_PERSON, WITHIN_LIMIT = "provisional", "promoted", "within the limit"


def read_numbered(store: Store, number: int) -> Proposal:
    if f"baselines/{number:06d}.json" not in store.files("baselines"):
        raise InputError(f"{store.url}: there is no baseline {number}; see fleetvet baseline list")
    run = store.read_json(f"baselines/{number:06d}.json")["run"]
    return RunFolder.committed(store, run).read_proposal(f"baseline {number}")


def choose(store: Store, number: int | None, group: str | None) -> Proposal:
    """Without a number, what is in force; without a group, all of them."""
    found = in_force(store) if number is None else read_numbered(store, number)
    if not found:
        raise InputError(f"{store.url}: no baseline is in force yet")
    if group is not None and group not in found:
        raise InputError(f"{store.url}: there is no peer group {group}; choose from {', '.join(map(repr, found))}")
    return found if group is None else {group: found[group]}


def latest_promotions(store: Store) -> dict[str, Document]:
    """By peer group."""
    return {promotion["group"]: promotion for promotion in store.records("promotions")}


def in_force(store: Store) -> dict[str, GroupBaseline]:
    return {group: read_numbered(store, it["baseline"])[group] for group, it in latest_promotions(store).items()}


def promote(store: Store, number: int, groups: Sequence[str], how: str, at: datetime, by: str = "") -> None:
    for group in groups:
        store.append("promotions", {"baseline": number, "group": group, "how": how, "at": at.isoformat(), "by": by})


def number_proposal(store: Store, run: str, as_of: datetime, within: float | None) -> int | None:
    """Gives a committed run's proposal its number, and adopts what needs no person."""
    proposal = RunFolder.committed(store, run).read_proposal()
    if not proposal:
        return None
    groups = {group: baseline.nodes for group, baseline in proposal.items()}
    number = store.append("baselines", {"run": run, "as_of": as_of.isoformat(), "groups": groups})
    # Changes are measured from the last baseline that was not adopted this way, or small ones would add up.
    anchors = {it["group"]: it["baseline"] for it in store.records("promotions") if it["how"] != WITHIN_LIMIT}
    for group, baseline in proposal.items():
        if group not in anchors:
            promote(store, number, [group], PROVISIONAL, as_of)
        elif within and stays_within(read_numbered(store, anchors[group])[group], baseline, within):
            promote(store, number, [group], WITHIN_LIMIT, as_of)
    return number
