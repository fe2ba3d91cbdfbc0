"""`fleetvet health`. fleetvet/__main__.py reads the same options without typer."""

from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, SpecFile
from fleetvet.nodes.scheduler import HEALTH_DEADLINE


def health(
    drain: Annotated[
        bool, typer.Option("--drain", help="If it fails, drain this node in Slurm with the reason.")
    ] = False,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="After a reset: the kernel log's errors until now no longer count.")
    ] = False,
    deadline: Annotated[float, typer.Option(metavar="SECONDS", help="How long each tool may take.")] = HEALTH_DEADLINE,
    node: Annotated[str, typer.Option(metavar="NAME", help="This node's name.", show_default="Slurm's")] = "",
    spec: SpecFile = "",
    config: ConfigFile = None,
) -> None:
    """Look at this node before or after a job. It tests nothing, and is safe beside a job.

    The exit status is 0 if no fault shows, 1 with one line of output if one does, and 2 if it could not look.
    """
    from fleetvet.nodes.health import report_health

    raise typer.Exit(report_health(drain, acknowledge, deadline, node, spec, config))
