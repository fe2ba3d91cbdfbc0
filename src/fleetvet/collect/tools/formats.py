"""Hands a text to the parsers of the tools that wrote it, and judges how a command's output ended."""

from functools import cache
from pkgutil import resolve_name

from fleetvet.collect.tools.broken import crash_at_end
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.recognition import CRASHES, TOOLS, Search, phrases_in, tools_in
from fleetvet.collect.tools.text import clean, last_line, line_with
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.model.verify_result import Output
from fleetvet.records import verdict_of

_imported = cache(resolve_name)  # a parser is imported only when it is needed


def parse(
    raw: str, name: str = "", since: float | None = None, expected: str | None = None, search: Search = phrases_in
) -> list[Parsed]:
    """Empty if no tool is recognised. `name` is the file's name, which may supply what an old log leaves out."""
    has_gap = "\0" in raw and "\0" in raw.strip("\0\n")
    raw = raw.replace("\0", "")
    tools, text, found = ([expected], clean(raw), set(CRASHES)) if expected in TOOLS else tools_in(raw, search)
    runs = []
    for tool in tools:
        parser = _imported(f"fleetvet.collect.tools.{tool.replace('-', '_')}:parse")
        try:
            runs += parser(raw, since) if tool == KERNEL_LOG else parser(text, name)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            cause = str(error) if isinstance(error, ValueError) else f"it is not laid out as expected ({error!r})"
            runs.append(Parsed(tool, ""))
            runs[-1].break_off(f"cannot be read: {cause}", "unreadable")
    # A crash in the kernel log is another program's, and says nothing about the log.
    whole = runs and all(run.status == "complete" and run.tool != KERNEL_LOG for run in runs)
    if whole and (crash := line_with(text, *found.intersection(CRASHES)) or crash_at_end(text)):
        runs[-1].break_off(f"is mixed with the error {crash}")
    elif whole and has_gap:
        runs[-1].break_off("has zero bytes in it: part of it is lost, or it is not UTF-8")
    return runs


def with_ending(output: Output, runs: list[Parsed]) -> list[Parsed]:
    """Add an unreadable run to the parsed `runs` if the command ended badly, so that its result is never clean."""
    findings = [finding for run in runs for finding in run.findings]
    # dcgmi also exits non-zero for a bad setting or a hot GPU, which its report has already explained.
    explained = verdict_of(findings) in ("fail", "unknown") or any(
        item.check in ("configuration", "dcgm") for item in findings
    )
    if output.trouble:
        cause = f"is not whole: {output.command} {output.trouble}"
    elif output.exit_status and not explained:
        cause = f"is not to be trusted: {output.command} ended with status {output.exit_status}"
    elif not runs:
        cause = "is in no format that a reader knows" if output.text.strip() else "is empty"
    else:
        return runs
    ending = Parsed(output.name, "")
    ending.break_off(cause + (f"; it ends with {last_line(output.text)}" if output.text.strip() else ""), "unreadable")
    return [*runs, ending]
