"""A model of caches and the TLB that counts as Jittor's cache checker does, and a probe of this host.

Needs only numpy and PyYAML to import; numba is imported by what simulates or measures.
"""

from fleetvet.cache.geometry import Geometry, Level, Tlb, host_geometry, read_geometry
from fleetvet.cache.model import Counters, Simulator, simulate
from fleetvet.cache.nests import Access, Loop, matmul, reduction, transposition

__all__ = [
    "Access",
    "Counters",
    "Geometry",
    "Level",
    "Loop",
    "Simulator",
    "Tlb",
    "host_geometry",
    "matmul",
    "read_geometry",
    "reduction",
    "simulate",
    "transposition",
]
