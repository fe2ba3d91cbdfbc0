"""fabric-result.json: every run of one test of the network, and what was found."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fleetvet.records import Finding

FILE_NAME = "fabric-result.json"
KIND = "fleetvet-fabric-result"


class PairResult(Struct, frozen=True):
    round: int
    members: tuple[str, str]
    figures: tuple[dict[str, float], dict[str, float]]  # by key, for each member
    is_checked: bool = False  # all data was compared, and was right


class FabricResult(Struct, frozen=True, kw_only=True):
    kind: str = KIND
    format: Literal[1] = 1
    measured_at: Annotated[float, Meta(ge=0)]
    leaves: dict[str, str]  # by node
    pairs: list[PairResult]
    findings: list[Finding]
