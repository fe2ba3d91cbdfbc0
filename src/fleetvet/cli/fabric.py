"""`fleetvet fabric`."""

from typing import Annotated

import typer

from fleetvet.cli.fleet import Out, run_as_flow
from fleetvet.cli.options import ConfigFile, StoreUrl


def fabric(
    nodes: Annotated[
        str, typer.Option(help="A node set such as gpu[001-064].", show_default="the configuration's")
    ] = "",
    config: ConfigFile = None,
    store: StoreUrl = "",
    out: Out = "",
) -> None:
    """Test the network between idle nodes, and name the port, node or switch at fault."""
    from fleetvet.collect.arrivals import check_sources
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.nodes.fabric_stage import chosen_nodes
    from fleetvet.pipeline import Run

    inputs = Inputs.load(config, store=store, out=out)
    run = Run(inputs, carry_over=True, fabric_nodes=chosen_nodes(inputs.config, nodes))
    check_sources(run.config)
    raise typer.Exit(run_as_flow(run, config, {"nodes": nodes, "store": store, "out": out}))
