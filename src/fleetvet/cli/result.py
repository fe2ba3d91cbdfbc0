"""`fleetvet result`: SuperBench's `sb result`, flag for flag."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from fleetvet.publish.superbench.commands import Written

app = typer.Typer(no_args_is_help=True, help="SuperBench's `sb result` commands, flag for flag.")

DataFile = Annotated[str, typer.Option("--data-file", "-d", metavar="FILE", help="A results-summary.jsonl.")]
RuleFile = Annotated[Path, typer.Option("--rule-file", "-r", help="A SuperBench rule file.")]
OutputDir = Annotated[Path | None, typer.Option(help="The folder to write to.", show_default="outputs/DATE_TIME")]
Format = typer.Option(help="The kind of file to write.")
Places = Annotated[
    int, typer.Option(min=0, max=30, help="Decimals to show; significant digits below 1. 0 shows them all.")
]


@app.command()
def summary(
    data_file: DataFile,
    rule_file: RuleFile,
    output_dir: OutputDir = None,
    output_file_format: Annotated[Literal["md", "html", "excel"], Format] = "md",
    decimal_place_value: Places = 2,
) -> None:
    """Write the statistics that summary rules ask for."""
    from fleetvet.publish.superbench import commands

    _finish(commands.summary(data_file, rule_file, _folder(output_dir), output_file_format, decimal_place_value))


@app.command()
def diagnosis(
    data_file: DataFile,
    rule_file: RuleFile,
    baseline_file: Annotated[
        Path | None, typer.Option("--baseline-file", "-b", help="The baseline.json that variance rules compare with.")
    ] = None,
    output_dir: OutputDir = None,
    output_file_format: Annotated[Literal["excel", "json", "jsonl", "md", "html"], Format] = "excel",
    output_all: Annotated[bool, typer.Option("--output-all", help="List every node, with its raw data.")] = False,
    decimal_place_value: Places = 2,
) -> None:
    """List the nodes that break diagnosis rules. As in SuperBench, listing some is exit status 0."""
    from fleetvet.publish.superbench import commands

    out, places = _folder(output_dir), decimal_place_value
    _finish(commands.diagnosis(data_file, rule_file, baseline_file, out, output_file_format, output_all, places))


@app.command()
def generate_baseline(
    data_file: DataFile,
    summary_rule_file: Annotated[
        Path, typer.Option("--summary-rule-file", "-sr", help="Says which metrics to take, and which to pool.")
    ],
    diagnosis_rule_file: Annotated[
        Path | None, typer.Option("--diagnosis-rule-file", "-dr", help="Leave out the values that break these rules.")
    ] = None,
    baseline_file: Annotated[
        Path | None, typer.Option("--baseline-file", "-b", help="A previous baseline, whose values are kept.")
    ] = None,
    output_dir: OutputDir = None,
    decimal_place_value: Annotated[
        int | None,
        typer.Option(min=0, max=30, help="Decimals; significant digits below 1.", show_default="6 significant digits"),
    ] = None,
) -> None:
    """Write a baseline.json from every node's figures."""
    from fleetvet.publish.superbench import commands

    out, places = _folder(output_dir), decimal_place_value
    _finish(commands.baseline(data_file, summary_rule_file, diagnosis_rule_file, baseline_file, out, places))


def _folder(given: Path | None) -> Path:
    return given.expanduser() if given else Path("outputs", time.strftime("%Y-%m-%d_%H-%M-%S"))


def _finish(written: "Written") -> None:
    path, findings = written
    for finding in findings:
        print(f"fleetvet: {finding.message}", file=sys.stderr)
    print(f"Wrote {path}")
    raise typer.Exit(int(any(finding.severity != "info" for finding in findings)))
