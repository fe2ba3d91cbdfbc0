"""`fleetvet apply`."""

import sys
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl
from fleetvet.cli.text import print_columns, printable
from fleetvet.support.advice import located, options_for


def apply(
    yes: Annotated[bool, typer.Option("--yes", help="Carry it out. Without this, nothing is changed.")] = False,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Drain the nodes that fail, and resume those that fleetvet drained and that are mended.

    No job is ended and no pod evicted. The exit status is 1 if a drain or resume is blocked, and 2 if a scheduler does
    not answer.
    """
    from fleetvet.model.config import load_config
    from fleetvet.nodes import applying

    settings = load_config(config, store=store)
    applied, options = applying.apply(settings, for_real=yes), options_for(config, settings.store if store else "")
    words = {"drain": "drained", "resume": "resumed"} if yes else {"drain": "would drain", "resume": "would resume"}
    words |= {"blocked": "blocked", "leave": "left"}
    rows = [
        (step.node, words[kind], step.text if kind in ("drain", "resume") else located(step.text, options))
        for kind in words
        for step in applied.steps
        if step.kind == kind
    ]
    if rows:
        print_columns(("Node", "Action", "Reason"), rows)
        print()
    drains, resumes, blocked = (len(applied.nodes(kind)) for kind in ("drain", "resume", "blocked"))
    if yes:
        print(f"{drains:,} drained, {resumes:,} resumed, {blocked:,} blocked.")
    else:
        print(f"{drains:,} to drain, {resumes:,} to resume, {blocked:,} blocked. Nothing was changed; --yes does it.")
    for problem in applied.problems:
        print(f"fleetvet: {printable(problem)}", file=sys.stderr)
    raise typer.Exit(applied.exit_status)
