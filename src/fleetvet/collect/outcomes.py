"""What home-made tables and records say of a test's end: outcomes in words, exit codes and counts of errors."""

import re
from functools import lru_cache
from typing import Literal

from fleetvet.model.keys import parse_key, without_rank
from fleetvet.records import Finding, Severity

# "in service" is a node's state in an inventory, and no test's result.
Outcome = Literal["pass", "fail", "unknown", "warn", "in service", "blank"]
# How a field is read. In an "outcome" or "success", true is good. In "failure" and "trouble", only a blank or a no is.
Field = Literal["outcome", "success", "failure", "trouble", "exit code", "maybe outcome"]
Count = Literal["exit code", "hardware errors", "past errors", "corrected errors", "link errors", "errors"]

OK_SUFFIX = "_ok"  # an outcome is also a measurement, 1 or 0, so that a later test can be seen to repeat it
MANY_TIMES_USUAL = 100

_EXIT_CODE = (
    r"(.*_)?(exit_?(code|status|value)?|return_?(code|value)|ret_?(code|val)|rc|err(or)?_?code|errno)|ret|signal"
)
_FIELDS: dict[Field, re.Pattern[str]] = {
    "exit code": re.compile(_EXIT_CODE),
    "outcome": re.compile(
        r"((test|job|run|check|final|overall|bench(mark)?|burn(_?in)?|diag|qa|qc)_?)?(status|results?|outcome|verdict)"
        r"|(job|test|run)_?state|pass(ed)?_?(or_)?fail(ed)?|p_f|conclusion"
    ),
    "success": re.compile(r"(.*_)?(pass(ed)?|ok|success(ful)?|succeeded|healthy|good|valid|correct|completed?)"),
    "failure": re.compile(r"((is|has|test)_)?(fail(ed)?|faulty|bad)"),
    "trouble": re.compile(
        r"((is|has|had|test|job|run)_)?(fail(ed|ures?)?|err(ors?)?|faults?|faulty|crashed|timed_?out|aborted|exception"
        r"|xids?|bad|problems?)(_?(message|msg|text|reason|cause))?"
    ),
    "maybe outcome": re.compile(r"(.*_)?(state|status|result|outcome|verdict|health|check|test|grade)"),
}
_COUNTS: dict[Count, re.Pattern[str]] = {
    "exit code": re.compile(rf"\A({_EXIT_CODE})\Z"),
    "past errors": re.compile(r"(?=.*(aggregate|lifetime)).*(uncorr|dbe|double_?bit)"),
    "hardware errors": re.compile(
        r"uncorr(?!el)|(\A|_)(dbes?|ue|sdcs?|double_?bit|mis(match|compare)(es|s)?|wrong(_values|_results)?)(_count)?\Z"
        r"|(\A|_)(dbe|double_?bit)_"
    ),
    "corrected errors": re.compile(r"correct(able|ed)|(\A|_)(sbes?|ce|single_?bit)(_|\Z)"),
    "link errors": re.compile(r"(\A|_)(symbol|rx|tx|rcv|xmit|crc|link|port|replay).*err"),
    "errors": re.compile(
        r"(errors|(\A|_)errs|failures|(\A|_)(fails|faults|xids?|crashes|timeouts|nans))"
        r"(_(count|total|found|detected|seen))?\Z"
        r"|(err(or)?|fail(ure|ed)?|fault|xid|nan|ecc)_?(count|cnt|total)\Z|(ecc|xid|mem(ory)?)_err(or)?\Z"
        r"|\A((n|num|tests?|checks?)_)?(err(or)?|fail(ed)?)(_(tests|checks|runs|gpus))?\Z"
    ),
}
HARDWARE_ERRORS = _COUNTS["hardware errors"]
# SuperBench's own names, which have checks of their own; settings; and the pager's everyday events.
_NO_COUNT = re.compile(
    r"\Areturn_code\Z|\Agpu_((un)?corrected_ecc|remap)"
    r"|page_?faults|limit|threshold|allowed|_(bw|time)\Z"
)

