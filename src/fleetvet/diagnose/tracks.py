"""Numbers that identify one figure of one piece of hardware across runs. Stored runs hold them."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import numpy.typing as npt

from fleetvet.model.fleet import Fleet

Tracks = npt.NDArray[np.int64]
Place = tuple[str | None, int | None]  # a device's kind and number


def hardware_tracks(fleet: Fleet, places: Iterable[Place]) -> dict[Place, Tracks]:
    """Per node, the device in each place: by its UUID where that is known. A track is this XOR the figure's digest."""
    of_node = np.array([digest(node) for node in fleet.nodes], dtype=np.int64)
    hardware = {place: of_node ^ digest(place) for place in places}
    for item in fleet.attributes if hardware else ():
        if item.name == "uuid" and (tracks := hardware.get((item.device_kind, item.device))) is not None:
            tracks[fleet.row_of[item.node]] = digest(item.value.lower().removeprefix("gpu-"))
    return hardware


def digest(thing: object) -> int:
    return int.from_bytes(blake2b(str(thing).encode(), digest_size=8).digest(), signed=True)
