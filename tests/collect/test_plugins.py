"""The example of docs/plugins.md, installed with pip into a folder of its own."""

import os
import re
import subprocess
import sys

from support import ROOT, fleetvet, verdicts_in
from tool_output import write_nodes


def test_the_documented_plugin_installs_and_reads(tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL):
        (package / name).write_text(text)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, package], check=True)
    log = "memcheck 1.0\ngpu 0: 1510.2 GB/s, {} errors\n{}"
    logs = {"good": log.format(0, "done"), "bad": log.format(2, "done"), "cut": log.format(0, "")}
    run = write_nodes(tmp_path / "run", {node: {"log": text} for node, text in logs.items()})

    def check():
        return fleetvet("check", run, "--out", tmp_path / "out", env=os.environ | {"PYTHONPATH": str(site)})

    def verdicts():
        assert check().returncode == 1
        return {node: own["verdict"] for node, own in verdicts_in(tmp_path / "out")["nodes"].items()}

    assert verdicts() == {"good": "pass", "bad": "fail", "cut": "unknown"}
    module = site / "memcheck_reader.py"
    module.write_text(module.read_text().replace("text = file", "text = no_such_name"))
    assert set(verdicts().values()) == {"unknown"}
    module.write_text("import no_such_module")
    assert (done := check()).returncode == 2
    assert "memcheck" in done.stderr
