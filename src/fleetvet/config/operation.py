"""The keys about running a fleet."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
)

from fleetvet.config.evidence import SiteTools
from fleetvet.config.types import Location, OneOrMore, Section, from_the_file


def _suite(name: str, info: ValidationInfo) -> str:
    """A shipped suite's name, or a file."""
    return from_the_file(name, info) if "." in name or "/" in name else name


class PinnedBundle(Section):
    path: Location
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")


class Verify(SiteTools):
    devices: OneOrMore[str] = []
    expect_devices: int | None = Field(None, ge=0)
    suites: OneOrMore[Annotated[str, AfterValidator(_suite)]] = ["quick"]
    bundles: list[PinnedBundle] = []
    soak: float = Field(0, ge=0)


class Operation(Section):
    verify: Verify | None = None
