"""The keys about which evidence is gathered and required."""

from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, Field

from fleetvet.model.config.types import OneOrMore, Section, Words
from fleetvet.model.parts import Part
from fleetvet.support.limits import DEFAULT_TOOL_DEADLINE


class SiteTool(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    command: Words = Field(min_length=1)
    deadline: float = Field(DEFAULT_TOOL_DEADLINE, gt=0, allow_inf_nan=False)
    parts: OneOrMore[Part] | None = None  # None: after any change
    nightly: bool = True


def _named_once(tools: list[SiteTool]) -> list[SiteTool]:
    if twice := [name for name, times in Counter(tool.name for tool in tools).items() if times > 1]:
        raise ValueError(f"two tools are named {twice[0]}")
    return tools


class SiteTools(Section):
    """Part of the `verify` section."""

    tools: Annotated[list[SiteTool], AfterValidator(_named_once)] = []
    passive: bool = True

    def tools_for(self, part: Part | None) -> list[SiteTool]:
        """The nightly tools for None, else those that test a changed part. Nothing is ruled out by "other"."""
        if part is None:
            return [tool for tool in self.tools if tool.nightly]
        return [tool for tool in self.tools if tool.parts is None or part in (*tool.parts, "other")]


class EvidenceRules(Section):
    """Top-level keys."""

    require: OneOrMore[str] = []  # readers or benchmarks
