"""`fleetvet spec`, and the spec of `fleetvet verify`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, Sources
from fleetvet.records import Finding
from fleetvet.support.errors import InputError, as_input_error, suggest


def spec(
    sources: Sources = None,
    node: Annotated[str, typer.Option(help="The known-good node.", show_default="the only one")] = "",
    config: ConfigFile = None,
    out: Annotated[Path | None, typer.Option(help="A new file to write.", show_default="standard output")] = None,
) -> None:
    """Draft a spec from the results of a known-good node."""
    from fleetvet.collect.arrivals import read_arrivals
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.model.config import load_config
    from fleetvet.spec.drafting import draft_spec
    from fleetvet.support.atomic import write_text

    if out and out.exists():
        raise InputError(f"{out}: it exists; a spec that someone has edited is never overwritten")
    inputs = Inputs.read(load_config(config, sources=sources).model_copy(update={"spec": None}))
    if not inputs.config.sources:
        raise InputError("give a SOURCE, or a --config file that has sources")
    fleet = read_arrivals(inputs.config)
    if not node and len(fleet.nodes) > 1:
        raise InputError(f"the sources hold {len(fleet.nodes):,} nodes; name the known-good one with --node")
    if (node := node or "".join(fleet.nodes)) not in fleet.row_of:
        raise InputError(f"the sources hold no node {node}{suggest(node, fleet.nodes)}")
    with as_input_error(", ".join(sources or [str(config)])):
        text = draft_spec(fleet, node, inputs.meanings)
    if out:
        write_text(out, text)
    else:
        print(text, end="")


def held_to(path: Path) -> Callable[[Path, list[Finding]], list[Finding]]:
    """For `fleetvet verify`. The spec is read now, so that a slip in it is told before the test."""
    from fleetvet.collect.collection import collect
    from fleetvet.model.series import series_of
    from fleetvet.spec.judging import hold_to_spec
    from fleetvet.spec.spec_file import read_spec

    demands = read_spec(path)

    def amend(result: Path, findings: list[Finding]) -> list[Finding]:
        fleet = collect([str(result)])
        held = hold_to_spec(fleet, demands, series_of(fleet))
        return [*held.findings, *held.not_by_design(findings)]

    return amend
