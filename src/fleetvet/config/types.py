"""What the sections of the configuration are made of."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from fleetvet.errors import suggest
from fleetvet.nodesets import expand
from fleetvet.urls import absolute


def from_the_file(location: str, info: ValidationInfo) -> str:
    return absolute(location, info.context)


def _checked_node_set(text: str) -> str:
    expand(text)
    return text


def _checked_regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text} is not a regular expression: {error}") from error
    return text


def _from_percent(value: Any) -> Any:
    return float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Location = Annotated[str, Field(min_length=1), AfterValidator(from_the_file)]
NodeSet = Annotated[str, AfterValidator(_checked_node_set)]
NodeSets = OneOrMore[NodeSet]
Regex = Annotated[str, AfterValidator(_checked_regex)]
Share = Annotated[float, BeforeValidator(_from_percent), Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                hint = suggest(str(key).lower(), cls.model_fields) or f"; the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key}{hint}")
        return {key: value for key, value in given.items() if value is not None}
