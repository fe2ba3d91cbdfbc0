"""Each file of the output folder, made in this process from the results of `check SOURCE`."""

import sys
import timeit
from dataclasses import asdict, replace
from json import dumps

from fleetvet.diagnose.inputs import Inputs
from fleetvet.pipeline import Run, execute
from fleetvet.publish.drain import drain_commands, drain_of
from fleetvet.publish.exports import findings_csv, junit_xml, prometheus_text, verdicts_csv
from fleetvet.publish.key_plot import key_plot_markdown
from fleetvet.publish.markdown import summary_markdown
from fleetvet.publish.report.page import report_html


def main():
    results = execute(Run(Inputs.load(None, sources=sys.argv[1:]), keep=False, out=None))
    drain = drain_of(results)
    makers = {
        "json.dumps of the findings": lambda it: dumps(list(map(asdict, it.verdicts.all_findings()))),
        "verdicts.json": lambda it: it.verdicts.to_json({}),
        "report.html": lambda it: report_html(it, drain),
        "summary.md": summary_markdown,
        "verdicts.csv": lambda it: verdicts_csv(it, drain),
        "findings.csv": findings_csv,
        "junit.xml": junit_xml,
        "fleetvet.prom": lambda it: prometheus_text(it, drain),
        "drain-commands.txt": lambda it: drain_commands(it, drain),
        "the flow run's plot": key_plot_markdown,
    }
    times = {
        name: min(timeit.repeat(lambda make=make: make(replace(results)), number=1, repeat=3))
        for name, make in makers.items()
    }
    print(f"\n{f'Output files, {len(results.fleet.nodes):,} nodes':52}{'ms':>9}{'x floor':>9}")
    for name, seconds in times.items():
        print(f"  {name:50}{1000 * seconds:9.1f}{seconds / next(iter(times.values())):9.2f}")


if __name__ == "__main__":
    main()
