import shutil
import subprocess
import sys
import zipfile

from support import ROOT


def test_the_wheel_holds_the_linked_folders_and_nothing_but_fleetvet(tmp_path):
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "fleetvet-*")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignore)
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"fleetvet"}
    shipped = {
        f"fleetvet/{path.relative_to(source / 'src' / 'fleetvet')}" for path in source.glob("src/fleetvet/*/**/*.*")
    }
    assert {
        "fleetvet/flows/nightly.py",
        "fleetvet/tasks/collect.py",
        "fleetvet/configs/metrics.yaml",
    } | shipped <= names
