"""Digests of rounded results, and the vote on them among like devices. Standard library only."""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

from fleetvet.support.typed_json import as_document, builder

Voter = TypeVar("Voter")
Workload = Literal["products", "training"]
Place = tuple[int, str]  # a step, from 1, and the name of a tensor

# A device's digests travel as its attributes. Thousands of numbers that are no speeds do not belong in the matrix.
ATTRIBUTES: dict[Workload, str] = {"products": "digests_of_products", "training": "digests_of_training"}
CHECKS: dict[Workload, str] = {"products": "matmul", "training": "bundle"}
TRAINING = "built-in training"
_DIGITS = 8


class Digests(NamedTuple):
    workload: Workload
    seed: int
    likeness: str  # equal where the device's model, its software and the workload's size all are
    names: tuple[str, ...]  # of the tensors of one step, in the order in which they are computed
    values: str  # `_DIGITS` hexadecimal digits for each name, step after step

    def to_text(self) -> str:
        return json.dumps(as_document(self), separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> "Digests":
        """Raises ValueError."""
        try:
            digests: Digests = builder(Digests)(json.loads(text))
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"damaged digests: {error}") from error
        if not digests.names or len(digests.values) % (_DIGITS * len(digests.names)):
            raise ValueError("damaged digests: their number does not fit their names")
        return digests

    def by_place(self) -> dict[Place, str]:
        count, starts = len(self.names), range(0, len(self.values), _DIGITS)
        return {
            (number // count + 1, self.names[number % count]): self.values[start : start + _DIGITS]
            for number, start in enumerate(starts)
        }


def shortened(digests: Iterable[int]) -> str:
    """The `values` of `Digests`, from 64-bit digests."""
    return "".join(f"{zlib.crc32(digest.to_bytes(8, signed=True)):0{_DIGITS}x}" for digest in digests)


class Dissent(NamedTuple, Generic[Voter]):
    """The first place at which a voter is not in the majority."""

    voter: Voter
    digests: Digests
    place: Place
    majority: int  # how many agree there; 0 if no digest has more than half of the votes
    alike: int  # how many have the voter's digest, with itself

    @property
    def metric(self) -> str:
        return TRAINING if self.digests.workload == "training" else self.place[1].rpartition(" (")[0]

    def describe(self, others: str) -> str:
        step, name = self.place
        is_training = self.digests.workload == "training"
        subject = "its training run" if is_training else f"its dense product in case {self.metric}"
        where = f", first at step {step}, in the tensor '{name}'" if is_training else ""
        if self.majority:
            return f"{subject} differs from the one that {self.majority:,} {others} agree on{where}"
        return f"{subject} differs among the {others}{where}, and none has a majority"


def find_dissent(voters: Mapping[Digests, list[Voter]]) -> Iterator[Dissent[Voter]]:
    """Only devices with the same workload, seed and likeness are compared, and only on the places that they share."""
    groups: dict[tuple[str, int, str], list[Digests]] = defaultdict(list)
    for digests in voters:
        groups[digests.workload, digests.seed, digests.likeness].append(digests)
    for group in (group for group in groups.values() if len(group) > 1):
        places = {digests: digests.by_place() for digests in group}
        votes: dict[Place, Counter[str]] = defaultdict(Counter)
        for digests, own in places.items():
            count = len(voters[digests])
            for place, value in own.items():
                votes[place][value] += count
        leaders = {place: (*counts.most_common(1)[0], counts.total()) for place, counts in votes.items()}
        for digests, own in places.items():
            for place, value in own.items():
                usual, most, total = leaders[place]
                if value != usual or 2 * most <= total:
                    majority, alike = most * (2 * most > total), votes[place][value]
                    yield from (Dissent(voter, digests, place, majority, alike) for voter in voters[digests])
                    break
