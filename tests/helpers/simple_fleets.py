"""Synthetic lines of results-summary.jsonl, with normal noise and the losses that a test asks for."""

import numpy as np

GEMM = {f"gemm/{kind}_flops:{gpu}": 100.0 for kind in "abcdef" for gpu in range(4)}


def fleet_of(nodes, figures, noise=0.003, odd=None, seed=0):
    """Lines with `figures` on every node, and node n0's multiplied by `odd`."""
    random = np.random.default_rng(seed)
    lines = [{key: value * random.normal(1, noise) for key, value in figures.items()} for _ in range(nodes)]
    lines[0] |= {key: lines[0][key] * factor for key, factor in (odd or {}).items()}
    return [line | {"node": f"n{node}"} for node, line in enumerate(lines)]


def on_gpu(gpu, factor):
    return {key: factor for key in GEMM if key.endswith(f":{gpu}")}


def scaled(lines, nodes, factor, only="", **attributes):
    """The first `nodes` lines get the `attributes`, and their figures whose key has `only` are multiplied."""
    return [
        {key: value * factor if "/" in key and only in key else value for key, value in line.items()} | attributes
        if node < nodes
        else line
        for node, line in enumerate(lines)
    ]


def first(nodes, verdict):
    return {f"n{node}": verdict for node in range(nodes)}
