"""What a reader is given, and what it gives back."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.collect.files import File
from fleetvet.records import Attribute, Finding, Status

# Fields that are facts about a node even where they look like numbers: rack 12, driver 535.104.
ATTRIBUTE_NAME = re.compile(
    r"(?!.*(per_|time|bw|bandwidth|flops|latency))"
    r"(.*_)?(sku|rack|row|slot|pod|zone|room|cabinet|chassis|position|switch|leaf|partition|cluster|site|group|model"
    r"|type|vendor|generation|batch|year|driver|firmware|bios|vbios|bmc|cuda|rocm|torch|ofed|os|version|serial|uuid"
    r"|id|ip|tag|number)|kernel|unit_u|u"
)


class Reading(NamedTuple):
    """What one file says about one node."""

    file: File
    node: str | None  # None when the file is too damaged to tell
    keys: tuple[str, ...] = ()  # in the grammar of `fleetvet.model.keys`
    values: Sequence[float] | npt.NDArray[np.float64] = ()  # NaN: not measured
    findings: Sequence[Finding] = ()
    attributes: Sequence[Attribute] = ()
    status: Status = "complete"
    measured_at: float | None = None  # seconds since the epoch, where the file records it
    proves_correct: bool = False
    group: tuple[str, ...] = ()  # the hosts of a run over several nodes
    tool: str = ""  # names the evidence, where one reader knows several tools
    passive: bool = False  # these two are as in `Evidence`
    command: str = ""
    # Each value's index in `keys`, where many readings share those. The reader has then checked the keys.
    places: npt.NDArray[np.int32] | None = None


@dataclass(frozen=True)
class Reader:
    name: str
    # Called with the first HEAD_BYTES of a file.
    recognises: Callable[[bytes], object]
    # Returns readings, or whatever `combine` takes. A ValueError or OSError makes the file unreadable evidence.
    read: Callable[[File], Any]
    # Called with what `read` returned for each of one node's files, or None for an unreadable one.
    combine: Callable[[list[tuple[File, Any]]], Iterable[Reading]] | None = None
    # Where the tool puts these files. An unrecognised file there is still read, since it must be a damaged one.
    usual_path: re.Pattern[str] | None = None
    # The folders that must hold such a file, and its name.
    required_in: tuple[re.Pattern[str], str] | None = None
    # 1 or more for a digest of other files. If one run left both, the lower level is used.
    digest_level: int = 0
    # Has a record per line, so that a large file can be read in pieces.
    splittable: bool = False
    # A key that comes twice for one node in one run is two samples, and not two results that contradict each other.
    repeatable: bool = False


def unreadable(file: File, node: str | None, cause: str, status: Status = "unreadable") -> Reading:
    message, action = f"{file.url} cannot be read: {cause}", "Copy the file again, or repeat the run that writes it."
    return Reading(file, node, findings=[bad_evidence(node, message, action)], status=status)


def bad_evidence(node: str | None, message: str, action: str, **more: Any) -> Finding:
    return Finding(node=node, check="evidence", severity="unknown", message=message, action=action, **more)
