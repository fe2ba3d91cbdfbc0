"""The wheel, and what it does outside the checkout."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

from engine import configure
from services import prefect_api
from support import ROOT, verdicts_in

from fleetvet import __version__

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LINKED = ("configs", "deployments", "flows", "tasks")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_it_holds_every_file_of_fleetvet_and_nothing_else(source, wheel):
    package = source / "src" / "fleetvet"
    files = {path for folder in ("", *LINKED) for path in (package / folder).rglob("*") if path.is_file()}
    names = zipfile.ZipFile(wheel).namelist()
    held = {name for name in names if not name.startswith(f"fleetvet-{__version__}.dist-info/")}
    assert held == {str(path.relative_to(package.parent)) for path in files}
    assert "fleetvet/flows/deployed.py" in held


def test_every_library_that_it_imports_is_required(wheel):
    archive, imported = zipfile.ZipFile(wheel), set()
    for name in (name for name in archive.namelist() if name.endswith(".py")):
        for node in ast.walk(ast.parse(archive.read(name))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    extras = [it for extra, own in PROJECT["optional-dependencies"].items() if extra != "dev" for it in own]
    required = {*map(name_of, PROJECT["dependencies"] + extras), "llvmlite"}  # numba chooses its version
    providers = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"fleetvet"}
    assert [it for it in foreign if required.isdisjoint(map(name_of, providers.get(it, [it])))] == []


def test_it_is_the_wheel_that_runs(installed, tmp_path):
    where = run(installed / "python", "-c", "import fleetvet; print(fleetvet.__file__)", cwd=tmp_path).stdout
    assert where.startswith(str(installed.parent))
    assert run(installed / "fleetvet", "--version").stdout == f"fleetvet {__version__}\n"


def test_demo_and_run(installed, tmp_path, prefect_env):
    options = {"cwd": tmp_path, "env": prefect_env | {"OMP_NUM_THREADS": "1"}}
    done = run(installed / "fleetvet", "demo", **options)
    assert (done.returncode, "The demo worked" in done.stdout) == (1, True)
    assert "Starting Prefect" in done.stderr.splitlines()  # a log has no progress bar
    suggested = done.stdout.rpartition("fleetvet ")[2].split()
    assert "22% slow" in run(installed / "fleetvet", *suggested, **options).stdout
    document = verdicts_in(tmp_path / "fleetvet-demo")
    [own] = [it for node, it in document["nodes"].items() if not node.startswith("synthetic")]
    assert [it["check"] for it in own["findings"] if it["severity"] != "info"] == ["reference"]  # it has no peer
    assert run(installed / "fleetvet", "run", "fleetvet-demo/synthetic-results", **options).returncode == 1
    for out, nodes in (("fleetvet-demo", 65), ("fleetvet-out", 63)):
        verdicts = [node["verdict"] for node in verdicts_in(tmp_path / out)["nodes"].values()]
        assert (len(verdicts), verdicts.count("fail")) == (nodes, 8)
        assert "synthetic-07" in (tmp_path / out / "report.html").read_text()


def test_deploy(installed, tmp_path, prefect_env):
    configure(tmp_path, [], schedule={"cron": "0 4 29 2 *"})
    done = run(installed / "fleetvet", "deploy", "--config=fleet.yaml", cwd=tmp_path, env=prefect_env)
    assert done.returncode == 0, done.stderr
    with prefect_api(prefect_env["PREFECT_API_URL"]) as api:
        deployments = {it["name"]: it for it in api.post("/deployments/filter").json()}
        for deployment in deployments.values():  # other tests share the server
            api.delete(f"/deployments/{deployment['id']}").raise_for_status()
    assert set(deployments) == {"nightly", "after-change", "fabric", "verify-node"}
    assert [it["schedule"]["cron"] for it in deployments["nightly"]["schedules"]] == ["0 4 29 2 *"]
