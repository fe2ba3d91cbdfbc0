"""`fleetvet bundle`: make, show and run models that carry their expected outputs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.text import printable
from fleetvet.verify.request import DEFAULT_DEADLINE, HELP, BundleFile, Request

app = typer.Typer(no_args_is_help=True, help="Make, inspect and run bundles: models with their expected outputs.")


@app.command()
def make(
    source: Annotated[
        str, typer.Argument(help="transformer, convnet, int32, or FILE.py:FUNCTION that returns a bundle.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The bundle to write, such as model.fvb.")],
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="The seed of weights and inputs.")] = 0,
) -> None:
    """Write a bundle, and show it."""
    from fleetvet.bundle.native import save_bundle
    from fleetvet.bundle.source import bundle_from

    save_bundle(bundle_from(source, seed), out)
    show(out)


@app.command()
def show(file: Annotated[Path, typer.Argument(help="A bundle or a .bpte file.")]) -> None:
    """List a bundle's SHA-256, cases and tolerances. None of it is run."""
    print(*map(printable, _contents(file)), sep="\n")


def _contents(file: Path) -> Iterator[str]:
    from fleetvet.bundle.archive import EXACT, FORMAT, inspect_file

    sha256, manifest = inspect_file(file)
    yield from (str(file), f"sha256 {sha256}")
    if manifest is None:
        yield "An ExecuTorch bundled program: `fleetvet bundle run` lists its cases."
        return
    yield f"format {FORMAT}, made with torch {manifest.torch}"
    for case in manifest.cases:
        yield f"{case.method}, case {case.number}: ({', '.join(leaf.type for leaf in case.inputs)})"
        for position, leaf in enumerate(case.expected or ()):
            name, tolerance = f" ({leaf.name})" if leaf.name else "", leaf.tolerance
            within = "exactly" if tolerance == EXACT else f"rtol {tolerance.rtol:g}, atol {tolerance.atol:g}"
            yield f"  output {position}{name}: {leaf.type}, {within}"
        if not case.expected:
            yield "  no expected output"


@app.command()
def run(
    files: Annotated[list[str], typer.Argument(help="Bundles or .bpte files, each as FILE or FILE@SHA256.")],
    device: Annotated[list[str] | None, typer.Option(metavar="D", help=HELP["device"])] = None,
    deadline: Annotated[float, typer.Option(metavar="SECONDS", help=HELP["deadline"])] = DEFAULT_DEADLINE,
) -> None:
    """Run bundles and nothing else, and list every case. A bundle is a program: run only those you trust."""
    from fleetvet.bundle.archive import inspect_file
    from fleetvet.model.verdicts import Verdicts
    from fleetvet.verify.report import describe_findings
    from fleetvet.verify.run import check_devices

    bundles = tuple(map(BundleFile.parse, files))
    host_only = all(inspect_file(Path(file.path)).manifest is None for file in bundles)  # as .bpte files are
    result = check_devices(
        Request(
            devices=tuple(device or (["cpu"] if host_only else [])),
            suites=(),
            bundles=bundles,
            builtin_models=False,
            measure=False,
            deadline_seconds=deadline,
        )
    )
    cases = [f"{outcome.device}  {outcome.name}: {outcome.status}" for outcome in result.outcomes]
    verdicts = Verdicts.of([result.node], result.findings)
    lines = [*cases, *describe_findings(result), f"{result.node}: {verdicts.verdict[result.node]}"]
    print(*map(printable, lines), sep="\n")
    raise typer.Exit(verdicts.exit_status)
