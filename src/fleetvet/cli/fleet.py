"""`fleetvet run`, `check`, `after-change` and `demo`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetvet.cli.options import AsOf, ConfigFile, Sources, SpecFile, StoreUrl
from fleetvet.model.parts import Depth, Part
from fleetvet.support.errors import InputError
from fleetvet.support.times import read_time

if TYPE_CHECKING:
    from fleetvet.pipeline import Run

RuleFiles = Annotated[
    list[str] | None, typer.Option("--rules", metavar="FILE", help="A SuperBench rule file; repeatable.")
]
BaselineFile = Annotated[
    str, typer.Option("--baseline", metavar="FILE", help="A SuperBench baseline.json.", show_default=False)
]
Out = Annotated[
    str, typer.Option(metavar="DIR", help="The folder for verdicts.json and the report.", show_default="fleetvet-out")
]

_NO_SOURCE = "give a SOURCE, or a --config file that has sources"


def run(
    sources: Sources = None,
    config: ConfigFile = None,
    store: StoreUrl = "",
    rules: RuleFiles = None,
    baseline: BaselineFile = "",
    spec: SpecFile = "",
    out: Out = "",
    carry_over: Annotated[
        bool, typer.Option("--carry-over", help="As the deployment does: judge each node on its latest evidence.")
    ] = False,
    as_of: AsOf = "",
) -> None:
    """Run the nightly flow, and keep its results in the store."""
    given = {"sources": sources, "store": store, "rules": rules, "baseline": baseline, "spec": spec, "out": out}
    raise typer.Exit(_run(config, given, carry_over, as_of))


def check(
    sources: Sources = None,
    config: ConfigFile = None,
    rules: RuleFiles = None,
    baseline: BaselineFile = "",
    spec: SpecFile = "",
    out: Out = "",
    as_of: AsOf = "",
) -> None:
    """Judge results at once, with no Prefect and no store."""
    from fleetvet.cli.terminal import show_digest, showing_progress
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.pipeline import Run, execute

    gc.set_threshold(2_000_000)  # what it makes lasts until it ends, so collecting would only take time
    inputs = Inputs.load(config, sources=sources, rules=rules, baseline=baseline, spec=spec, out=out)
    if not inputs.config.sources:
        raise InputError(_NO_SOURCE)
    with showing_progress():
        execute(run := Run(inputs, keep=False, past_time=read_time(as_of)))
    assert run.digest
    show_digest(run.digest)
    raise typer.Exit(run.digest.exit_status)


def after_change(
    nodes: Annotated[str, typer.Option(help="A node, or a node set such as gpu[001-004].")],
    reason: Annotated[str, typer.Option(help="What was done; kept in each node's history.")],
    part: Annotated[Part, typer.Option(help="What changed. A part that no check covers is not cleared.")] = "other",
    depth: Annotated[Depth, typer.Option(help="How long the test is.")] = "standard",
    changed_at: Annotated[
        str, typer.Option(help="When the work ended, as 2027-01-31T14:00 (UTC).", show_default="now")
    ] = "",
    config: ConfigFile = None,
    store: StoreUrl = "",
    spec: SpecFile = "",
    out: Annotated[str, typer.Option(help="The folder for the files.", show_default="OUT/after-change/RUN")] = "",
    as_of: AsOf = "",
) -> None:
    """Test nodes after a change: return to service, or keep out."""
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.flows.form import Refused, change_from
    from fleetvet.pipeline import Run

    inputs = Inputs.load(config, store=store, spec=spec, out=out)
    run = Run(inputs, past_time=read_time(as_of), out=out and inputs.config.out)
    try:
        run.change = change_from(run, nodes, reason, part, depth, changed_at)
    except Refused as refusal:
        raise InputError(f"--{refusal}".replace("--changed_at", "--changed-at", 1)) from refusal
    options = {"nodes": nodes, "reason": reason, "part": part, "depth": depth, "changed_at": changed_at}
    raise typer.Exit(run_as_flow(run, config, options | {"store": store, "spec": spec, "out": out, "as_of": as_of}))


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the fleet, store and report.")] = Path("fleetvet-demo"),
) -> None:
    """Run the nightly flow on a synthetic fleet and this machine.

    The fleet has planted faults, so the exit status is 1.
    """
    from fleetvet.cli.demo_fleet import epilogue, write_demo

    config = write_demo(out)
    print(f"Wrote a synthetic fleet with planted faults, and its configuration {config}\n", flush=True)
    status = _run(config, {})
    print(epilogue(config))
    raise typer.Exit(status)


def _run(config: Path | None, given: dict[str, Any], carry_over: bool = False, as_of: str = "") -> int:
    from fleetvet.collect.arrivals import check_sources
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.pipeline import Run

    # Slips are told now, not after the seconds that Prefect needs to start.
    run = Run(Inputs.load(config, **given), past_time=read_time(as_of), carry_over=carry_over)
    if not run.config.sources and not run.config.verify:
        raise InputError(_NO_SOURCE)
    check_sources(run.config)
    return run_as_flow(run, config, given | {"carry_over": carry_over, "as_of": as_of})


def run_as_flow(run: "Run", config: Path | None, options: dict[str, Any]) -> int:
    """Returns the exit status."""
    from fleetvet.cli.terminal import show_digest, showing_progress
    from fleetvet.flows.launch import run_flow

    with showing_progress(of_flow=True):
        digest = run_flow(run, config, {name: value for name, value in options.items() if value})
    show_digest(digest)
    return digest.exit_status
