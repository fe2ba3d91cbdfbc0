"""What `fleetvet bundle make` is given: a built-in model's name, or FILE.py:FUNCTION."""

import runpy
import sys
from pathlib import Path

import torch

from fleetvet.bundle.builtin import MODELS, builtin_bundle
from fleetvet.bundle.native import Bundle
from fleetvet.support.errors import InputError


def bundle_from(source: str, seed: int) -> Bundle:
    if source in MODELS:
        return builtin_bundle(source, seed)
    file, _, function = source.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"{source}: give a built-in model ({', '.join(MODELS)}) or FILE.py:FUNCTION")
    if not Path(file).is_file():
        raise InputError(f"{file}: no such file")
    sys.path.insert(0, str(Path(file).absolute().parent))  # so that it can import the modules beside it, as scripts do
    torch.manual_seed(seed)
    try:
        names = runpy.run_path(file)
        if function not in names:
            raise InputError(f"it defines no {function}")
        bundle = names[function]()
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{file}: {type(error).__name__}: {error}") from error
    if not isinstance(bundle, Bundle):
        raise InputError(f"{source}: it must return what make_bundle gives, not a {type(bundle).__name__}")
    return bundle
