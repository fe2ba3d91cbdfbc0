"""Which parts of each node were checked, against which references, and when."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Covered, time_at
from fleetvet.model.keys import spell_key
from fleetvet.model.meanings import Meanings
from fleetvet.model.references import Reference
from fleetvet.support.arrays import Flags, Floats, Indices


def _parts_of(fleet: Fleet, meanings: Meanings) -> list[str | None]:
    """Per column. None for what is no speed."""
    known: dict[str, str | None] = {}  # a metric's ranks and repeats share a name
    parts = []
    for key, is_sensor in zip(fleet.parsed, fleet.is_sensor.tolist(), strict=True):
        if (name := spell_key(key.benchmark, key.metric)) not in known:
            meaning = meanings.of(name)
            is_speed = not is_sensor and meaning.better != "ignore"
            known[name] = (meaning.part or key.benchmark.partition("/")[0] or key.metric) if is_speed else None
        parts.append(known[name])
    return parts


class Coverage:
    def __init__(self, fleet: Fleet, meanings: Meanings) -> None:
        self._fleet, self._part_of = fleet, _parts_of(fleet, meanings)
        self._times: dict[str, Floats] = defaultdict(lambda: np.full(len(fleet.nodes), np.nan))  # by part
        self._held: dict[str, dict[Reference, Flags]] = defaultdict(lambda: defaultdict(self._nobody))
        self._evidence_times = np.array([*(item.measured_at for item in fleet.evidence), np.nan])
        self.has_speeds, self.earned = self._nobody(), self._nobody()  # per node; its speeds met a reference
        self._note_speeds()

    def _nobody(self) -> Flags:
        return np.zeros(len(self._fleet.nodes), dtype=bool)

    def _by_part(self, columns: Indices) -> dict[str, Indices]:
        """Their places in `columns`."""
        places = defaultdict(list)
        for place, column in enumerate(columns.tolist()):
            places[self._part_of[column]].append(place)
        return {part: np.array(own) for part, own in places.items() if part}

    def _note_speeds(self) -> None:
        fleet = self._fleet
        for part, columns in self._by_part(np.arange(len(fleet.keys))).items():
            origins = fleet.matrix.last_origins(columns)
            self._times[part] = self._evidence_times[np.where(origins >= 0, fleet.first_evidence + origins, -1)]
            self.has_speeds |= origins >= 0

    def add(self, part: str, reference: Reference, rows: Indices, times: Floats | None = None) -> None:
        """A part that has no speeds needs its `times`."""
        self._held[part][reference][rows] = True
        self.earned[rows] |= reference.earns_pass
        if times is not None:
            np.fmax.at(self._times[part], rows, times)

    def add_columns(self, reference: Reference, columns: Indices, is_held: Flags) -> None:
        """`is_held` is [column, node]."""
        for part, places in self._by_part(columns).items():
            self.add(part, reference, np.flatnonzero(is_held[places].any(axis=0)))

    def add_comparisons(self, comparisons: Sequence[Comparison]) -> None:
        for one in comparisons:
            if part := self._part_of[one.siblings.series[0].columns[0]]:
                for reference, is_held in one.held.items():
                    self.add(part, reference, one.group.rows[is_held])

    def add_evidence(self, part: str, reference: Reference, places: Sequence[int]) -> None:
        """By their places in the fleet's evidence. A run over several nodes covers them all."""
        fleet = self._fleet
        pairs = [
            (fleet.row_of[node], place)
            for place in places
            for node in fleet.members_of(fleet.evidence[place]) or [fleet.evidence[place].node or ""]
            if node in fleet.row_of
        ]
        if pairs:
            rows, own = np.array(pairs).T
            self.add(part, reference, rows, self._evidence_times[own])

    def by_node(self) -> dict[str, list[Covered]]:
        """Nodes that are covered alike share one list."""
        parts = sorted(self._times)
        if not parts:
            return {}
        times = [np.nan_to_num(self._times[part], nan=-1).round() for part in parts]
        facts = [*times, *(is_held for part in parts for is_held in self._held[part].values())]
        _, examples, kinds = np.unique(np.array(facts), axis=1, return_index=True, return_inverse=True)
        covered = [self._of(row, parts) for row in examples.tolist()]
        return {node: covered[kind] for node, kind in zip(self._fleet.nodes, kinds.ravel().tolist(), strict=True)}

    def _of(self, row: int, parts: list[str]) -> list[Covered]:
        alike = defaultdict(list)
        for part in parts:
            if (time := float(self._times[part][row])) == time:
                names = (reference.name for reference, is_held in self._held[part].items() if is_held[row])
                alike[tuple(dict.fromkeys(names)), int(time)].append(part)
        return [Covered(tuple(own), references, time_at(time)) for (references, time), own in alike.items()]
