"""Numbered baselines and their promotions. Nothing is overwritten: going back is promoting an older one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from fleetvet.model.baseline import GroupBaseline, Proposal, stays_within
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Document, Store, time_of
from fleetvet.support.errors import InputError

# How a baseline came into force.
PROVISIONAL, BY_A_PERSON, WITHIN_LIMIT = "provisional", "promoted", "within the limit"
ADDED = "added"  # only its new metrics are in force, beside the baseline that was there


def read_numbered(store: Store, number: int) -> Proposal:
    if (record := store.record("baselines", number)) is None:
        raise InputError(f"{store.url}: there is no baseline {number}; see `fleetvet baseline list`")
    proposal = _proposal_of(store, record["run"], f"baseline {number}")
    if proposal.keys() != record["groups"].keys():
        raise Damaged(f"{store.url}/runs/{record['run']}: damaged (it lacks the peer groups of baseline {number})")
    return proposal


def newest_number(store: Store, group: str | None = None) -> int:
    """The number of the newest proposal that holds the group, or else of the newest of all."""
    if not (records := store.records("baselines", [])):
        raise InputError(f"{store.url}: no baseline has been proposed yet")
    return int(([record for record in records if group in record["groups"]] or records)[-1]["number"])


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
    proposals: dict[int, Proposal] = {}

    def read(number: int, group: str) -> GroupBaseline:
        if number not in proposals:
            proposals[number] = read_numbered(store, number) if store.record("baselines", number) else {}
        if group not in proposals[number]:
            raise Damaged(f"{store.url}: baseline {number} is in force for peer group {group}, and does not hold it")
        return proposals[number][group]

    found: Proposal = {}
    for group, promotion in promotions.items():
        first, by_a_person = read(promotion["baseline"], group), promotion["how"] == BY_A_PERSON
        newest_first = [*(read(number, group) for number in reversed(promotion[ADDED])), first]
        found[group] = replace(
            first,
            values={key: value for one in newest_first for key, value in one.values.items()},
            normals={key: normal for one in newest_first for key, normal in one.normals.items()},
            suite=frozenset(first.normals),
            accepted=first.accepted if by_a_person else {},
            is_provisional=promotion["how"] == PROVISIONAL,
        )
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
    records = store.records("promotions", damage)
    if damage:  # what is in force is not known, and tonight's figures must not take its place unseen
        return number
    # Changes are measured from the last baseline that was not adopted this way, or small ones would add up.
    anchors = _by_group([record for record in records if record["how"] != WITHIN_LIMIT])
    first = [group for group, own in proposal.items() if group not in anchors and not own.is_behind]
    promote(store, number, first, PROVISIONAL, as_of)
    with suppress(Damaged):
        known = {group: one for group, one in _by_group(records).items() if group in proposal}
        # A run that is numbered late, or asked again, has nothing to add to a baseline that came after it.
        known = {group: one for group, one in known.items() if max([one["baseline"], *one[ADDED]]) < number}
        anchored = in_force(store, {group: anchors[group] for group in known}) if within else {}
        near = [group for group in anchored if stays_within(anchored[group], proposal[group], within or 0)]
        promote(store, number, near, WITHIN_LIMIT, as_of)
        before = in_force(store, {group: one for group, one in known.items() if group not in near})
        grown = [group for group, own in before.items() if proposal[group].normals.keys() - own.normals.keys()]
        promote(store, number, grown, ADDED, as_of)
    return number


def finish_numbering(store: Store) -> None:
    """Number the proposals of runs that were killed just after their commit, so that the next run has a baseline."""
    last = max((record["run"] for record in store.records("baselines", [])), default="")
    for run in store.runs():
        if run >= last:
            with suppress(Damaged):
                number_proposal(store, run, time_of(run), None)


def _proposal_of(store: Store, run: str, name: str = "the proposal") -> Proposal:
    with store.reading(f"runs/{run}"):
        return RunFolder.committed(store, run).read_proposal(name)


def _by_group(promotions: Sequence[Document]) -> dict[str, Document]:
    """Each group's last promotion, with the numbers of the baselines that were added to it under ADDED."""
    found: dict[str, Document] = {}
    for record in promotions:
        for group in record.get("together") or [record["group"]]:
            if record["how"] != ADDED:
                found[group] = record | {ADDED: []}
            elif group in found:
                found[group][ADDED] = list(dict.fromkeys([*found[group][ADDED], record["baseline"]]))
    return found
