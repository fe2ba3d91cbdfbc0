"""`fleetvet run`, `check` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl
from fleetvet.support.errors import InputError

Sources = Annotated[
    list[str] | None, typer.Argument(metavar="SOURCE", help="Files, folders, globs or fsspec URLs with results.")
]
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
    out: Out = "",
) -> None:
    """Run the nightly flow, and keep its results in the store."""
    given = {"sources": tuple(sources or ()), "rules": tuple(rules or ())}
    raise typer.Exit(_run(config, **given, store=store, baseline=baseline, out=out))


def check(
    sources: Sources = None,
    config: ConfigFile = None,
    rules: RuleFiles = None,
    baseline: BaselineFile = "",
    out: Out = "",
) -> None:
    """Judge results at once, with no Prefect and no store."""
    from fleetvet import pipeline as engine
    from fleetvet.cli.terminal import show_digest, showing_progress
    from fleetvet.model.config import load_config
    from fleetvet.publish.digest import digest_of
    from fleetvet.publish.folder import publish_whole

    settings = load_config(config, sources=sources, rules=rules, baseline=baseline, out=out)
    if not settings.sources:
        raise InputError(_NO_SOURCE)
    with showing_progress():
        results = engine.check(settings)
        digest = digest_of(results, settings.out, publish_whole(results, Path(settings.out), settings.not_evidence))
    show_digest(digest)
    raise typer.Exit(digest.exit_status)


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the fleet, store and report.")] = Path("fleetvet-demo"),
) -> None:
    """Run the nightly flow on a synthetic fleet and this machine.

    The fleet has planted faults, so the exit status is 1.
    """
    from fleetvet.cli.demo_fleet import epilogue, write_demo

    config = write_demo(out)
    print(f"Wrote a synthetic fleet with planted faults, and its configuration {config}\n", flush=True)
    status = _run(config)
    print(epilogue(config))
    raise typer.Exit(status)


def _run(config: Path | None, **overrides: Any) -> int:
    """Returns the exit status."""
    from fleetvet.cli.terminal import show_digest, showing_progress
    from fleetvet.collect.arrivals import check_sources
    from fleetvet.diagnose.inputs import Inputs
    from fleetvet.flows.launch import run_nightly
    from fleetvet.model.config import load_config

    # Slips are told now, not after the seconds that Prefect needs to start.
    settings = Inputs.read(load_config(config, **overrides)).config
    if not settings.sources and not settings.verify:
        raise InputError(_NO_SOURCE)
    check_sources(settings)
    with showing_progress(of_flow=True):
        digest = run_nightly(config=str(config.absolute()) if config else "", **overrides)
    show_digest(digest)
    return digest.exit_status