_PASSED = re.compile(
    r"((all|tests?|checks?|run|job|is) )*(pass(ed|es|ing)?|ok(ay)?|success(ful(ly)?)?|succeeded|completed?|done"
    r"|finished|good|healthy|fine|clean|normal|nominal|green|accepted|valid|verified|correct|p|go|[✓✔✅☑]"
    r"|(no|0|zero|without) (errors?|failures?|faults?|issues?|problems?)( found| detected)?)"
)
_FAILED = re.compile(
    r"\b(fail(ed|ure|ures|ing|s)?|fault[ys]?|bad|broken|dead|defect(ive)?|unhealthy|rejected|rma|nok|ng|ko|no go"
    r"|critical|corrupt(ed)?|mismatch|incorrect|wrong|(did )?not (ok|good|healthy|pass(ed)?))\b"
    r"|[✗✘❌]|\A(f|red|error|timeout)\Z"
)
_NOT_HARDWARE = re.compile(
    r"\b(to|launch|set ?up|start|submit|install|import|config\w*|ssh|download|build|no|0)\b(?! go)"
    r"|\b(not|never) (fail|fault|bad)"
)
_WARNED = re.compile(r"(\w+ with )?warn(ings?)?|marginal|degraded|yellow|amber")
_IN_SERVICE = re.compile(
    r"active|idle|alloc(ated)?|mix(ed)?|up|online|ready|available|in (service|use)|(in )?prod(uction)?"
)
_YES, _NO = {"true", "yes", "y", "t", "1"}, {"false", "no", "n", "f", "0"}
_BLANKS = {"", "na", "n a", "nan", "null", "none"}


def _spelt(name: str) -> str:
    """Such as exit_code for "ExitCode" or "Exit code?"."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


@lru_cache(4096)
def field_named(name: str) -> Field | None:
    spelt = _spelt(name)
    return next((field for field, pattern in _FIELDS.items() if pattern.fullmatch(spelt)), None)


@lru_cache(4096)
def count_named(metric: str) -> Count | None:
    name = _spelt(metric)
    return None if _NO_COUNT.search(name) else next((kind for kind, one in _COUNTS.items() if one.search(name)), None)


def outcome_key(name: str) -> str:
    return _spelt(name) + OK_SUFFIX


def outcome_of(cell: str, field: Field) -> Outcome:
    """Only what is known to be a success passes, and only what says that the test failed fails."""
    words = " ".join(re.findall(r"[^\W_]+|[✓✔✅☑✗✘❌?]", cell[:200].lower().removesuffix(".0")))
    if words in _BLANKS:
        return "pass" if field in ("failure", "trouble") else "blank"
    if field == "exit code" and not words.strip("0 "):  # Slurm writes 0:0
        return "pass"
    if field in ("failure", "trouble"):
        is_failure = words.startswith("fail") or (field == "failure" and words in (*_YES, "x"))
        return "pass" if words in _NO or _is_success(words) else "fail" if is_failure else "unknown"
    if words.isdigit() and field != "success":  # as an exit code
        return "pass" if words == "0" else "unknown"
    if words in _YES or _is_success(words):
        return "pass"
    if words in _NO or (_FAILED.search(words) and not _NOT_HARDWARE.search(words)):
        return "fail"
    return "warn" if _WARNED.fullmatch(words) else "in service" if _IN_SERVICE.fullmatch(words) else "unknown"


def _is_success(words: str) -> bool:
    """Such as "ok", "all tests passed" or "completed successfully"."""
    return bool(re.fullmatch(rf"{_PASSED.pattern}( {_PASSED.pattern}){{0,2}}", words))


def is_plain_outcome(cell: str) -> bool:
    """A word that makes its column one of outcomes, whatever the column is called."""
    return cell.strip().lower() in ("pass", "passed", "ok", "success", "fail", "failed", "faulty")


def severity_of_count(kind: Count, count: float, usual: float = 0) -> Severity | None:
    """`usual` is the fleet's median. A few corrected or link errors are ordinary."""
    if kind == "exit code":
        return "unknown" if count else None
    if count < (MANY_TIMES_USUAL * max(usual, 1) if kind in ("corrected errors", "link errors") else 1):
        return None
    return "fail" if kind == "hardware errors" else "warn" if kind in ("past errors", "corrected errors") else "unknown"


def outcome_finding(
    node: str, severity: Severity, message: str, key: str, value: float = 0, good: float = 1
) -> Finding:
    """It names its measurement, so only a later test that brings `key` back to `good` closes its incident."""
    parsed = parse_key(key)
    return Finding(
        node=node,
        check="benchmark",
        severity=severity,
        message=message,
        action="Read the test's log on the node, fix the cause and run it again."
        + " If the test did pass, write pass there." * (severity == "unknown" and parsed.metric.endswith(OK_SUFFIX)),
        benchmark=parsed.benchmark or None,
        device=parsed.device,
        device_kind=parsed.device_kind,
        metric=without_rank(key),
        value=value,
        reference=good,
    )
