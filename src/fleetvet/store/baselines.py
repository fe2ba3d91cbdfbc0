"""Numbered baselines and their promotions. Nothing is overwritten: going back is promoting an older one."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from fleetvet.model.baseline import Proposal, stays_within
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Document, Store, time_of
from fleetvet.support.errors import InputError

# How a baseline came into force.
PROVISIONAL, BY_A_PERSON, WITHIN_LIMIT = "provisional", "promoted", "within the limit"


def read_numbered(store: Store, number: int) -> Proposal:
    if (record := store.record("baselines", number)) is None:
        raise InputError(f"{store.url}: there is no baseline {number}; see fleetvet baseline list")
    proposal = _proposal_of(store, record["run"], f"baseline {number}")
    if proposal.keys() != record["groups"].keys():
        raise Damaged(f"{store.url}/runs/{record['run']}: damaged (it lacks the peer groups of baseline {number})")
    return proposal


def newest_number(store: Store) -> int:
    if not (records := store.records("baselines", [])):
        raise InputError(f"{store.url}: no baseline has been proposed yet")
    return int(records[-1]["number"])


def choose(store: Store, number: int | None, group: str | None) -> Proposal:
    """Without a number, what is in force; without a group, all of them."""
    found = in_force(store, _by_group(store.records("promotions"))) if number is None else read_numbered(store, number)
    if not found:
        raise InputError(f"{store.url}: no baseline is in force yet")
    if group is not None and group not in found:
        raise InputError(f"{store.url}: there is no peer group {group}; choose from {', '.join(map(repr, found))}")
    return found if group is None else {group: found[group]}


def latest_promotions(store: Store, damage: list[Damaged] | None = None) -> dict[str, Document]:
    """By peer group, of those that can be read."""
    return _by_group(store.records("promotions", [] if damage is None else damage))


def in_force(store: Store, promotions: dict[str, Document]) -> Proposal:
    found: Proposal = {}
    proposals: dict[int, Proposal] = {}
    for group, promotion in promotions.items():
        if (number := promotion["baseline"]) not in proposals:
            proposals[number] = read_numbered(store, number) if store.record("baselines", number) else {}
        if group not in proposals[number]:
            raise Damaged(f"{store.url}: baseline {number} is in force for peer group {group}, and does not hold it")
        found[group] = proposals[number][group]
    return found


def promote(store: Store, number: int, groups: Sequence[str], how: str, at: datetime, by: str = "") -> None:
    """Each group's record speaks for all of them, so neither a kill nor another writer can part them."""
    facts = {"how": how, "at": at.isoformat(), "by": by} | ({"together": list(groups)} if len(groups) > 1 else {})
    for written, group in enumerate(groups):
        with suppress(*[InputError] * bool(written)):  # after the first, the promotion has happened
            store.append("promotions", {"baseline": number, "group": group} | facts)


def number_proposal(store: Store, run: str, as_of: datetime, within: float | None) -> int | None:
    """Gives a committed run's proposal its number, once however often it is asked, and adopts what needs no person."""
    if not (proposal := _proposal_of(store, run)):
        return None
    groups = {group: baseline.nodes for group, baseline in proposal.items()}
    record = {"run": run, "as_of": as_of.isoformat(), "groups": groups}
    number = store.append("baselines", record, same=lambda other: other["run"] == run)
    damage: list[Damaged] = []
    # Changes are measured from the last baseline that was not adopted this way, or small ones would add up.
    anchors = _by_group([record for record in store.records("promotions", damage) if record["how"] != WITHIN_LIMIT])
    if damage:  # what is in force is not known, and tonight's figures must not take its place unseen
        return number
    promote(store, number, [group for group in proposal if group not in anchors], PROVISIONAL, as_of)
    if within:
        with suppress(Damaged):
            before = in_force(store, {group: anchors[group] for group in proposal if group in anchors})
            near = [group for group in before if stays_within(before[group], proposal[group], within)]
            promote(store, number, near, WITHIN_LIMIT, as_of)
    return number


def finish_numbering(store: Store) -> None:
    """For runs that were killed just after their commit. Else the night after a first one would have no baseline."""
    last = max((record["run"] for record in store.records("baselines", [])), default="")
    for run in store.runs():
        if run >= last:
            with suppress(Damaged):
                number_proposal(store, run, time_of(run), None)


def _proposal_of(store: Store, run: str, name: str = "the proposal") -> Proposal:
    with store.reading(f"runs/{run}"):
        return RunFolder.committed(store, run).read_proposal(name)


def _by_group(promotions: Sequence[Document]) -> dict[str, Document]:
    return {group: record for record in promotions for group in record.get("together") or [record["group"]]}
