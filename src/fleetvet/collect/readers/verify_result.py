"""verify-result.json, which `fleetvet verify` writes, with the output of the tools that it ran."""

import re
from collections.abc import Iterator

from fleetvet.collect.files import File
from fleetvet.collect.plugins import installed
from fleetvet.collect.readers import table
from fleetvet.collect.readers.tool_logs import reading_of
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.tools.formats import parse, with_ending
from fleetvet.model.digests import ATTRIBUTES, Digests
from fleetvet.model.verify_result import FILE_NAME, KIND, PASSIVE, VERIFIED, Output, Result
from fleetvet.records import Attribute


def _read(file: File) -> list[Reading]:
    result = Result.from_json(file.read())
    own = Reading(
        file,
        result.node,
        keys=tuple(result.measurements),
        values=list(result.measurements.values()),
        findings=result.findings,
        attributes=[_completed(attribute, result) for attribute in result.attributes],
        measured_at=result.measured_at,
        proves_correct=result.proves_correct,
    )
    return [own._replace(tool=PASSIVE, passive=True) if result.passive else own] + [
        reading._replace(measured_at=result.measured_at, passive=result.passive, command=output.name)
        for output in result.outputs
        for reading in _read_output(file, result, output)
    ]


def _completed(attribute: Attribute, result: Result) -> Attribute:
    if attribute.name in ATTRIBUTES.values():
        Digests.from_text(attribute.value)  # so that damage makes this file unreadable, and stops no diagnosis
        return attribute._replace(measured_at=result.measured_at)
    return attribute._replace(hardware=result.hardware) if attribute.name == "sku" else attribute


def _read_output(whole: File, result: Result, output: Output) -> Iterator[Reading]:
    content = output.text.encode(errors="replace")
    path = f"{whole.path}#{output.name}"
    file = whole._replace(path=path, node=result.node, in_node_folder=True, content=content, compressed=False)
    runs = parse(output.text, output.command, result.since, output.expected)
    if not runs and not output.trouble and not output.exit_status and (readings := _try_other_readers(file)):
        yield from readings
    else:
        yield from (reading_of(file, result.node, run) for run in with_ending(output, runs))


def _try_other_readers(file: File) -> list[Reading]:
    """A site's tool may print a table, or what a plugin reads."""
    for reader in (*installed(), table.READER):
        try:
            if reader.recognises(file.read()):
                parsed = reader.read(file)
                readings = reader.combine([(file, parsed)]) if reader.combine else parsed
                return [reading._replace(tool=reader.name) for reading in readings if reading.status != "ignored"]
        except ValueError as error:
            return [unreadable(file, file.node, str(error))]
    return []


READER = Reader(
    name=VERIFIED,
    recognises=re.compile(rf'"kind"\s*:\s*"{KIND}"'.encode()).search,
    read=_read,
    usual_path=re.compile(rf"/{re.escape(FILE_NAME)}\Z"),
)
