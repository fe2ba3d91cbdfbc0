"""nodes/HOST/results-summary.json: one node's figures as an indented object."""

import re

from fleetvet.collect.files import File
from fleetvet.collect.readers.flat_record import DECODER, FIRST_MEMBERS, read_record
from fleetvet.collect.reading import Reader, Reading
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import JSON_FILE


def read(file: File) -> list[Reading]:
    # A baseline has the very same form, and is often kept beside the results.
    if "baseline" in file.name.lower():
        return [Reading(file, None, status="ignored")]
    return [read_record(file, decode(file.read(limit=JSON_FILE), DECODER))]


READER = Reader(
    "superbench-node-summary",
    re.compile(rb"\s*\{[ \t\r]*\n" + FIRST_MEMBERS).match,
    read,
    usual_path=re.compile(r"/results-summary\.json\Z"),
    digest_level=1,
)
