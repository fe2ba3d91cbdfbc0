"""What the sections of the configuration are made of."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from fleetvet.support.errors import suggest
from fleetvet.support.nodesets import check_size, expand
from fleetvet.support.patterns import Pattern
from fleetvet.support.urls import absolute


def from_the_file(location: str, info: ValidationInfo) -> str:
    return absolute(location, info.context and info.context.absolute().parent)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _checked_node_set(text: str) -> str:
    expand(text)
    return text


def few_enough(node_sets: Any) -> Any:
    """Before any of them is expanded."""
    if isinstance(node_sets, list | dict):
        check_size(text for text in node_sets if isinstance(text, str))
    return node_sets


def _as_pattern(text: str, info: ValidationInfo) -> Pattern:
    return Pattern(text, f"{info.context or 'the configuration'}: {info.field_name}")


def _as_words(command: Any) -> Any:
    return shlex.split(command.replace("\N{NO-BREAK SPACE}", " ")) if isinstance(command, str) else command


def _from_percent(value: Any) -> Any:
    return float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(as_list)]
Location = Annotated[str, Field(min_length=1), AfterValidator(from_the_file)]
NodeSet = Annotated[str, AfterValidator(_checked_node_set)]
FEW_NODES = BeforeValidator(few_enough)
NodeSets = Annotated[OneOrMore[NodeSet], FEW_NODES]
if TYPE_CHECKING:
    Regex = Pattern
else:
    Regex = Annotated[str, AfterValidator(_as_pattern)]
Words = Annotated[list[str], BeforeValidator(_as_words)]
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
