"""Holds one passive look against the spec and the waivers, with the code that judges a fleet."""

from datetime import date
from pathlib import Path

import numpy as np

from fleetvet.diagnose.health import reported_findings
from fleetvet.diagnose.waivers import apply_waivers
from fleetvet.model.config import load_config
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import GPU_COUNT, PORT_RATE
from fleetvet.model.matrix import Cells, matrix_of
from fleetvet.model.series import series_of
from fleetvet.model.verify_result import PASSIVE
from fleetvet.nodes.health_memory import Look, Settings, digest_of_file
from fleetvet.nodes.reasons import BY_HEALTH, identity_fact, short_reason
from fleetvet.records import Attribute, Evidence, name_device, worst_first
from fleetvet.spec.judging import GPU_FACTS, hold_to_spec
from fleetvet.spec.spec_file import read_spec
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import expand
from fleetvet.support.urls import is_url


def read_settings(path: Path | None, spec_path: str) -> Settings:
    """Each digest is taken before its file is read, so that a change in between shows the next time."""
    files = {str(path): digest_of_file(str(path))} if path else {}
    config, asked = load_config(path, spec=spec_path), list[str]()
    if config.spec:
        if is_url(config.spec):
            raise InputError(f"{path}: the spec must be a file on the node")
        files[config.spec] = digest_of_file(config.spec)
        spec = read_spec(Path(config.spec))
        asked = [GPU_COUNT, PORT_RATE, *(fact.metric for fact in GPU_FACTS.values())]
        asked += [pattern for kind in (spec, *spec.kinds) for pattern in (*kind.at_least, *kind.at_most)]
    return Settings(files, config.faults, asked, config.apply.most_out)


def reason_for(look: Look, path: Path | None, spec_path: str) -> str:
    """Empty if nothing fails. What the spec asks and a passive look cannot show is left to the tests."""
    config, count = load_config(path, spec=spec_path), len(look.readings)
    stated = [facts for nodes, facts in config.attributes.items() if look.node in expand(nodes)]
    attributes = look.attributes + [Attribute(look.node, *fact) for facts in stated for fact in facts.items()]
    cells = Cells(
        np.zeros(count, int), np.arange(count), np.array([*look.readings.values()]), np.zeros(count, np.uint16)
    )
    matrix, evidence = matrix_of(1, np.ones(count, int), [cells]), [Evidence(look.node, "", PASSIVE, 0, passive=True)]
    fleet = Fleet([look.node], list(look.readings), matrix, evidence, attributes, look.failures)
    by_spec = hold_to_spec(fleet, read_spec(Path(config.spec)) if config.spec else None, series_of(fleet, range(count)))
    findings = [*by_spec.not_by_design(reported_findings(fleet)), *by_spec.findings]
    findings = apply_waivers(findings, config.waivers, date.fromisoformat(look.day))
    if not (failures := [one for one in worst_first(findings) if one.severity == "fail" and not one.waiver]):
        return ""
    first = failures[0]
    device = first.device_kind, first.device
    identities = {fact.name: fact.value for fact in attributes if (fact.device_kind, fact.device) == device}
    return BY_HEALTH + short_reason(first.message, [name_device(*device), identity_fact(identities)])
