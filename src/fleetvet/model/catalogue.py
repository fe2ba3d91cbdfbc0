"""The catalogue of faults: what each known sign says about a node. docs/faults.md explains it.

Each table is a file in configs/faults, read when it is first asked. The bare verifier imports this.
"""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from fleetvet import configs
from fleetvet.model.parts import NOUNS, Part
from fleetvet.records import SEVERITIES, Severity
from fleetvet.support.errors import suggest
from fleetvet.support.limits import SITE_FAULTS

Remedy = Literal["reset", "reboot", "reseat", "replace", "inspect", "set-up", "program", "elsewhere", "retest", "none"]
Cause = Literal["hardware", "set-up", "program", "elsewhere", "unclear"]
Sign = tuple[str, ...]  # the phrases that one line holds, in this order
Entry = Mapping[str, Any]  # as it is written in a table
SiteFaults = Mapping[str, Sequence[Entry]]  # by table, a site's own entries
Given = TypeVar("Given")
Made = TypeVar("Made")

SITE = "this site"  # the source of its own entries
_FOLDER = Path(configs.__file__).with_name("faults")
_TEXT_FIELDS = ("name", "means", "part", "severity", "remedy", "source", "when", "departs", "advice")
_FIELDS = (*_TEXT_FIELDS, "sign", "code", "times", "unless_usual", "explains")
_CHOICES = {
    "part": get_args(Part),
    "severity": SEVERITIES,
    "remedy": get_args(Remedy),
    "unless_usual": ("true", "false"),
}
_ACTIONS: dict[Remedy, str] = {
    "reset": "reset {}; replace it if the error returns",
    "reboot": "reboot it; have {} tested if the error returns",
    "reseat": "power-cycle it; reseat or replace {} if the error returns",
    "replace": "replace {}",
    "inspect": "have {} tested",
    "set-up": "correct the node's set-up; this is no fault of the hardware",
    "program": "debug the application; test {} only if unrelated jobs cause it too",
    "elsewhere": "look for the first error, in another process or on another node",
    "retest": "read the kernel log, put the cause right and test {} again",
    "none": "",
}
_WHEN_IDLE: dict[Remedy, str] = {
    "reset": "reset {} when it is idle; have it tested if the error returns",
    "reboot": "reboot the node when it is idle; have {} tested if the error returns",
    "reseat": "reseat {} when the node is idle",
    "replace": "plan to replace {}",
    "inspect": "watch {}, and have it tested if the error returns",
}
_CAUSES: dict[Remedy, Cause] = {"set-up": "set-up", "program": "program", "elsewhere": "elsewhere"}


class Fault(NamedTuple):
    name: str
    means: str  # a noun phrase: "a double-bit ECC error"
    part: Part
    severity: Severity
    remedy: Remedy
    source: str
    signs: tuple[Sign, ...] = ()
    code: int | None = None
    when: str = ""  # if set, it stands for its code only in a message with these words
    times: int = 1  # fewer lines than this in a log are only noted
    unless_usual: bool = False  # it is no fault where half of the node's peers show it too
    explains: tuple[str, ...] = ()  # the faults that are only `unknown` at a PCI address where this one shows
    departs: str = ""  # why it is not rated as its source rates it
    advice: str = ""  # what to do, where the remedy's usual words do not fit

    @property
    def cause(self) -> Cause:
        is_hardware = self.severity in ("fail", "warn") and self.remedy != "retest"
        return _CAUSES.get(self.remedy, "hardware" if is_hardware else "unclear")

    @property
    def action(self) -> str:
        """What the operator should do, as a sentence."""
        drains = self.severity == "fail"
        words = (_ACTIONS if drains else _ACTIONS | _WHEN_IDLE)[self.remedy].format(NOUNS.get(self.part, "the part"))
        if self.advice or not words:
            return self.advice
        return f"Drain the node and {words}." if drains else f"{words[0].upper()}{words[1:]}."

    def shows_in(self, text: str) -> bool:
        return any(_holds(text, sign) and any(_holds(line, sign) for line in text.split("\n")) for sign in self.signs)


def _holds(text: str, phrases: Sequence[str]) -> bool:
    position = 0
    for phrase in phrases:
        if (position := text.find(phrase, position)) < 0:
            return False
        position += len(phrase)
    return True


