"""A synthetic fleet with planted faults: two kinds of 4-GPU node, heavy-tailed noise, spikes and coarse readings."""

import json
from typing import NamedTuple

import numpy as np

GPUS = 4
SKUS = {"4x Big": 1.0, "4x Small": 0.6}


class Metric(NamedTuple):
    key: str
    gpu: int | None
    part: str
    usual: float
    noise: float
    lower_is_better: bool = False
    digits: int = 6


def catalogue():
    metrics = []
    for gpu in range(GPUS):
        far = 0.94 if gpu >= 2 else 1.0
        metrics += [
            Metric(f"dense/{kind}_tflops:{gpu}", gpu, "sm", 300, 0.006) for kind in ("half", "single", "double")
        ]
        metrics += [Metric(f"layers/conv{n}_ms:{gpu}", gpu, "sm", 2 + n, 0.01 + 0.002 * n, True) for n in range(12)]
        metrics += [Metric(f"copy/cpu_to_gpu{gpu}_by_{way}_bw", gpu, "pcie", 25 * far, 0.005) for way in ("sm", "dma")]
        metrics += [Metric(f"hbm/{run}/read_gbps:{gpu}", gpu, "hbm", 1500, 0.008) for run in range(5)]
        metrics += [
            Metric(f"links/gpu{gpu}_to_gpu{other}_bw", gpu, f"link{other}", 240, 0.004)
            for other in range(GPUS)
            if other != gpu
        ]
        metrics.append(Metric(f"launch/empty_time:{gpu}", gpu, "steady", 0.0054, 0.02, True, digits=1))
        metrics.append(Metric(f"serving/request_latency_p99:{gpu}", gpu, "tail", 40, 0.15, True))
        metrics.append(Metric(f"monitor/gpu_temperature:{gpu}", gpu, "steady", 60, 0.06, True, digits=2))
        metrics.append(Metric(f"custom/score:{gpu}", gpu, "steady", 7, 0.01))
    return metrics + [Metric(f"fabric/size{n}_bandwidth", None, "net", 20 + n, 0.012) for n in range(6)]


METRICS = catalogue()
LASTING = {"sm": 0.01, "pcie": 0.003, "hbm": 0.003, "net": 0.004}


def name(node):
    return f"n{node:04d}"


def healthy(nodes, seed, night=0):
    """Speeds [node, metric] relative to the usual."""
    machines, tonight = np.random.default_rng(seed), np.random.default_rng([seed, night + 1])
    lasting = {part: machines.normal(0, sigma, (nodes, GPUS)) for part, sigma in LASTING.items()}
    logs = np.empty((nodes, len(METRICS)))
    for column, metric in enumerate(METRICS):
        noise = -tonight.exponential(1, nodes) if metric.part == "tail" else tonight.standard_t(4, nodes)
        logs[:, column] = metric.noise * noise.clip(-10, 10)
        if metric.part in lasting:
            logs[:, column] += lasting[metric.part][:, metric.gpu or 0]
    can_spike = np.array([metric.key.startswith(("layers", "hbm")) for metric in METRICS])
    spikes = (tonight.random(logs.shape) < 0.005) & can_spike
    return np.exp(logs) * np.where(spikes, tonight.uniform(0.4, 0.9, logs.shape), 1)


def columns_of(part, gpu=None):
    if part == "link":
        return [m.part == f"link{gpu}" or (m.part.startswith("link") and m.gpu == gpu) for m in METRICS]
    return [m.part == part and (gpu is None or m.gpu in (gpu, None)) for m in METRICS]


def plant(speeds, share, seed):
    """Returns {node: {fault, gpu, loss}}."""
    random, labels = np.random.default_rng([seed, 99]), {}
    for count, node in enumerate(random.permutation(len(speeds))[: round(share * len(speeds))]):
        part, gpu = ("sm", "pcie", "hbm", "link", "net", "absent")[count % 6], int(random.integers(GPUS))
        loss = 1.0 if part == "absent" else float(np.exp(random.uniform(np.log(0.06), np.log(0.5))))
        speeds[node, columns_of("sm" if part == "absent" else part, gpu)] *= 1 - loss or np.nan
        labels[name(node)] = {"fault": part, "gpu": None if part == "net" else gpu, "loss": loss}
    return labels


def records(speeds, mixed=False, **attributes):
    """Each of `attributes` is a function of the node's number."""
    for node, row in enumerate(speeds):
        sku, scale = list(SKUS.items())[mixed and node % 3 == 0]
        record = {"node": name(node), "sku": sku} | {key: of(node) for key, of in attributes.items()}
        for metric, speed in zip(METRICS, row * scale, strict=True):
            if speed == speed:
                value = metric.usual / speed if metric.lower_is_better else metric.usual * speed
                record[metric.key] = float(f"{value:.{metric.digits}g}")
        yield record


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
