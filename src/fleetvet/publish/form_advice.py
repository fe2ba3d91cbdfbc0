"""Advice for someone who works in the UI, where `after-change` is a form and not a command."""

import re
import shlex
from dataclasses import replace

from fleetvet.publish.results import Results

_AFTER_CHANGE = re.compile(r"`fleetvet after-change ([^`]*)`")
_FIELDS = {"--nodes": "nodes", "--part": "part", "--depth": "depth", "--reason": "reason", "--changed-at": "changed_at"}


def in_form_words(advice: str) -> str:
    def reword(found: re.Match[str]) -> str:
        try:
            words = shlex.split(found[1])
        except ValueError:  # a backtick in a name has cut it short
            return found[0]
        pairs = zip(words[::2], words[1::2], strict=False)
        filled = ", ".join(f'{_FIELDS[option]} "{value}"' for option, value in pairs if option in _FIELDS)
        return f"the after-change form with {filled}"

    return _AFTER_CHANGE.sub(reword, advice)


def for_the_form(results: Results) -> Results:
    verdicts = results.verdicts.with_actions(in_form_words)
    answer = results.answer and replace(results.answer, verdicts=verdicts)
    return replace(results, diagnosis=replace(results.diagnosis, verdicts=verdicts), answer=answer)
