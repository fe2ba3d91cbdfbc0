"""The keys of the network's test. docs/fabric.md explains each."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fleetvet.model.config.types import OneOrMore, Section, Words

MOST_RAILS = 64


class Fabric(Section):
    rails: OneOrMore[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")]] = Field(
        default=[], max_length=MOST_RAILS
    )
    nightly: bool = True
    seconds: float = Field(default=2, gt=0, le=600)
    patience: float = Field(default=120, gt=0, le=3600)
    deadline: float = Field(default=1800, gt=0, le=86400)
    port: int = Field(default=29600, ge=1024, le=65535 - MOST_RAILS)
    address: str = Field(default="{node}", pattern=r"^[\w.-]*\{node\}[\w.-]*$")
    oversubscription: float | None = Field(default=None, ge=1, allow_inf_nan=False)
    command: Words = []
    server: Words = []

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.server and not self.command:
            raise ValueError("a server needs the command that is its client")
        if len(set(self.rails)) < len(self.rails):
            raise ValueError("a rail is listed twice")
        return self
