"""Which nodes of a GPU cluster to trust, which to drain, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fleetvet.support.errors import InputError
from fleetvet.support.version import __version__

if TYPE_CHECKING:
    from fleetvet.api import check, open_store

__all__ = ["InputError", "__version__", "check", "open_store"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since the bare verifier has no pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("fleetvet.api"), name)
