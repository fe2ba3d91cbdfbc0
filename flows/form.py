"""What someone has entered for `after-change`: in the UI's form, in an event, or on the command line."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import Any, get_args

from fleetvet.collect.arrivals import read_arrivals
from fleetvet.model.incidents import Event
from fleetvet.model.parts import Depth, Part
from fleetvet.pipeline import Run
from fleetvet.state.events import read_change
from fleetvet.state.status import present_state
from fleetvet.store.store import NoStore, Store
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.nodesets import fold
from fleetvet.verify.remote import this_node

_IDLE_SPACE = re.compile(r"\s+(?=[\[\],!&^-])|(?<=[\[,!&^-])\s+")  # a space between two names parts them


class Refused(InputError):
    """An entry is missing or mistyped. The message is one sentence that begins with its field."""


def tidied(entry: object) -> str:
    """An empty field may come as null, a pasted one with invisible characters, and an event's as a list or number."""
    text = ",".join(map(str, entry)) if isinstance(entry, list) else "" if entry is None else str(entry)
    return "".join(character for character in text if unicodedata.category(character) != "Cf").strip()


def tidied_nodes(entry: object) -> str:
    return _IDLE_SPACE.sub("", " ".join(tidied(entry).split()))


def change_from(run: Run, nodes: object, reason: object, part: object, depth: object, changed_at: object) -> Event:
    """It records nothing, so a slip leaves no trace in the store."""
    choices = _choice("part", part, get_args(Part), "other"), _choice("depth", depth, get_args(Depth), "standard")
    try:
        change = read_change(
            tidied_nodes(nodes), tidied(reason), *choices, " ".join(tidied(changed_at).split()), run.as_of
        )
    except InputError as error:
        raise Refused(str(error)) from error
    known = _fleet_of(run, change.nodes)
    if known and (strangers := [node for node in change.nodes if node not in known]):
        hint = suggest(strangers[0], known) or "; a new node must be listed under nodes in the configuration"
        raise Refused(f"nodes: {fold(strangers):.200} {'are' if strangers[1:] else 'is'} not in the fleet{hint}")
    return change


def _choice(field: str, entry: object, choices: Collection[str], default: str) -> Any:
    if (word := tidied(entry).lower() or default) not in choices:
        hint = suggest(word, choices) or f"; choose one of {', '.join(choices)}"
        raise Refused(f"{field}: there is no {field} named {word:.60}{hint}")
    return word


def _fleet_of(run: Run, named: list[str]) -> set[str]:
    """Enough of the fleet's names to tell whether the `named` are among them; none for a fleet that is not known."""
    config = run.config
    known = set(config.listed_nodes)
    if not known.issuperset(named):
        with suppress(NoStore):
            state = present_state(Store(config.store))[0]
            known |= {name for name, node in state.nodes.items() if node.tests}
            known |= {incident.node for incident in state.open_incidents if incident.node}
    if known and not config.verified_nodes and this_node() in named:
        known.add(this_node())
    if known and not known.issuperset(named) and config.sources:  # a node that is new may have left its first results
        with suppress(InputError):
            known |= set(read_arrivals(config).nodes)
    return known
