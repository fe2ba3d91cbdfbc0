"""Results in one folder that were measured hours apart are nights, not repeats: a newer night replaces an older one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, groupby

import numpy as np

from fleetvet.collect.dating import AGE, is_future
from fleetvet.collect.entry import Entry
from fleetvet.collect.repeats import ROUNDS_SECONDS
from fleetvet.model.faults import kind_of
from fleetvet.model.incidents import time_at
from fleetvet.model.keys import KERNEL_LOG, SENSORS, STATES, family_of, parse_key, without_rank
from fleetvet.records import Finding
from fleetvet.support.arrays import Floats, Indices

PAUSE_SECONDS = 4 * 3600  # a longer pause ends a night
LONGEST_NIGHT_SECONDS = 16 * 3600


def number_nights(times: Floats, series: Indices, pause: float = PAUSE_SECONDS) -> Indices:
    """Each time's night. Within a series, such as a node's rows, a newer night has a lower number."""
    order = np.lexsort((-times, series))
    ordered = times[order]
    begins = np.concatenate([[True], (-np.diff(ordered) > pause) | (np.diff(series[order]) != 0)])
    spans = (ordered[begins][begins.cumsum() - 1] - ordered) // LONGEST_NIGHT_SECONDS
    begins[1:] |= np.diff(spans) != 0
    nights = np.empty(len(times), dtype=np.intp)
    nights[order] = begins.cumsum() - 1
    return nights


def with_newest_nights(entries: list[Entry], now: float, as_of: float) -> list[Entry]:
    """What is dated after `now`, or states a time after `as_of`, counts as older than all the rest."""
    times = np.array([entry.stated_time or entry.evidence.measured_at for entry in entries])
    if not entries or (np.ptp(times) <= PAUSE_SECONDS and times.max() <= min(now, as_of)):
        return entries
    folders: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        # A rotated kernel log goes on where the last one ended, and repeats nothing.
        if (item := entry.evidence).node and item.reader != KERNEL_LOG:
            folders[item.node, entry.run, entry.digest_level, bool(item.group)].append(index)
    kept: list[Entry | None] = list(entries)
    for (*_, in_groups), indices in folders.items():
        if len(indices) == 1:
            continue
        own = [entries[index] for index in indices]
        is_later = np.array([is_future(one, now) or (one.stated_time or 0) > as_of for one in own], dtype=np.intp)
        nights = number_nights(times[indices], is_later, ROUNDS_SECONDS if in_groups else PAUSE_SECONDS).tolist()
        if any(nights):
            ordered = groupby(sorted(range(len(own)), key=nights.__getitem__), nights.__getitem__)
            left = _without_replaced([[own[place] for place in places] for _, places in ordered], now)
            for index, remains in zip(indices, left, strict=True):  # newest first, since the first's attributes win
                kept[index] = remains
    return [entry for entry in kept if entry]


@dataclass
class _Newer:
    """What the newer nights have measured."""

    keys: set[str] = field(default_factory=set)
    devices: dict[str, set[int | None]] = field(default_factory=lambda: defaultdict(set))  # by benchmark and by family
    names: set[str] = field(default_factory=set)

    def add(self, entry: Entry) -> None:
        self.names.add(_name_without_numbers(entry))
        self.keys.update(keys := entry.own_keys)
        for key in compress(keys, ~np.isnan(entry.values)):
            for name in (key.partition("/")[0], family_of(key)):
                self.devices[name].add(parse_key(key).device)

    def answers(self, finding: Finding, entry: Entry, left: list[str]) -> bool:
        """True if what the finding is about was tested again. `left` are the entry's keys that still count."""
        spellings = {finding.metric, f"{finding.metric}:{finding.device}"}
        if finding.metric and (shown_by := spellings.intersection(entry.own_keys)):
            return shown_by <= self.keys
        benchmark = (finding.benchmark or "").partition("/")[0]
        if devices := self.devices.get(benchmark):
            is_left = any(key.startswith(f"{benchmark}/") for key in left) and benchmark not in STATES
            return not is_left and (finding.device is None or finding.device in devices or devices == {None})
        if len(entry.values):
            return not left
        return finding.severity != "fail" and _name_without_numbers(entry) in self.names  # a broken log


def _without_replaced(nights: list[list[Entry]], now: float) -> Iterator[Entry | None]:
    """A night loses each benchmark that shares a key with a newer night, so it fills no gap in that night's results."""
    newer = _Newer()
    for night in nights:
        replaced = {_unit_of(key) for entry in night for key in newer.keys.intersection(entry.own_keys)}
        for entry in night:
            # What is dated in the future is merged apart, where it is reported too.
            yield _remains(entry, replaced, newer) if newer.names and not is_future(entry, now) else entry
        for entry in night:
            newer.add(entry)


def _remains(entry: Entry, replaced: set[str], newer: _Newer) -> Entry | None:
    stays = np.array([_unit_of(key) not in replaced for key in entry.own_keys], dtype=bool)
    left, findings = list(compress(entry.own_keys, stays)), []
    for finding in entry.findings:
        if not newer.answers(finding, entry, left):
            findings.append(finding)
        elif finding.severity == "fail" and kind_of(finding) == "wrong result":  # which comes and goes
            day = f"{time_at(entry.evidence.measured_at):%Y-%m-%d}"
            message = f"on {day}, {finding.message}; a later test did not show it"
            findings.append(replace(finding, check=AGE, severity="warn", message=message, group=()))
    if stays.all() and findings == list(entry.findings):
        return entry
    if not left and not findings:
        return None
    evidence = entry.evidence if left else entry.evidence._replace(proves_correct=False, group=())
    return entry._replace(
        evidence=evidence, keys=tuple(left), places=None, values=entry.values[stays], findings=findings
    )


def _unit_of(key: str) -> str:
    """What is replaced as a whole: a benchmark, or one reading of a sensor or state, since queries differ in fields."""
    folder = without_rank(key).partition("/")[0]
    return without_rank(key) if folder in SENSORS or folder in STATES else folder


def _name_without_numbers(entry: Entry) -> str:
    return re.sub("[0-9]+", "", entry.evidence.path)
