"""What a node's evidence shows of its hardware, whichever tool read it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import BURN_SECONDS, GPU_COUNT, PORT_RATE
from fleetvet.model.series import Series, series_of
from fleetvet.records import Attribute
from fleetvet.spec.bounds import readings_of
from fleetvet.support.arrays import Floats, Indices


class Facts:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self._rows = fleet, np.arange(len(fleet.nodes))

    def series(self, metric: str) -> list[Series]:
        return series_of(self.fleet, self.fleet.columns_where(metric).tolist())

    def _readings(self, series: Sequence[Series]) -> Floats:
        return readings_of(self.fleet, series, self._rows)

    @cached_property
    def attributes(self) -> dict[str, dict[str, list[Attribute]]]:
        """By name and node, with those of its devices."""
        found: dict[str, dict[str, list[Attribute]]] = defaultdict(lambda: defaultdict(list))
        for item in self.fleet.attributes:
            found[item.name][item.node].append(item)
        return found

    @cached_property
    def gpus_listed(self) -> Floats:
        """Per node, the fewest GPUs that a tool listed; NaN if none did."""
        counts = np.fmin.reduce(self._readings(self.series(GPU_COUNT)), initial=np.nan)
        for item in (item for name in ("sku", "gpus") for own in self.attributes[name].values() for item in own):
            if item.hardware and item.hardware.gpu_count:
                row = self.fleet.row_of[item.node]
                counts[row] = np.fmin(counts[row], item.hardware.gpu_count)
        return np.asarray(counts)

    @cached_property
    def gpus_measured(self) -> Indices:
        """Per node, how many GPUs have any figure."""
        columns = defaultdict(list)
        for column, key in enumerate(self.fleet.parsed):
            if key.device_kind == "gpu":
                columns[key.device].append(column)
        has = [self.fleet.matrix.has_any(own) for own in columns.values()]
        return np.asarray(np.count_nonzero(np.reshape(has, (len(has), len(self._rows))), axis=0))

    def gpu_models(self, node: str) -> list[str]:
        """As tools reported them, or else as the site wrote them."""
        own = [item.value for item in self.attributes["model"].get(node, ()) if item.device_kind == "gpu"]
        for name in ("sku", "gpus", "gpu_model") if not own else ():
            own += [item.hardware.gpu_model for item in self.attributes[name].get(node, ()) if item.hardware]
        stated = (
            item.value for name in ("gpu_model", "gpu_type", "gpu") for item in self.attributes[name].get(node, ())
        )
        return list(dict.fromkeys(filter(None, own or stated)))

    @cached_property
    def port_rates(self) -> tuple[list[Series], Floats]:
        """[port, node]. A port that several tools read counts once."""
        alike = defaultdict[str, list[int]](list)
        for item in self.series(PORT_RATE):
            alike[item.key.metric] += item.columns
        ports = [Series(self.fleet.keys[own[0]], self.fleet.parsed[own[0]], own) for own in alike.values()]
        return ports, self._readings(ports)

    @cached_property
    def burn_seconds(self) -> Floats:
        """Per node, its longest burn. SuperBench reports that as gpu-burn/time."""
        burns = self.series(BURN_SECONDS) + [one for one in self.series("time") if one.key.benchmark == "gpu-burn"]
        return np.asarray(np.fmax.reduce(self._readings(burns), initial=np.nan))
