"""What the prose and the deployment files name exists."""

import re
import shlex
from itertools import pairwise

import pytest
from command_line import parse, unknown_options
from doc_blocks import GUIDES, PAGES, inline_of, tokens_of
from support import ROOT


def anchors_of(page):
    tokens = tokens_of(page)
    headings = (text.content for start, text in pairwise(tokens) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = [it.attrs["href"] for it in inline_of(page, "link_open")]
    return [link for link in links + [it.attrs["src"] for it in inline_of(page, "image")] if "://" not in link]


@pytest.mark.parametrize("page", PAGES | GUIDES)
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = (file := (PAGES | GUIDES)[page]).parent / (path or file.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target.name), link


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page}" for page in PAGES | GUIDES if page != "README.md"} <= set(links_of("README.md"))


@pytest.mark.parametrize("page", PAGES | GUIDES)
def test_commands_and_files_in_the_prose_exist(page):
    for code in (it.content for it in inline_of(page, "code_inline")):
        if code.startswith("fleetvet "):
            assert not unknown_options(code.split()[1:]), code
        for path in re.findall(r"(?:^| )((?:benchmarks|configs|deployments|tests)/[\w./-]*)", code):
            assert (ROOT / path).exists(), code


@pytest.mark.parametrize("unit", ["fleetvet-serve.service", "fleetvet-worker.service"])
def test_a_systemd_unit_starts_a_real_command(unit):
    (command,) = re.findall(r"(?m)^ExecStart=\S+/fleetvet (.*)", (ROOT / "deployments" / unit).read_text())
    parse(shlex.split(command))
