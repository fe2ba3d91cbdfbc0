"""Extract a tool's own text from what launchers, terminals and log collectors put around it."""

import json
import re
import textwrap
from typing import Any

from fleetvet.support.limits import JSON_DEPTH, RUNS

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_MOMENT = rf"(?:\d{{4}}-\d\d-\d\d[T ]|(?:[A-Z][a-z]{{2}} ){{1,2}} ?\d\d? )?{_CLOCK}(?: \d{{4}})?"
# Time stamps; srun --label; Open MPI's --tag-output; MPICH's -prepend-rank; kubectl logs --prefix.
_PREFIX = re.compile(
    r"\n(?=[\d\[ A-Z])(?=\[| {0,4}\d{1,5}[:-]|[A-Z][a-z]{2} )"  # a quick look, which most lines fail
    rf"(?:(?:{_MOMENT}(?: std(?:out|err) [FP])?:?|\[{_MOMENT}\]| {{0,4}}\d{{1,5}}:"
    r"|\[\d+\]|\[pod/[^\]\n]*\])(?: |(?=\n))"
    r"|(?:\[[^\]\n]{1,80}\]){1,2}<std(?:out|err)>: ?)+"
)
_HOST_PREFIX = re.compile(r"\n[\w.-]+: ")
_UNINDENTED = re.compile(r"\n\S")
_DECODER = json.JSONDecoder(strict=False)
_MOST_QUOTED = 200


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def clean(text: str) -> str:
    """Strip colours and prefixes. Even the first line follows a line feed, which is far quicker to find than `^`."""
    text = "\n" + without_colours(text)
    # pdsh and clush put the host before every line.
    if (host := _HOST_PREFIX.match(text)) and 3 < text.count("\n") < 1.2 * text.count(host[0].rstrip()) + 1:
        text = text.replace(host[0], "\n")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # What is copied out of a ticket or a mail is often indented, and has no-break spaces.
    text = _PREFIX.sub("\n", text.replace("\xa0", " "))
    return text if _UNINDENTED.search(text) else textwrap.dedent(text)


def quote(line: str) -> str:
    words = " ".join(line.split())
    return f'"{words[:_MOST_QUOTED]}{"..." * (len(words) > _MOST_QUOTED)}"'


def line_at(text: str, position: int) -> str:
    """The line at `position`, quoted."""
    return quote(text[text.rfind("\n", 0, position + 1) + 1 : position + 1000].partition("\n")[0])


def last_line(text: str) -> str:
    return quote(text.rstrip().rpartition("\n")[2])


def line_with(text: str, *phrases: str) -> str | None:
    """The first line that contains one of the phrases, quoted."""
    positions = [text.find(phrase) for phrase in phrases if phrase in text]
    return line_at(text, min(positions)) if positions else None


def json_objects(text: str, opening: str) -> list[Any]:
    """The JSON objects that begin with the pattern, whatever surrounds them. Raises ValueError if one is cut short."""
    objects, position, find = [], 0, re.compile(opening).search
    while found := find(text, position):
        try:
            document, position = _DECODER.raw_decode(text, found.start())
        except ValueError as error:
            raise ValueError(f"its JSON is cut short or damaged; it ends with {last_line(text)}") from error
        except RecursionError:
            raise JSON_DEPTH.refusal() from None
        objects.append(document)
        RUNS.check(len(objects))
    if not objects:
        raise ValueError(f"it holds no report; it ends with {last_line(text)}")
    return objects


def slug(words: str) -> str:
    """Lower case with underscores, for use in a key."""
    return re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")
