"""`fleetvet serve`, `deploy`, `worker` and `doctor`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile
from fleetvet.support.errors import InputError

FleetFile = Annotated[Path, typer.Option("--config", help="The fleet's YAML file.", show_default=False)]


def serve(
    config: FleetFile,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the API and the UI.")] = 4200,
) -> None:
    """Run a Prefect server, the deployments and a worker on this machine.

    The password is PREFECT_SERVER_API_AUTH_STRING, or else one that it makes and keeps in PREFECT_HOME.
    """
    from fleetvet.flows import serve as flows

    flows.serve(config, host, port)


def deploy(config: FleetFile) -> None:
    """Register or update the deployments on the server at PREFECT_API_URL."""
    from fleetvet.flows import deploy as flows
    from fleetvet.flows.launch import require_server, signed_in

    schedule = flows.deployable(config).schedule
    with signed_in():
        url = require_server()
        print(f"Registered on {url}: {', '.join(flows.deploy(config))}.")
    print(f"The nightly run starts at {schedule.cron} ({schedule.timezone}), on fleetvet worker --head.")


def worker(
    node: Annotated[str, typer.Option(help="This node's name.", show_default="the short host name")] = "",
    head: Annotated[bool, typer.Option("--head", help="Also run the nightly and after-change flows.")] = False,
    config: Annotated[
        Path | None, typer.Option(help="The fleet's file, if not where it was deployed from; implies --head.")
    ] = None,
) -> None:
    """Serve this node's own queue on the server at PREFECT_API_URL."""
    from fleetvet.flows.serve import become_worker
    from fleetvet.model.config import load_config

    load_config(config)
    become_worker(node, head or config is not None, config)


def doctor(
    config: ConfigFile = None,
    send_test: Annotated[bool, typer.Option("--send-test", help="Send a message through each notify block.")] = False,
) -> None:
    """Check a set-up, and say what to fix. The exit status is 1 if there is anything."""
    from fleetvet.cli.terminal import show
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.flows.doctor import examine_server
    from fleetvet.flows.launch import signed_in
    from fleetvet.nodes.doctor import Check, examine_devices, examine_fleet

    try:
        settings = Inputs.load(config).config
    except InputError as error:
        show(f"FIX  configuration: {error}")
        raise typer.Exit(1) from error
    of_file = chain([Check("configuration", True, str(config))], examine_fleet(settings)) if config else ()
    sound = True
    with signed_in():
        for check in chain(of_file, examine_server(config, settings, send_test), map(examine_devices, [settings])):
            show(f"{'ok ' if check.ok else 'FIX'}  {check.name}: {check.message}")
            sound &= check.ok
    raise typer.Exit(not sound)
