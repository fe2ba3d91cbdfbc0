"""The code in the README and the pages under docs/."""

import re
import shlex
from typing import NamedTuple

from markdown_it import MarkdownIt
from support import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
GUIDES = {f"guides/{page.name}": page for page in sorted((ROOT / "docs" / "guides").glob("*.md"))}


class Block(NamedTuple):
    language: str  # an indented block's is ""
    text: str

    @property
    def file_name(self):
        """Of an example that begins with a line such as `# fleet.yaml`."""
        return (found := re.match(r"# ([\w-]+\.\w+)\n", self.text)) and found[1]


def tokens_of(page):
    return MarkdownIt().enable("table").parse((PAGES | GUIDES)[page].read_text(encoding="utf-8"))


def blocks_of(page):
    return [Block(it.info, it.content) for it in tokens_of(page) if it.type in ("fence", "code_block")]


def inline_of(page, kind):
    return [child for token in tokens_of(page) for child in token.children or () if child.type == kind]


def commands_in(text):
    """A command goes on past the end of a line that has a backslash or an open quote."""
    command = ""
    for line in text.replace("\\\n", "").splitlines(keepends=True):
        command += line
        try:
            words = shlex.split(command, comments=True)
        except ValueError:
            continue
        if words:
            yield command.strip()
        command = ""
    assert not command, f"a quote is never closed: {command}"