def _without_digits(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(None, b"0123456789")


def _shapes_of(text: str) -> str:
    """The lines that differ in more than their digits: a small part of a log."""
    return b"".join(set(io.BytesIO(_without_digits(text + "\n")))).decode()


class Hit(NamedTuple):
    start: int  # of the line, in the text
    line: str
    fault: Fault
    sign: Sign


def unlisted(part: Part) -> Fault:
    """For an error that the catalogue does not have."""
    return Fault("unlisted", "an error that the catalogue does not list", part, "unknown", "retest", "")


def gravest(*faults: Fault | None) -> Fault | None:
    """The first of those with the worst severity."""
    return min(filter(None, faults), key=lambda fault: SEVERITIES.index(fault.severity), default=None)


class Table:
    """Where several entries fit, the first counts."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self.faults = tuple(faults)
        self._by_name = {fault.name: fault for fault in reversed(faults)}
        self._by_code: dict[int | None, list[Fault]] = {}
        for fault in faults:
            self._by_code.setdefault(fault.code, []).append(fault)
        self._signs = [(max(sign, key=len), fault) for fault in faults for sign in fault.signs]
        self._by_opening: dict[str, list[tuple[int, Fault, Sign, list[str]]]] = {}
        for rank, fault in enumerate(faults):
            for sign in fault.signs:
                shape = [_without_digits(phrase).decode() for phrase in sign]
                self._by_opening.setdefault(sign[0], []).append((rank, fault, sign, shape))

    def __getitem__(self, name: str) -> Fault:
        return self._by_name[name]

    def by_code(self, code: int, message: str = "") -> Fault | None:
        for fault in self._by_code.get(code, ()):
            if fault.when in message:
                return fault
        return None

    def match(self, text: str) -> Fault | None:
        return next((fault for phrase, fault in self._signs if phrase in text and fault.shows_in(text)), None)

    def scan(self, text: str) -> list[Hit]:
        """Each line of a long text that shows a fault. The shapes of its lines rule out most signs first."""
        best: dict[int, tuple[int, Hit]] = {}
        shapes = _shapes_of(text)
        for opening, signs in self._by_opening.items():
            opening_shape = signs[0][-1][0]
            if (first := shapes.find(opening_shape)) < 0:
                continue
            tails = "\n".join(_to_line_end(opening_shape).findall(shapes, first))
            possible = [(rank, fault, sign) for rank, fault, sign, shape in signs if _holds(tails, shape)]
            for found in _to_line_end(opening).finditer(text) if possible else ():
                tail = found[0]
                for rank, fault, sign in possible:
                    if sign[-1] in tail and _holds(tail, sign):
                        start = text.rfind("\n", 0, found.start()) + 1
                        if start not in best or rank < best[start][0]:
                            best[start] = rank, Hit(start, text[start : found.end()], fault, sign)
                        break
        return [best[start][1] for start in sorted(best)]


def _to_line_end(phrase: str) -> re.Pattern[str]:
    return re.compile(f"{re.escape(phrase)}.*")


# The site's entries that are in force, and the tables that they change.
_site: ContextVar[tuple[SiteFaults, Mapping[str, Table]]] = ContextVar("site_faults", default=({}, {}))


def table(name: str) -> Table:
    """The shipped table, with the site's entries where `extended` is in force."""
    return _site.get()[1].get(name) or _shipped(name)


@contextmanager
def extended(site: SiteFaults) -> Iterator[None]:
    """Put the site's entries in force for this thread. Raises ValueError if one is wrong."""
    token = _site.set((site, {name: _with_entries(name, entries) for name, entries in site.items()}))
    try:
        yield
    finally:
        _site.reset(token)


def carried(function: Callable[[Given], Made]) -> Callable[[Given], Made]:
    """The function, with the entries that are in force now, to be called in another thread or process."""
    return partial(_call_extended, _site.get()[0], function)


def _call_extended(site: SiteFaults, function: Callable[[Given], Made], argument: Given) -> Made:
    with extended(site):
        return function(argument)


def checked(site: SiteFaults) -> SiteFaults:
    with extended(site):
        return site


def table_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


@cache
def _shipped(name: str) -> Table:
    """A file is a list of groups. A group's fields apply to each of its `faults` that does not set them."""
    import yaml

    groups = yaml.load((_FOLDER / f"{name}.yaml").read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    entries = (group | entry for group in groups for entry in group["faults"])
    return Table([Fault(**fields) for entry in entries for fields in _fields_by_code(name, entry)])


def _fields_by_code(table_name: str, entry: Entry) -> Iterator[dict[str, Any]]:
    """An entry with several codes stands for one fault for each."""
    fields: dict[str, Any] = {field: entry[field] for field in _TEXT_FIELDS if field in entry}
    if "sign" in entry:
        fields["signs"] = tuple(tuple(filter(None, sign.split("*"))) for sign in _as_list(entry["sign"]))
    if "explains" in entry:
        fields["explains"] = tuple(_as_list(entry["explains"]))
    if "times" in entry:
        fields["times"] = int(entry["times"])
    if "unless_usual" in entry:
        fields["unless_usual"] = entry["unless_usual"] in (True, "true")
    if "code" not in entry:
        yield fields
    for code in map(int, _as_list(entry.get("code", []))):
        yield {"name": f"{table_name}_{code}", "code": code} | fields


def _as_list(one_or_more: Any) -> list[Any]:
    return one_or_more if isinstance(one_or_more, list) else [one_or_more]


def _with_entries(name: str, entries: Sequence[Entry]) -> Table:
    """An entry with a known name changes that fault in its place. New ones come first, and so win."""
    if name not in (names := table_names()):
        raise ValueError(f"there is no table named {name}; the tables are {', '.join(names)}")
    if sum(len(_as_list(entry.get("code"))) for entry in entries) > SITE_FAULTS.most:
        raise ValueError(f"{name} has more than {SITE_FAULTS.figure} entries")
    known, added = list(_shipped(name).faults), list[Fault]()
    for number, entry in enumerate(entries, 1):
        try:
            _check(entry)
            for fields in _fields_by_code(name, entry):
                if places := [place for place, fault in enumerate(known) if _is_meant(fault, fields)]:
                    for place in places:
                        known[place] = _overruled(known[place], fields)
                else:
                    added.append(_new_fault(fields, known))
        except ValueError as error:
            raise ValueError(f"entry {number} of {name}: {error}") from error
    return Table([*added, *known])


def _is_meant(fault: Fault, fields: Entry) -> bool:
    return fault.name == fields["name"] and fields.get("code") in (None, fault.code) and "when" not in fields


def _overruled(fault: Fault, fields: Entry) -> Fault:
    """The shipped advice was written for the shipped rating."""
    changed: dict[str, Any] = {"source": SITE, "departs": ""}
    if fields.keys() & {"severity", "remedy"}:
        changed["advice"] = ""
    if fields.get("severity") == "fail" and fault.remedy not in _WHEN_IDLE:
        changed["remedy"] = "inspect"
    return fault._replace(**changed | dict(fields))


def _new_fault(fields: Entry, known: Sequence[Fault]) -> Fault:
    lacking = [field for field in ("means", "part", "severity", "remedy") if field not in fields]
    if "signs" not in fields and "code" not in fields:
        lacking.insert(0, "a sign or a code")
    if lacking:
        hint = suggest(fields["name"], [fault.name for fault in known]) if "code" not in fields else ""
        raise ValueError(f"{fields['name']} is new, and so needs {', '.join(lacking)}{hint}")
    return Fault(**{"source": SITE, **fields})


def _check(entry: Entry) -> None:
    if "name" not in entry and "code" not in entry:
        raise ValueError("it needs a name or a code")
    for field, given in entry.items():
        if field not in _FIELDS:
            hint = suggest(str(field).lower(), _FIELDS) or f"; the keys are {', '.join(_FIELDS)}"
            raise ValueError(f"unknown key {field}{hint}")
        for value in _as_list(given) if field in ("sign", "code", "explains") else [given]:
            if field in ("code", "times"):
                if not str(value).isdecimal():
                    raise ValueError(f"{field} must be a whole number, not {value!r:.60}")
            elif isinstance(value, bool) and field == "unless_usual":
                continue
            elif not isinstance(value, str) or not value.strip("* "):
                raise ValueError(f"{field} must be text, not {value!r:.60}")
            elif value not in _CHOICES.get(field, [value]):
                raise ValueError(f"{field} must be one of {', '.join(_CHOICES[field])}, not {value!r:.60}")
            elif field == "name" and not value.replace("-", "_").isidentifier():
                raise ValueError(f"a name has only letters, digits, _ and -, unlike {value!r:.60}")
