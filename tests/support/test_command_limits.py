"""What a user names or writes stops the command, with status 2 and the file's name, when it is past a limit."""

import gzip
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from fleetvet.support import limits
from fleetvet.support.limits import GIB, MIB

SLOW, KEY = "(a|aa)+$", "b/" + "a" * 80 + "_bw"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))
CHECK = ("check", "data.jsonl", "--out", "out")
CONFIG, RULES, BASELINE = ((*CHECK, option) for option in ("--config", "--rules", "--baseline"))
SUMMARY = ("result", "summary", "--data-file", "data.jsonl", "--output-dir", "out", "--rule-file")
WAIVER = {"nodes": "n0", "check": "peers", "reason": "known", "expires": "2999-01-01"}


def rules(**fields):
    stored = {"categories": "c", "store": True, "metrics": "wide/"}
    rule = {"categories": "c", "function": "value", "criteria": "lambda x: x < 0", "metrics": "b/"} | fields
    return yaml.safe_dump({"superbench": {"rules": {"all": stored, "mine": rule}}})


def criteria(body):
    return rules(function="multi_rules", criteria=f"lambda x: {body}".replace("ALL", "x['all'].values()"))


CASES = {
    "laughs": (CONFIG, LAUGHS, limits.YAML_VALUES),
    "merge-keys": (RULES, MERGES, limits.YAML_VALUES),
    "suite": (("verify", "--suite"), LAUGHS, limits.YAML_VALUES),
    "geometry": (("cache", "reduce", "2", "2", "--dim", "0", "--geometry"), MERGES, limits.YAML_VALUES),
    "aliased-text": (CONFIG, f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", limits.YAML_FILE),
    "alias-of-itself": (CONFIG, "a: &a [*a]", "no alias of an earlier value"),
    "deep-yaml": (CONFIG, "- " * 1_000_000, limits.YAML_DEPTH),
    "endless-yaml": (CONFIG, None, limits.YAML_FILE),
    "nul": (CONFIG, 'store: "a\\0"', "NUL"),
    "endless-baseline": (BASELINE, None, limits.JSON_FILE),
    "deep-baseline": (BASELINE, "[" * 100_000, limits.JSON_DEPTH),
    "surrogate": (BASELINE, '{"\\ud800": 1}', "is not text"),
    "node-set": (CONFIG, "nodes: r[1-99999]n[1-99999]", limits.NODES),
    "negative-range": (CONFIG, "nodes: n[1-0-99999999999]", limits.NODES),
    "node-sets": (CONFIG, json.dumps({"nodes": ["n[1-900000]"] * 999}), limits.NODES),
    "waived-nodes": (CONFIG, json.dumps({"waivers": [WAIVER | {"nodes": "n[1-900000]"}] * 999}), limits.NODES),
    "long-names": (CONFIG, f"nodes: {'n' * 100_000}[1-900000]", limits.NODE_NAME),
    "long-criteria": (RULES, criteria("1 < " + "1" * 2000), limits.CRITERIA),
    "deep-criteria": (RULES, criteria("not " * 400 + "1"), limits.CRITERIA_DEPTH),
    "three-loops": (RULES, criteria("any(any(any(a for a in ALL) for b in ALL) for c in ALL)"), limits.COMPREHENSIONS),
    "all-pairs": (RULES, criteria("any(any(a - b > 1 for a in ALL) for b in ALL)"), limits.CRITERIA_VALUES),
    "long-pattern": (RULES, rules(metrics="b/" * 6000), limits.PATTERN),
    "counted-pattern": (RULES, rules(metrics="b/((a{999}){999}){999}"), limits.PATTERN_REPEATS),
    "slow-rule": (RULES, rules(metrics=f"b/{SLOW}"), f"rule mine: the regular expression b/{SLOW} is too slow"),
    "slow-aggregate": (SUMMARY, rules(statistics="mean", aggregate=SLOW), limits.PATTERN_TIME),
    "slow-waiver": (CONFIG, json.dumps({"waivers": [WAIVER | {"metric": SLOW}]}), limits.PATTERN_TIME),
    "slow-meaning": (CONFIG, json.dumps({"metrics": [{"pattern": SLOW, "better": "lower"}]}), limits.PATTERN_TIME),
}


def assert_refused(done, file, cause):
    assert done.returncode == 2
    assert file in done.stderr
    assert (cause if isinstance(cause, str) else str(cause.refusal())) in done.stderr
    assert len(done.stderr) < 1000


@pytest.mark.parametrize("case", CASES)
def test_a_file_that_a_user_wrote(tmp_path, capped, case):
    command, text, cause = CASES[case]
    wide = {f"wide/m{number}": 1 for number in range(5000 if case == "all-pairs" else 1)}
    lines = [{"node": f"n{number}", KEY: 100 if number else 50} | wide for number in range(10)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "given.yaml").write_text(text) if text else (tmp_path / "given.yaml").symlink_to("/dev/zero")
    assert_refused(capped(*command, "given.yaml", cwd=tmp_path), "given.yaml", cause)


def header(name, size=0):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf()


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (header("a", 51 * GIB), limits.UNPACKED),
        (header("a"), limits.COMPRESSION),
        (header("d/" * 1500 + "a"), limits.FOLDER_DEPTH),
    ],
    ids=["size", "ratio", "depth"],
)
def test_an_archive(tmp_path, capped, start, cause):
    (tmp_path / "run.tgz").write_bytes(gzip.compress(start) + gzip.compress(bytes(4 * MIB)) * 2048)
    assert_refused(capped("check", "run.tgz", "--out", "out", cwd=tmp_path), "run.tgz", cause)


def test_an_archive_of_too_many_members(tmp_path):
    """With the limit lowered, since so many files take minutes to unpack."""
    (tmp_path / "run.tar").write_bytes(b"".join(header(str(number)) for number in range(4)) + bytes(1024))
    lowered = "from fleetvet.support import limits as it; it.ARCHIVE_MEMBERS = it.ARCHIVE_MEMBERS._replace(number=3)"
    command = [sys.executable, "-c", f"{lowered}; from fleetvet.cli import main; main()", "check", "run.tar"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert_refused(done, "run.tar", limits.ARCHIVE_MEMBERS._replace(number=3))


@pytest.mark.parametrize(
    "cause", [limits.BUNDLE_FILE, limits.BUNDLE_MEMBERS, limits.COMPRESSION], ids=lambda it: it.what
)
def test_a_bundle(tmp_path, capped, cause):
    with zipfile.ZipFile(path := tmp_path / "model.bundle", "w") as archive:
        archive.writestr("manifest.json", bytes(130 * MIB * (cause is limits.COMPRESSION)), zipfile.ZIP_DEFLATED)
        for number in range(cause.most * (cause is limits.BUNDLE_MEMBERS)):
            archive.writestr(str(number), b"")
    if cause is limits.BUNDLE_FILE:
        os.truncate(path, 100 * GIB)
    done = capped("bundle", "show", path)
    path.unlink()
    assert_refused(done, "model.bundle", cause)
