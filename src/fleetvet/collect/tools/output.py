"""The output of a command that the verifier ran, as it travels in verify-result.json."""

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import last_line
from fleetvet.model.verify_result import Output
from fleetvet.records import verdict_of


def with_ending(output: Output, runs: list[Parsed]) -> list[Parsed]:
    """Add an unreadable run to the parsed `runs` if the command ended badly, so that its result is never clean."""
    findings = [finding for run in runs for finding in run.findings]
    # dcgmi also exits non-zero for a bad setting, which its report has already explained.
    explained = verdict_of(findings) in ("fail", "unknown") or any(item.check == "configuration" for item in findings)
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
