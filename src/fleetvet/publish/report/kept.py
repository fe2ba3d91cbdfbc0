"""The folder in which each stored run keeps its report, beside a page with the fleet's present state."""

import re
from pathlib import Path

from fleetvet.model.config import Config

INDEX = "index.html"
_REPORT = re.compile(r"[0-9]{8}T[0-9]{12}Z-[0-9a-f]{6}\.html")


def folder_of(config: Config) -> Path:
    return Path(config.out, "reports")


def name_of(run: str) -> str:
    return f"{run}.html"


def is_report(name: str) -> bool:
    return bool(_REPORT.fullmatch(name))
