"""verify-result.json, which `fleetvet verify` writes."""

import re

from fleetvet.collect.files import File
from fleetvet.collect.reading import Reader, Reading
from fleetvet.verify.result import FILE_NAME, KIND, Result


def _read(file: File) -> list[Reading]:
    result = Result.from_json(file.read())
    return [
        Reading(
            file,
            result.node,
            keys=tuple(result.measurements),
            values=list(result.measurements.values()),
            findings=result.findings,
            attributes=result.attributes,
            measured_at=result.measured_at,
            proves_correct=result.proves_correct,
        )
    ]


READER = Reader(
    name="verify",
    recognises=re.compile(rf'"kind"\s*:\s*"{KIND}"'.encode()).search,
    read=_read,
    usual_path=re.compile(rf"/{re.escape(FILE_NAME)}\Z"),
)
