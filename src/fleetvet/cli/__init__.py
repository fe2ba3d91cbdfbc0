"""The command line. Each command imports what is heavy only when it runs."""

import atexit
import gc
from typing import Annotated

import typer

from fleetvet.cli import (
    apply,
    baseline,
    bundle,
    cache,
    fabric,
    fleet,
    health,
    history,
    operate,
    result,
    spec,
    state,
    ticket,
    trace,
    triage,
    verify,
)
from fleetvet.support.errors import exit_on_error
from fleetvet.support.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleetvet {__version__}")
        raise typer.Exit


@app.callback()
def _fleetvet(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Which nodes of a GPU cluster to trust, which to drain, and why.

    Exit status: 0 when every node is pass or warn; 1 when a node is fail or unknown, or there is a finding about the
    fleet; 2 when the command could not run.
    """


for command in (
    *(fleet.demo, fleet.run, fleet.check, fleet.after_change, fabric.fabric, verify.verify, spec.spec),
    *(state.status, state.incidents, history.history, state.clear, state.retire, state.release),
    *(apply.apply, health.health, ticket.ticket),
    *(triage.triage, trace.trace, operate.serve, operate.deploy, operate.worker, operate.doctor),
):
    app.command()(command)
for name, group in {"baseline": baseline, "bundle": bundle, "cache": cache, "result": result}.items():
    app.add_typer(group.app, name=name, short_help=group.app.info.help)
# A list of commands cuts a docstring off at the terminal's edge, and wraps a short_help.
for listed in (app, baseline.app, bundle.app, cache.app, result.app):
    for info in listed.registered_commands:
        info.short_help = str(info.callback.__doc__).partition("\n")[0]


def main() -> None:
    # Imports and parsing make many objects and few cycles; at the default threshold, collecting costs a fifth more.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with exit_on_error():
        app()
