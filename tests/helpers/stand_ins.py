"""Programs that print a tool's output, to stand in for it on a node without GPUs."""

import shutil

import tool_output

CAT, SLEEP = shutil.which("cat"), shutil.which("sleep")
XID_79 = tool_output.xid(79, "pid=1, name=python, GPU has fallen off the bus.", "2026-01-02T03:04:05,000001+00:00")


def install(folder, name, text, then="exit 0"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.text").write_text(text)
    (folder / name).write_text(f"#!/bin/sh\n{CAT} '{folder / name}.text'\n{then}\n")
    (folder / name).chmod(0o755)
    return folder


def kernel_log(*errors):
    return "2026-01-01T00:00:00,000001+00:00 Linux version 6.1.0\n" + "".join(errors)
