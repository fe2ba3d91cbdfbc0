"""Synthetic fleets of 4-GPU nodes in which a fault is hard to tell from a healthy GPU."""

from typing import NamedTuple

import numpy as np

GPUS = 4


class Kind(NamedTuple):
    metrics: int  # of each GPU
    lasting: float  # how much GPUs differ for life
    noise: float = 0.003  # from night to night
    slow_tail: bool = False  # the lasting differences are exponential, and all on the slow side
    freedom: float = 1000  # of the noise, which is Student's t


HARD = {
    "a lone metric": Kind(1, 0.01, 0.006),
    "lasting 1.2%": Kind(3, 0.012),
    "lasting 1.2%, a lone metric": Kind(1, 0.012),
    "lasting 1.5%": Kind(3, 0.015),
    "a long slow tail": Kind(3, 0.01, slow_tail=True),
    "heavy tails": Kind(3, 0.005, 0.006, freedom=2),
    "heavy tails, a lone metric": Kind(1, 0.005, 0.006, freedom=2),
}


def speeds(kind, nodes, seed, night):
    """[node, GPU, metric], relative to the usual."""
    machines, tonight = np.random.default_rng(seed), np.random.default_rng([seed, night + 1])
    lasting = -machines.exponential(1, (nodes, GPUS)) if kind.slow_tail else machines.normal(0, 1, (nodes, GPUS))
    noise = tonight.standard_t(kind.freedom, (nodes, GPUS, kind.metrics))
    return np.exp(kind.lasting * lasting[:, :, None] + kind.noise * noise)


def faulty(nodes, seed, share=0.1):
    """By node, its bad GPU."""
    random = np.random.default_rng([seed, 99])
    return {int(node): int(random.integers(GPUS)) for node in random.permutation(nodes)[: max(1, round(share * nodes))]}


def records(figures, bad=None, loss=0.0):
    for node, gpus in enumerate(figures):
        yield {"node": f"n{node}"} | {
            f"gemm/size{metric}_flops:{gpu}": round(1e4 * speed * (1 - loss * ((bad or {}).get(node) == gpu)), 3)
            for (gpu, metric), speed in np.ndenumerate(gpus)
        }
