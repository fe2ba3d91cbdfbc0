"""The grammar of a measurement's key, which is SuperBench's: BENCHMARK[:TAG][/MODEL][/RUN]/METRIC[:RANK].

Every source spells its keys this way, so that the later stages know no tool by name.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from fleetvet.support.limits import KEY, METRICS

RETURN_CODE = "return_code"
CACHE_PROBE = "cpu-cache"  # the benchmark whose times are in nanoseconds
# Readings that are no test's result have these for their benchmark.
MONITOR = "monitor"  # taken beside the tests: temperatures, power, error counts
INVENTORY = "inventory"  # taken once, at rest
SENSORS = (MONITOR, INVENTORY)
# Tools that report a node's state and test nothing. Each is also the name of its reader.
KERNEL_LOG = "kernel-log"
STATES = ("nvidia-smi", "rocm-smi", "amd-smi", "dcgm-exporter", "dcgm-health", "nvlink", KERNEL_LOG, "ibstat", "sysfs")
NCCL_GROUP = "nccl-group"  # runs over several nodes, whose figures belong to none of them
PERFTEST_GROUP = "perftest-group"  # perftest's, where the other end is known
FABRIC = "fabric-test"  # our own test of the network; also the name of its reader
GROUP_FAMILIES = (NCCL_GROUP, PERFTEST_GROUP, FABRIC)
TRACE = "trace"  # of a user's job, which no two nodes share

# What a node is made of. Each has this name whichever tool read it.
GPU_COUNT = "gpu_count"
GPU_MEMORY = "gpu_memory_mib"
ECC_ENABLED = "gpu_ecc_enabled"  # 1 or 0
POWER_LIMIT = "gpu_power_limit"  # W
PCIE_WIDTH = "pcie_width"  # the lanes in use
PCIE_GENERATION = "pcie_generation"  # the highest that the GPU and its slot allow
NVLINKS_ACTIVE = "nvlinks_active"
# These two are regular expressions.
PORT_RATE = r".*_port[0-9]+_rate"  # Gb/s, and 0 where the link is down
BURN_SECONDS = r"burn_\w+_seconds"  # with the precision in the middle

_NAMED_DEVICE = re.compile(r"(?<![a-z0-9])(gpu_?|nvme|ib|mlx5_|nic)([0-9]{1,4})(?![0-9])", re.IGNORECASE)
_KINDS = {"gpu": "gpu", "gpu_": "gpu", "nvme": "disk", "ib": "nic", "mlx5_": "nic", "nic": "nic"}
_RANK = re.compile(r":([0-9]{1,6})\Z")
_RUN = re.compile(r"/([0-9]{1,6})\Z")


class Key(NamedTuple):
    benchmark: str  # with its tag and model: "model-benchmarks:fp16/pytorch-bert"
    metric: str
    device_kind: str | None
    device: int | None
    peer_device: int | None  # the other end of a transfer such as gpu0_to_gpu3
    sample: int


@lru_cache(maxsize=1 << 18)
def parse_key(key: str) -> Key:
    name = without_rank(key)
    benchmark, _, metric = name.rpartition("/")
    sample = 0
    if "/" in benchmark and (run := _RUN.search(benchmark)):
        benchmark, sample = benchmark[: run.start()], int(run[1])
    # A device in the name is the real one: a rank only says which process measured it.
    if found := _NAMED_DEVICE.findall(metric):
        named = [(_KINDS[word.lower()], int(number)) for word, number in found]
        kind, device = named[0]
        peer = next((number for other, number in named[1:] if other == kind), None)
        return Key(benchmark, metric, kind, device, peer, sample)
    if rank := key[len(name) + 1 :]:
        return Key(benchmark, metric, ranked_device_kind(benchmark), int(rank), None, sample)
    return Key(benchmark, metric, None, None, None, sample)


def check_keys(keys: Collection[str]) -> None:
    """Raises ValueError for one node's keys, if the later stages could not hold them."""
    METRICS.check(len(keys))
    KEY.check(max(map(len, keys), default=0))
    check_name("".join(keys))


def check_name(name: str) -> None:
    """No path, command or Parquet file can hold these."""
    if ("\0" in name or not name.isascii()) and (found := re.search("[\0\ud800-\udfff]", name)):
        raise ValueError(f"a name holds {found[0]!a}, which is not text")


def spell_key(benchmark: str, metric: str, rank: int | None = None, sample: int | None = None) -> str:
    run = "" if sample is None else f"/{sample}"
    return f"{benchmark}{run}/{metric}" + ("" if rank is None else f":{rank}")


def without_rank(key: str) -> str:
    rank = _RANK.match(key, key.rfind(":")) if ":" in key else None
    return key[: rank.start()] if rank else key


@lru_cache(maxsize=1 << 14)
def without_devices(metric: str) -> str:
    """The name that a metric has on every device: cpu_to_gpu3_bw becomes cpu_to_gpu#_bw."""
    return _NAMED_DEVICE.sub(r"\1#", metric)


def family_of(key_or_pattern: str) -> str:
    """The benchmark without tag or model, by which a rule selects its keys."""
    return key_or_pattern.partition("/")[0].partition(":")[0]


def ranked_device_kind(benchmark: str) -> str:
    """What the ranks of a benchmark count."""
    if benchmark.startswith(("ib-", "perftest", "ibstat")):
        return "nic"
    return "cpu" if benchmark.startswith("cpu-") else "gpu"
