"""fabric-result.json. Its findings are taken as they stand: a later run may hold only some of its nodes' results."""

import re
from collections import defaultdict

import msgspec

from fleetvet.collect.files import File
from fleetvet.collect.reading import Reader, Reading
from fleetvet.fabric.topology import AS_TESTED
from fleetvet.model.fabric_result import FILE_NAME, KIND, FabricResult
from fleetvet.model.keys import FABRIC
from fleetvet.records import Attribute, Finding


def _read(file: File) -> list[Reading]:
    try:
        result = msgspec.json.decode(file.read(), type=FabricResult)
    except msgspec.DecodeError as error:
        raise ValueError(f"a damaged fabric result: {error}") from error
    findings = defaultdict[str | None, list[Finding]](list)
    for finding in result.findings:
        findings[finding.node].append(finding)
    leaves, blank = dict(result.leaves), Reading(file, None, measured_at=result.measured_at, tool=FABRIC)
    readings = [
        blank._replace(
            node=node,
            keys=tuple(figures),
            values=list(figures.values()),
            findings=findings.pop(node, []),
            attributes=[Attribute(node, AS_TESTED, leaves.pop(node))] if node in leaves else [],
            proves_correct=pair.is_checked,
            group=pair.members,
        )
        for pair in result.pairs
        for node, figures in zip(pair.members, pair.figures, strict=True)
    ]
    return readings + [blank._replace(node=node, findings=own) for node, own in findings.items()]


READER = Reader(
    name=FABRIC,
    recognises=re.compile(rf'"kind"\s*:\s*"{KIND}"'.encode()).search,
    read=_read,
    usual_path=re.compile(rf"/{re.escape(FILE_NAME)}\Z"),
)
