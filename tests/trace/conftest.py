"""Synthetic traces in the profiler's format."""

import gzip
import json
from types import SimpleNamespace

import pytest


def event(ts, dur, name="gemm", cat="kernel", device=0, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": device, "tid": 7, "ts": ts, "dur": dur} | {
        "args": {"device": device, **args}
    }


def text(events, **metadata):
    return json.dumps({"schemaVersion": 1, **metadata, "traceEvents": events}).encode()


def rank_text(rank, compute_us, world_size=4, start_us=1_700_000_000_000_000, device=0, **metadata):
    """A step of 2 ms: compute, then an all-reduce that ends for all ranks together."""
    events = [
        event(start_us, compute_us, device=device),
        event(start_us + compute_us, 2000 - compute_us, "ncclDevKernel_AllReduce", device=device),
    ]
    return text(events, distributedInfo={"rank": rank, "world_size": world_size}, **metadata)


@pytest.fixture(scope="session")
def synthetic():
    return SimpleNamespace(event=event, text=text, rank_text=rank_text)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return write_file
