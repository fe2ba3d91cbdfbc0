"""Summary, diagnosis and baseline. Each returns the file it wrote, and findings on rules that it could not apply."""

import os
from collections import Counter
from pathlib import Path
from typing import TypeVar

from fleetvet.collect.collection import collect
from fleetvet.collect.readers import superbench_summary
from fleetvet.diagnose.baseline_values import generate_baseline
from fleetvet.diagnose.rules.matching import unmatched
from fleetvet.diagnose.rules.outcomes import Baselines, apply_rules, without_baseline
from fleetvet.diagnose.rules.rule_file import DiagnosisRule, Rule, Rules, SummaryRule, read_rules
from fleetvet.diagnose.summaries import tabulate
from fleetvet.model.baseline import baseline_json, read_baseline
from fleetvet.model.fleet import Fleet
from fleetvet.publish.superbench.defects import all_nodes_table, defect_table, find_defects
from fleetvet.publish.superbench.text_formats import PAGES, by_category, summary_page, table_text
from fleetvet.publish.superbench.workbook import raw_sheet, summary_sheet, table_sheet, write_workbook
from fleetvet.records import Finding
from fleetvet.support.atomic import replacing, write_text
from fleetvet.support.errors import InputError

Written = tuple[Path, list[Finding]]
Kind = TypeVar("Kind", bound=Rule)


def summary(data: str, rule_file: Path, out: Path, file_format: str, places: int) -> Written:
    rules = _rules_of_kind(SummaryRule, rule_file)
    fleet = _read_data(data)
    rows = tabulate(fleet, rules)
    path = _path(out, "results-summary", file_format)
    if file_format == "excel":
        rounded = [row for category in by_category(rows, places).values() for row in category]
        write_workbook(path, {"Raw Data": raw_sheet(fleet), "Summary": summary_sheet(rounded)})
    else:
        write_text(path, summary_page(rows, PAGES[file_format], places))
    return path, list(unmatched(rules, fleet))


def diagnosis(
    data: str, rule_file: Path, baseline_file: Path | None, out: Path, file_format: str, all_nodes: bool, places: int
) -> Written:
    rules, baseline = _rules_of_kind(DiagnosisRule, rule_file), read_baseline(baseline_file)
    fleet = _read_data(data)
    outcomes = apply_rules(rules, fleet, Baselines([baseline]))
    defects = find_defects(outcomes, fleet)
    table = all_nodes_table(defects, fleet) if all_nodes else defect_table(defects, outcomes, fleet)
    path = _path(out, "diagnosis_summary", file_format)
    if file_format == "excel":
        write_workbook(path, {"Raw Data": raw_sheet(fleet), "Not Accept": table_sheet(table)})
    else:
        with replacing(path) as partial, partial.open("wb") as file:
            file.writelines(table_text(table, file_format, places))
    return path, [*unmatched(rules, fleet), *without_baseline(outcomes, fleet)]


def baseline(
    data: str,
    summary_file: Path,
    diagnosis_file: Path | None,
    previous_file: Path | None,
    out: Path,
    places: int | None,
) -> Written:
    judging = _rules_of_kind(DiagnosisRule, diagnosis_file) if diagnosis_file else []
    rules, previous = Rules(_rules_of_kind(SummaryRule, summary_file), judging, {}), read_baseline(previous_file)
    fleet = _read_data(data)
    path = out / "baseline.json"
    write_text(path, baseline_json(generate_baseline(fleet, rules, previous, places=places)))
    return path, list(unmatched([*rules.summary, *rules.diagnosis], fleet))


def _rules_of_kind(kind: type[Kind], path: Path) -> list[Kind]:
    rules = read_rules([path])
    if found := [rule for rule in (*rules.summary, *rules.diagnosis) if isinstance(rule, kind)]:
        return found
    wanted = "summary rules, which have statistics" if kind is SummaryRule else "diagnosis rules, which have criteria"
    raise InputError(f"{path}: it holds no {wanted}")


def _read_data(data: str) -> Fleet:
    """Raise on damaged data, since SuperBench's formats have no place for a finding about the evidence."""
    if os.path.isdir(data):
        raise InputError(f"{data}: this is a folder; give its results-summary.jsonl, or use fleetvet check")
    fleet = collect([data], readers=[superbench_summary.ANY_FILE])
    for node, times in Counter(item.node for item in fleet.evidence if item.node).items():
        if times > 1:
            raise InputError(f"{data}: node {node} is listed {times} times")
    if damage := next((finding for finding in fleet.findings if finding.check == "evidence"), None):
        raise InputError(damage.message)
    return fleet


def _path(out: Path, stem: str, file_format: str) -> Path:
    return out / f"{stem}.{'xlsx' if file_format == 'excel' else file_format}"
