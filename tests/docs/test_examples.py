"""Every block of code on every page is run or, where it cannot be here, held against the product."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import duckdb
import httpx
import pytest
import yaml
from command_line import parse
from doc_blocks import PAGES, Block, blocks_of, commands_in
from services import need, wait_for
from support import ROOT, SHARED, needs_shared

from fleetvet.cache import read_geometry
from fleetvet.model.config import load_config
from fleetvet.spec.spec_file import read_spec
from fleetvet.verify.matmul.suites import load_suite

# Blocks that are no code, by how they begin.
PICTURES = ("verify (on the nodes) ", "fleetvet-store.json ", "FAIL matmul: ", "A fault of the hardware: ")
DEMO_OUTPUT = ("Node          Verdict", "synthetic-[", "scontrol update ")
# Commands that are parsed and not run, and why.
NOT_RUN = {
    r"fleetvet (serve|worker)\b": "it runs until it is stopped; tests/operation starts it",
    r"fleetvet (deploy|--install-completion)\b": "it changes the server or the shell; tests/install runs it",
    r"fleetvet verify .*--soak": "it takes minutes",
    r"fleetvet .*://": "it names a server",
    r"fleetvet triage [0-9]+\b": "it asks Slurm; tests/triage runs it",
    r"fleetvet verify --spec": "it takes long; tests/verify runs it",
}
# The demo has planted faults, and the site has no GPU whose speed could clear a changed one.
EXITS_WITH_1 = ("fleetvet demo", "fleetvet after-change ", "fleetvet triage ")
VIRTUAL_ENVIRONMENT = ("python3 -m venv .venv", "source .venv/bin/activate")
ALREADY_RUN = set()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


class Reader:
    """Follows one page in a copy of the site."""

    def __init__(self, folder, env, demo):
        self.folder, self.env, self.demo = folder, env, demo

    def follow(self, block):
        if block.file_name and not (self.folder / block.file_name).exists():
            (self.folder / block.file_name).write_text(block.text)
        if block.text.startswith(DEMO_OUTPUT):
            self.demo_output(block.text)
        elif block.text.startswith("fleetvet_"):
            self.promql(block.text)
        elif block.text.startswith("node,"):
            self.tables(block.text)
        elif not block.text.startswith(PICTURES):
            getattr(self, block.language or "sh")(block.text)

    def sh(self, text):
        for command in commands_in(text):
            match shlex.split(command, comments=True):
                case ["fleetvet", "demo"]:
                    shutil.copytree(self.demo.folder, self.folder, dirs_exist_ok=True)
                case ["fleetvet", "verify"]:
                    self.once("fleetvet verify")
                case ["fleetvet", *words]:
                    parse(words)
                    if not any(re.match(pattern, command) for pattern in NOT_RUN):
                        self.run(command)
                case ["python", "-m", "fleetvet.verify", *_]:
                    self.run(command)
                case ["python", script, *_] if script.startswith("benchmarks/"):
                    assert (ROOT / script).is_file(), script
                case ["make", target]:
                    subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)
                case ["pip", "install", "torch", *others] if others and not others[0].startswith("-"):
                    required = " ".join([*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dev"]])
                    assert {name.lower() for name in others} <= set(re.findall(r"[a-z][\w-]+", required.lower()))
                case ["pip", "install", *_, source] | ["pip", "wheel", *_, source]:
                    self.requirement(source)
                case ["export", *assignments]:
                    self.settings(assignments)
                case ["curl", *_]:
                    self.event(command)
                case _:
                    assert command.startswith(VIRTUAL_ENVIRONMENT), "this is neither run nor accounted for"

    def run(self, command):
        done = subprocess.run(["bash", "-c", command], cwd=self.folder, env=self.env, capture_output=True, text=True)
        has_expired = command.startswith("fleetvet status") and "overdue" in done.stdout  # the site's nights are old
        status = command.startswith(EXITS_WITH_1) or has_expired
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr
        return done.stdout

    def once(self, command):
        """For a slow command that is on several pages, and whose files none of them reads."""
        if command not in ALREADY_RUN:
            self.run(command)
            ALREADY_RUN.add(command)

    def console(self, text):
        command, _, shown = text.removeprefix("$ ").partition("\n")
        parse(shlex.split(command)[1:])
        if all((self.folder / name).exists() for name in re.findall(r"\S+\.json\.gz", command)):  # else see below
            assert self.run(command).split() == shown.split()

    def python(self, text):
        subprocess.run([sys.executable, "-c", text], cwd=self.folder, env=self.env, check=True)

    def yaml(self, text):
        (path := self.folder / "example.yaml").write_text(text)
        keys = yaml.safe_load(text)
        if "cases" in keys:
            assert load_suite(str(path))
        elif "levels" in keys:
            assert len(read_geometry(path).levels) == len(keys["levels"])
        elif "gpus" in keys:
            assert read_spec(path).model_fields_set == set(keys)
        else:
            assert load_config(path).model_fields_set >= set(keys)

    def toml(self, text):
        """tests/collect/test_plugins.py installs it."""
        assert tomllib.loads(text)["project"]["entry-points"]

    def sql(self, text):
        with chdir(self.folder), duckdb.connect() as database:
            assert database.sql(text).fetchall()

    def tables(self, text):
        """They stand side by side."""
        for lines in zip(*map(str.split, text.splitlines()), strict=True):
            (self.folder / "table.csv").write_text("\n".join(lines) + "\n")
            self.run("fleetvet check table.csv")

    def demo_output(self, text):
        files = [self.demo.folder / "fleetvet-demo" / name for name in ("drain.txt", "drain-commands.txt")]
        real = [*self.demo.stdout.splitlines(), *(line for file in files for line in file.read_text().splitlines())]
        for line in text.splitlines():
            assert any(it.startswith(line.removesuffix("...").rstrip()) for it in real), (
                f"the demo does not write {line}"
            )

    def promql(self, text):
        exported = (self.demo.folder / "fleetvet-demo" / "fleetvet.prom").read_text()
        for series, label in re.findall(r"(fleetvet_\w+)(?:\{(\w+))?", text):
            assert re.search(rf"(?m)^{series}\b.*{label}", exported), series

    def requirement(self, source):
        """tests/install installs from a folder and from git. The project is on no registry, so its name finds none."""
        found = re.fullmatch(r"torch\S*|(?:\.|dist/fleetvet-\S+\.whl|git\+\S+)(?:\[([\w,]+)\])?", source)
        assert found, f"{source} cannot be installed"
        assert set(found[1].split(",") if found[1] else ()) <= set(PROJECT["optional-dependencies"])

    def settings(self, assignments):
        names = ", ".join(assignment.partition("=")[0] for assignment in assignments)
        self.python(f"from prefect.settings import {names}")

    def event(self, command):
        """It goes to the tests' server, under a name that starts no run there."""
        deployments = yaml.safe_load((ROOT / "deployments" / "prefect.yaml").read_text())["deployments"]
        (trigger,) = (trigger for it in deployments for trigger in it.get("triggers", ()))
        (name,), url = trigger["expect"], self.env["PREFECT_API_URL"]
        command, replaced = re.subn(r"http://\S+/api", url, command.replace(f'"{name}"', '"docs.example"'))
        assert replaced == 1
        need("curl")
        self.run(f"{command} --fail --noproxy '*'")
        wanted = {"filter": {"event": {"name": ["docs.example"]}}}
        (event,) = wait_for(lambda: httpx.post(f"{url}/events/filter", json=wanted, timeout=120).json()["events"])
        assert {"nodes"} <= set(event["payload"]) <= set(trigger["parameters"])


