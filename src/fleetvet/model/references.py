"""What a node's figures can be held against. The bare verifier imports this."""

from typing import NamedTuple

from fleetvet.records import Severity


class Reference(NamedTuple):
    name: str  # as a verdict's coverage gives it
    authority: Severity = "fail"  # the worst that it can find
    earns_pass: bool = True  # it would show that a whole node is slow


SPEC = Reference("the spec")
RULES = Reference("the rules")
PEERS = Reference("its peers")
# Of two to four nodes, one may be far ahead of the rest. It alone cannot prove that they are broken.
FASTEST_PEER = Reference("its fastest peer", "unknown")
FASTER_PEERS = Reference("its faster peers", "unknown")
OWN_PAST = Reference("its own past")
OWN_DEVICES = Reference("the node's other devices", earns_pass=False)
PUBLISHED = Reference("published figures", "warn")
# These judge no speed.
RIGHT_RESULTS = Reference("the right results", earns_pass=False)
KNOWN_FAULTS = Reference("known faults", earns_pass=False)
