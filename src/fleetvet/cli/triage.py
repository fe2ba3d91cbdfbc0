"""`fleetvet triage`."""

import os
from typing import Annotated

import typer

from fleetvet.cli.options import AsJson, ConfigFile, StoreUrl, names_in, open_store
from fleetvet.cli.text import print_json, printable
from fleetvet.support.errors import InputError


def triage(
    logs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOG|JOB_ID]...",
            help="The job's logs, as files, folders or - for standard input; or its Slurm job id.",
        ),
    ] = None,
    job: Annotated[str, typer.Option(metavar="JOB_ID", help="Ask Slurm for this job's nodes, state and logs.")] = "",
    nodes: Annotated[
        str, typer.Option(metavar="NODES", help="The job's nodes in the order of their ranks, as gpu[01-04].")
    ] = "",
    ranks_per_node: Annotated[int | None, typer.Option(min=1, max=1024, help="Where the log does not show it.")] = None,
    look: Annotated[bool, typer.Option(help="Read the state of the job's nodes that are under verify.nodes.")] = True,
    as_json: AsJson = False,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Name the node and GPU behind a failed job.

    The exit status is 1 if the hardware or a node's set-up is, or may be, at fault.
    """
    from fleetvet.model import catalogue
    from fleetvet.triage import context
    from fleetvet.triage.answer import read_job
    from fleetvet.triage.ranks import in_written_order
    from fleetvet.triage.slurm_job import JOB_ID, ask_slurm
    from fleetvet.triage.telling import as_json as document_of
    from fleetvet.triage.telling import lines_of

    sources, settings = list(logs or ()), None
    if not job and sources and JOB_ID.fullmatch(sources[0]) and not os.path.exists(sources[0]):
        job = sources.pop(0)
    if not job and not sources:
        raise InputError("give the job's log, or its Slurm job id")
    if config:
        from fleetvet.model.config import load_config

        settings = load_config(config, store=store)
    slurm_job = ask_slurm(job) if job else None
    with catalogue.extended(settings.faults if settings else {}):
        sources = sources or (slurm_job.logs if slurm_job else [])
        answer = read_job(sources, slurm_job, names_in(in_written_order(nodes)) if nodes else (), ranks_per_node)
        if slurm_job:
            context.add_slurm_states(answer)
            if not sources:
                answer.notes.append(f"Its log is not at {slurm_job.expected_log}; give it after the job's id.")
        if store or settings or os.path.exists("fleetvet-store"):
            from fleetvet.store.store import NoStore

            try:
                context.add_stored(answer, open_store(config, store))
            except NoStore:
                if store:  # one that was not asked for need not exist
                    raise
        if look and settings:
            context.add_look(answer, settings)
    if as_json:
        print_json(document_of(answer))
    else:
        print("\n".join(map(printable, lines_of(answer))).rstrip())
    raise typer.Exit(answer.blame.cause in ("hardware", "set-up", "unclear"))
