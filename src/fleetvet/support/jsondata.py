"""Decoding JSON as Python's own encoder writes it."""

import json
from typing import TypeVar

import msgspec

from fleetvet.support.limits import JSON_DEPTH

Decoded = TypeVar("Decoded")


def decode(data: bytes, decoder: "msgspec.json.Decoder[Decoded]") -> Decoded:
    """Raises ValueError. NaN and Infinity, which a failed benchmark leaves and msgspec refuses, become null."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError:
            return decoder.decode(msgspec.json.encode(json.loads(data)))
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at character {error.pos}: {error.msg.removesuffix(' at')}"
        raise ValueError(cause if data.strip() else "the file is empty") from error
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error
    except RecursionError:
        raise JSON_DEPTH.refusal() from None
