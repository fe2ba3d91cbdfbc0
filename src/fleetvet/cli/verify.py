"""`fleetvet verify`: test and measure this machine's devices."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import SpecFile
from fleetvet.cli.spec import held_to
from fleetvet.records import Finding
from fleetvet.verify.request import DEFAULT_DEADLINE, DEFAULT_OUT, HELP, request_from_options


def verify(
    context: typer.Context,
    device: Annotated[list[str] | None, typer.Option(metavar="D", help=HELP["device"])] = None,
    suite: Annotated[list[str] | None, typer.Option(metavar="S", help=HELP["suite"])] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="NAME", help=HELP["case"])] = None,
    bundle: Annotated[list[str] | None, typer.Option(metavar="FILE", help=HELP["bundle"])] = None,
    expect_devices: Annotated[int | None, typer.Option(metavar="N", help=HELP["expect_devices"])] = None,
    soak: Annotated[float, typer.Option(metavar="SECONDS", help=HELP["soak"])] = 0.0,
    seed: Annotated[int | None, typer.Option(metavar="N", help=HELP["seed"])] = None,
    deadline: Annotated[float, typer.Option(metavar="SECONDS", help=HELP["deadline"])] = DEFAULT_DEADLINE,
    tool: Annotated[list[str] | None, typer.Option(metavar="COMMAND", help=HELP["tool"])] = None,
    passive: Annotated[bool, typer.Option("--passive", help=HELP["passive"])] = False,
    spec: SpecFile = "",
    node: Annotated[str | None, typer.Option(metavar="NAME", help=HELP["node"])] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help=HELP["out"])] = Path(DEFAULT_OUT),
) -> None:
    """Check that this machine's devices compute correctly, and measure them."""
    from fleetvet.verify.report import Amend, verify_and_report

    options = {name: value for name, value in context.params.items() if name not in ("out", "spec")}
    request = request_from_options(**options)  # those declared above
    amendments: list[Amend] = [partial(_with_all_readers, request.node)] if tool else []
    raise typer.Exit(verify_and_report(request, out, amendments + ([held_to(Path(spec))] if spec else [])))


def _with_all_readers(node: str, result: Path, _findings: list[Finding]) -> list[Finding]:
    """A site's tool may print a table or a plugin's format, which the bare verifier cannot read."""
    from fleetvet.collect.collection import collect

    # The tool ran here, so its failures count even if it spells the node's name in another way.
    return [replace(finding, node=node) for finding in collect([str(result)]).findings]
