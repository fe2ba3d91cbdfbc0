"""A job's own log, which no other parser knows: the errors in it that only bad hardware causes."""

import re

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import quote
from fleetvet.model import catalogue

TOOL = "job-log"
_COUNT_OF_NONE = re.compile(r"uncorrectable \w+ errors *[:=] *0\s*\Z")


def parse(text: str) -> Parsed | None:
    """None if it shows no such error. One never drains the node, since a job prints its other nodes' errors too."""
    grave = catalogue.Table([fault for fault in catalogue.table("job").faults if fault.severity == "fail"])
    run = Parsed(TOOL, "")
    hits = [hit for hit in grave.scan(text) if not _COUNT_OF_NONE.search(hit.line)]
    for hit in {hit.fault.name: hit for hit in reversed(hits)}.values():
        action = "Find out whether it was this node's: add its kernel log to the sources, or test it."
        run.find(
            "health", "unknown", f"a job's log shows {hit.fault.means}: {quote(hit.line)}", action, part=hit.fault.part
        )
    return run if run.findings else None
