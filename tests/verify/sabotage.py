"""Synthetic faults in a verification's child processes, put there from outside through sitecustomize."""

import json
import os
import textwrap

_TEMPLATE = """
import sys
if "-P" in sys.orig_argv:  # the children only
    import os, signal, time, torch
    real, calls = torch.matmul, 0
    def matmul(a, b):
        global calls
        calls += 1
        result = real(a, b)
{body}
        return result
    torch.matmul = matmul
"""

FLIP = "if result.dtype == torch.float32: result.view(-1).view(torch.int32)[-1] ^= 1"
TINY_SUITE = "cases:\n  - {name: tiny, batch: [2], m: 5, n: 7, k: 9}\n"


def sabotaged(folder, body):
    """An environment in which `body` runs after each torch.matmul, with `a`, `b`, `result` and `calls`."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(_TEMPLATE.format(body=textwrap.indent(body, " " * 8)))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def write_suite(folder, text=TINY_SUITE):
    (folder / "mine.yaml").write_text(text)
    return str(folder / "mine.yaml")


def verdict_in(out):
    (node,) = json.loads((out / "verdicts.json").read_text())["nodes"].values()
    return node["verdict"], [finding for finding in node["findings"] if finding["severity"] != "info"]
