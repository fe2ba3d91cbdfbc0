"""Commands in advice. They stand in backticks, and can be pasted."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from fleetvet.support.urls import redact

_ON_A_STORE = re.compile(
    r"`fleetvet (?:after-change|apply|baseline [a-z]+|clear|fabric|history|incidents|release|retire|status)\b"
)


def command(*words: str) -> str:
    return f"`{shlex.join(['fleetvet', *words])}`"


def located(text: str, options: Sequence[str]) -> str:
    """Adds the `options` that name the fleet's configuration and store to each command that needs them."""
    return _ON_A_STORE.sub(lambda found: f"{found[0]} {shlex.join(options)}", text) if options else text


def options_for(config: Path | None, store: str) -> list[str]:
    return [*(["--config", str(config.absolute())] if config else []), *(["--store", redact(store)] if store else [])]
