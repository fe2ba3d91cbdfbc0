"""Bundles: a model, with inputs and the outputs that a sound device gives for them.

bundle = make_bundle(model, {"forward": [Case((x,)), Case((y,), expected=z)]})
save_bundle(bundle, "model.fvb")
results = run_bundle(load_bundle("model.fvb"), "cuda:0")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fleetvet.bundle.archive import Tolerance
    from fleetvet.bundle.compare import CaseResult, Mismatch
    from fleetvet.bundle.make import RECORD, Case, make_bundle
    from fleetvet.bundle.native import Bundle, load_bundle, run_bundle, save_bundle

__all__ = [
    "RECORD",
    "Bundle",
    "Case",
    "CaseResult",
    "Mismatch",
    "Tolerance",
    "load_bundle",
    "make_bundle",
    "run_bundle",
    "save_bundle",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fleetvet.bundle.archive` can be imported without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in ("compare", "native", "make"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
