"""A reading as it leaves its partition, on its way to be merged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.records import IDENTITIES, Attribute, Evidence, Finding
from fleetvet.support.arrays import Floats


class Entry(NamedTuple):
    evidence: Evidence
    run: str
    digest_level: int
    keys: tuple[str, ...]
    values: Floats
    findings: Sequence[Finding]
    attributes: Sequence[Attribute]
    repeatable: bool = False
    places: npt.NDArray[np.int32] | None = None  # each value's index in `keys`, if a whole partition shares `keys`
    stated_time: float | None = None  # in the file or its name; unlike a modification time, copying keeps it

    @property
    def own_keys(self) -> Sequence[str]:
        """The key of each value."""
        return self.keys if self.places is None else [self.keys[place] for place in self.places.tolist()]


def dated_identities(facts: Sequence[Attribute], seconds: float) -> Sequence[Attribute]:
    return facts and [fact._replace(measured_at=seconds) if fact.name in IDENTITIES else fact for fact in facts]
