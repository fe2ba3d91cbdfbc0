"""The state and the error counts of NVLinks: `nvidia-smi nvlink -s` and `-e`, and `dcgmi nvlink -s` and `-e`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from fleetvet.collect.tools.gpu_state import count_gpus
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model.keys import INVENTORY, NVLINKS_ACTIVE, spell_key
from fleetvet.model.states import NVLINK_RATE, NVLINK_TOLERANCE, gpu_finding, takes_bridge
from fleetvet.support.limits import DEVICES

TOOL = "nvlink"

_GPU = re.compile(r"\nGPU (\d{1,4}): ([^\n]*) \(UUID: ([^\s)]*)\)|\n\| GPU (\d{1,4}) +\|")
_STATE = re.compile(r"\n[ \t]*+Link (\d+): (?:([\d.]{1,12}) GB/s|<inactive>)")
_ALL_INACTIVE = re.compile("all links are in[aA]ctive")
_DCGM_STATES = re.compile(r"gpuId (\d{1,4}):\s+([UDX_](?: [UDX_])*)")
_COUNT = re.compile(
    r"(?:: |-> |\n[ \t]+)((?:CRC|Replay|Recovery|Effective|Link recovery failed)[\w ]{0,20}?) *[:|] *(\d{1,20})\b"
)
# By a count's first word. From Blackwell on, the errors that are left after correction are called effective.
_COUNTERS = {
    "Replay": "nvlink_replays",
    "Recovery": "nvlink_recoveries",
    "Link": "nvlink_recoveries",
    "CRC": "nvlink_crc_errors",
    "Effective": "nvlink_crc_errors",
}
_HIGHEST_COUNTS = (2**16 - 1, 2**32 - 1)
_CUT_LINE = re.compile(
    r"\n(?:GP?U?(?: \d*(?::[^\n)]*)?)?|[ \t]+(?:Li?n?k?|Link \d*:?(?: [^\n]*(?<!GB/s)(?<!>)(?<!: \d))?))\Z"
)


@dataclass
class _Links:
    """Of one GPU."""

    model: str = ""
    uuid: str = ""
    speeds: dict[int, float] | None = None  # by link, in GB/s; 0 if it is down. None where only counts were printed.
    has_rates: bool = False  # dcgmi prints none, and gives a link that is up the speed 1
    counts: Counter[str] = field(default_factory=Counter)
    saturated: str = ""  # the name of a count that cannot grow any more


def parse(text: str, _name: str) -> list[Parsed]:
    run, gpus = Parsed(TOOL, TOOL), dict[int, _Links]()
    for number, states in _DCGM_STATES.findall(text):
        # X is a link that the board leaves unused, and _ one that the GPU does not have.
        speeds = {link: float(state == "U") for link, state in enumerate(states.split()) if state in "UD"}
        gpus[int(number)] = _Links(speeds=speeds if states.strip("_ ") else None)
    DEVICES.check(len(gpus))
    for number, model, uuid, block in _blocks(text):
        links = gpus.setdefault(number, _Links())
        links.model, links.uuid = model or links.model, uuid or links.uuid
        _read_block(links, block)
        DEVICES.check(len(gpus))
    for number, links in gpus.items():
        run.state("model", links.model, number)
        run.state("uuid", links.uuid, number)
        for metric, count in links.counts.items():
            run.measure(metric, count, number, INVENTORY)
        if links.saturated:
            run.findings.append(gpu_finding("counter_saturated", number, f"NVLink {links.saturated}", benchmark=TOOL))
    is_cut = ("NvLink Link Status" in text and "\nNvSwitches:" not in text) or _is_cut(text)
    if linked := _with_states(gpus):
        _judge(run, linked)
        if len(gpus) > 1 and not is_cut:  # one GPU is often asked about alone
            count_gpus(run, {number: links.model for number, links in gpus.items()})
    if is_cut:
        run.lacks("a part of its links", text)
    elif not run.keys:
        run.find("skipped", "info", "it shows no NVLink's state or errors")
    return [run]


def _blocks(text: str) -> Iterator[tuple[int, str, str, str]]:
    pieces = _GPU.split(text)
    for place in range(1, len(pieces), 5):
        listed, model, uuid, in_dcgm, block = pieces[place : place + 5]
        yield int(listed or in_dcgm), model or "", uuid or "", block


def _read_block(links: _Links, block: str) -> None:
    if states := _STATE.findall(block):
        links.speeds, links.has_rates = {int(link): float(speed or 0) for link, speed in states}, True
    elif _ALL_INACTIVE.search(block):
        links.speeds = links.speeds or {}
    if counts := [(name, int(count)) for name, count in _COUNT.findall(block) if "BER" not in name]:
        links.counts = Counter()
        for name, count in counts:
            links.counts[_COUNTERS[name.split()[0]]] += count
        links.saturated = next((name for name, count in counts if count in _HIGHEST_COUNTS), "")


def _with_states(gpus: dict[int, _Links]) -> dict[int, _Links]:
    """Some drivers print nothing under a GPU whose links are all down. After the last state, that may be a cut."""
    last = {links.model: number for number, links in gpus.items() if links.speeds is not None}
    return {
        number: links
        for number, links in gpus.items()
        if links.speeds is not None or (links.model and number < last.get(links.model, 0))
    }


def _is_cut(text: str) -> bool:
    """nvidia-smi prints no closing line, but it prints the same lines for each GPU of a model."""
    last_line = text[text.rfind("\n") :]
    if _CUT_LINE.match(last_line) and not re.search(r": \d+\Z", last_line):
        return True
    blocks = [(model, block) for _, model, _, block in _blocks(text) if model][-2:]
    if len(blocks) < 2 or blocks[0][0] != blocks[1][0] or not blocks[0][1].count(" Link "):
        return False
    last = blocks[1][1]
    is_at_end = all(line[:1].isspace() for line in last.split("\n") if line)
    return is_at_end and len(_STATE.findall(last)) < len(_STATE.findall(blocks[0][1])) and not _COUNT.search(last)


def _judge(run: Parsed, gpus: dict[int, _Links]) -> None:
    """Only warn, since a board may leave links unused. The comparison with peers decides."""
    speeds = {number: links.speeds or {} for number, links in gpus.items()}
    active = {number: sum(speed > 0 for speed in own.values()) for number, own in speeds.items()}
    fastest, most = dict[str, float](), max(active.values(), default=0)
    for number, links in gpus.items():
        fastest[links.model] = max(fastest.get(links.model, 0), *speeds[number].values(), 0)
    for number, links in gpus.items():
        run.measure(NVLINKS_ACTIVE, active[number], number)
        down = [str(link) for link, speed in speeds[number].items() if not speed]
        has_no_partner = not most and (len(gpus) == 1 or takes_bridge(links.model))
        if (down or not active[number] or active[number] < most) and not has_no_partner:
            detail = "all of them" if not active[number] else f"link {', '.join(down)}" * bool(down)
            key = spell_key(TOOL, NVLINKS_ACTIVE)
            finding = gpu_finding("nvlinks_inactive", number, detail, benchmark=TOOL, metric=key, value=active[number])
            run.findings.append(finding)
        if links.has_rates and (slowest := min(filter(None, speeds[number].values()), default=0)):
            _judge_rate(run, number, slowest, fastest[links.model])


def _judge_rate(run: Parsed, gpu: int, slowest: float, fastest: float) -> None:
    run.measure(NVLINK_RATE, slowest, gpu)
    if slowest < (1 - NVLINK_TOLERANCE) * fastest:
        detail, key = f"{slowest:g} GB/s of {fastest:g}", spell_key(TOOL, NVLINK_RATE)
        run.findings.append(gpu_finding("nvlink_slow", gpu, detail, benchmark=TOOL, metric=key, value=slowest))
