"""What a run reads: its sources, those on the nodes too, and the results of its own tests."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from fleetvet.collect.collection import collect
from fleetvet.collect.dating import stale_findings
from fleetvet.collect.guests import with_guests
from fleetvet.collect.over_ssh import Copy, check_pattern, copy_from_nodes, is_pattern
from fleetvet.collect.packed import ARCHIVE
from fleetvet.collect.sources import check_exist
from fleetvet.model.config import Config
from fleetvet.model.fleet import Fleet
from fleetvet.model.selection import dated_by, only_evidence, only_nodes
from fleetvet.records import Attribute, Finding
from fleetvet.support.cluster import on_cluster
from fleetvet.support.nodesets import expand


def check_sources(config: Config) -> None:
    check_exist([source for source in config.sources if not is_pattern(source)])
    for pattern in filter(is_pattern, config.sources):
        check_pattern(pattern, config.listed_nodes)


def read_arrivals(
    config: Config, verified: Sequence[str] = (), also_expected: Sequence[str] = (), past_time: datetime | None = None
) -> Fleet:
    """`verified` are the result files of this run's tests. Nothing is dated later than `past_time`."""
    nodes = config.listed_nodes
    with tempfile.TemporaryDirectory(prefix="fleetvet-") as scratch:
        copies = [
            copy
            for number, pattern in enumerate(filter(is_pattern, config.sources))
            for copy in copy_from_nodes(pattern, nodes, config.ssh, Path(scratch, str(number)))
        ]
        sources = [source for source in config.sources if not is_pattern(source)]
        sources += [str(copy.folder) for copy in copies if not copy.error]
        has_archive = any(map(ARCHIVE.search, sources))  # it is unpacked on this machine, where no worker sees it
        with on_cluster(None if has_archive else config.dask, [*sources, *verified]):
            expected, as_of = [*nodes, *also_expected], past_time.timestamp() if past_time else None
            fleet = collect([*sources, *verified], expected, config.not_evidence, as_of=as_of)
    fleet = dated_by(fleet, past_time)
    fleet = replace(fleet, findings=[*fleet.findings, *stale_findings(fleet, config.max_age)])
    fleet = _as_on_the_nodes(fleet, copies, {*nodes, *also_expected}) if copies else fleet
    return _with_configured_attributes(with_guests(fleet), config)


def _with_configured_attributes(fleet: Fleet, config: Config) -> Fleet:
    given = {
        (node, name): Attribute(node, name, value)
        for node_set, attributes in config.attributes.items()
        for node in expand(node_set)
        if node in fleet.row_of
        for name, value in attributes.items()
    }
    read = [item for item in fleet.attributes if item.device is not None or (item.node, item.name) not in given]
    return replace(fleet, attributes=[*read, *given.values()])


def _as_on_the_nodes(fleet: Fleet, copies: Sequence[Copy], expected: set[str]) -> Fleet:
    """Paths become the nodes' own, and a node speaks for itself alone."""
    by_folder = {str(copy.folder): copy for copy in copies}
    depth = len(copies[0].folder.parts)

    def copy_of(path: str | None) -> Copy | None:
        return by_folder.get("/".join((path or "").split("/", depth)[:depth]))

    def moved(text: str, path: str | None) -> str:
        return text.replace(str(copy.folder), copy.url) if (copy := copy_of(path)) else text

    foreign = {one: copy for one in fleet.evidence if (copy := copy_of(one.path)) and one.node not in (copy.node, None)}
    failed = (copy for copy in copies if copy.error)
    findings = [_about(copy.node, f"its results could not be fetched: {copy.error}", copy.url) for copy in failed]
    findings += {
        copy.node: _about(copy.node, f"its folder holds results of {item.node}, which do not count", copy.url)
        for item, copy in foreign.items()
    }.values()
    fleet = only_evidence(fleet, lambda item: item not in foreign)
    strangers = {item.node for item in foreign} - expected - {item.node for item in fleet.evidence}
    fleet = only_nodes(fleet, [node for node in fleet.nodes if node not in strangers])
    for finding in fleet.findings:
        path = finding.evidence
        findings.append(replace(finding, message=moved(finding.message, path), evidence=path and moved(path, path)))
    evidence = [item._replace(path=moved(item.path, item.path)) for item in fleet.evidence]
    return replace(fleet, evidence=evidence, findings=findings)


def _about(node: str, message: str, url: str) -> Finding:
    action = "Check that the node is up, that its host key is known, and that the path holds its own results."
    return Finding(node=node, check="collect", severity="unknown", message=message, action=action, evidence=url)
