"""Prefect stores a flow's parameters and shows them in its UI, and a URL among them may hold a password."""

from typing import Any

from pydantic import SecretStr

from fleetvet.support.urls import redact

Url = str | SecretStr


def hide(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(hide, value))
    return SecretStr(value) if isinstance(value, str) and redact(value) != value else value


def reveal(url: Url) -> str:
    return url if isinstance(url, str) else url.get_secret_value()
