"""The command line. Each command imports what is heavy only when it runs."""

import atexit
import gc
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command_name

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

GROUPS = {"baseline": baseline.app, "bundle": bundle.app, "cache": cache.app, "result": result.app}
# By job, the commands and the names of groups of commands.
JOBS: dict[str, list[Callable[..., None] | str]] = {
    "Judge results": [fleet.demo, fleet.check, fleet.run, spec.spec],
    "Test hardware": [verify.verify, fabric.fabric, fleet.after_change, health.health, "bundle"],
    "See the fleet": [state.status, state.incidents, history.history, "baseline"],
    "Act on verdicts": [apply.apply, ticket.ticket, state.clear, state.retire, state.release],
    "Find a cause": [triage.triage, trace.trace, "cache"],
    "Run every night": [operate.serve, operate.deploy, operate.worker, operate.doctor],
    "Move from SuperBench": ["result"],
}


class _ByJob(TyperGroup):
    """Typer's own panels need rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, items in JOBS.items():
            names = [item if isinstance(item, str) else get_command_name(item.__name__) for item in items]
            with formatter.section(job):
                formatter.write_dl([(name.ljust(12), self.commands[name].short_help) for name in names])


app = typer.Typer(cls=_ByJob, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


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


for item in chain.from_iterable(JOBS.values()):
    if isinstance(item, str):
        app.add_typer(GROUPS[item], name=item, short_help=GROUPS[item].info.help)
    else:
        app.command()(item)
# A list of commands cuts a docstring off at the terminal's edge, and wraps a short_help.
for listed in (app, *GROUPS.values()):
    for info in listed.registered_commands:
        info.short_help = str(info.callback.__doc__).partition("\n")[0]


def main() -> None:
    # Imports and parsing make many objects and few cycles; at the default threshold, collecting costs a fifth more.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with exit_on_error():
        app()