@pytest.fixture(scope="module")
def env(prefect_env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return prefect_env | {"PATH": path, "OMP_NUM_THREADS": "1"}  # torch's threads spin on a busy machine


@pytest.fixture(scope="module")
def demo(tmp_path_factory, env):
    folder = tmp_path_factory.mktemp("demo")
    return SimpleNamespace(folder=folder, stdout=Reader(folder, env, None).run("fleetvet demo"))


@pytest.fixture
def reader(tmp_path, site, env, demo):
    return Reader(shutil.copytree(site, tmp_path / "site"), env, demo)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_can_be_followed(page, reader):
    # An example that is a file may stand below the command that reads it.
    for block in sorted(blocks_of(page), key=lambda block: not block.file_name):
        reader.follow(block)


@needs_shared
def test_the_output_of_trace_on_its_real_traces(reader):
    for trace in (SHARED / "data" / "traces" / "two_of_128_ranks").iterdir():
        (reader.folder / trace.name.removeprefix("sampled_")).symlink_to(trace)
    (block,) = (block for block in blocks_of("traces.md") if block.language == "console")
    command, _, shown = block.text.removeprefix("$ ").partition("\n")
    assert reader.run(command).split() == shown.split()


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("", "fleetvet serve --config fleet.yaml --listen 80", "no such option"),
        ("", "fleetvet serve", "config"),
        ("", "fleetvet check absent/", "no such file"),
        ("", "systemctl restart fleetvet", "neither run nor accounted for"),
        ("", "pip install 'fleetvet[s3]'", "cannot be installed"),
        ("", "synthetic-[01-03]", "the demo does not write"),
        ("yaml", "soruces: data", "unknown key"),
        ("sql", "select speed from 'fleetvet-store/runs/*/verdicts.parquet'", "speed"),
    ],
)
def test_a_stale_block_is_noticed(site, env, demo, tmp_path, language, text, complaint):
    (tmp_path / "fleetvet-store").symlink_to(site / "fleetvet-store")
    with pytest.raises(Exception, match=complaint):
        Reader(tmp_path, env, demo).follow(Block(language, text))
