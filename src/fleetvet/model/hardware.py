"""How hardware is named. The bare verifier imports this."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from fleetvet.records import Attribute, Hardware

# The names of attributes that say which model a node is, and the models that such a value can name.
_MODEL_ATTRIBUTE = re.compile(
    r"(gpu|accel(erator)?|device|card|hw|hardware)s?(model|type|name|product|kind|arch|generation)?"
    r"|(node|instance|machine|server|system|vm)?(model|type|size)|product(name)?|platform|arch(itecture)?|generation"
)
_GPU_MODEL = re.compile(
    r"(?<![a-z])(g?[abhpv][1-38]00|a[134]0g?|l40?s?|t4|mi[1-4][0-9]{2}|rtx|gaudi)(?![0-9])", re.IGNORECASE
)


def plain_name(text: str) -> str:
    """What all spellings of one name share. Drivers before 465 leave NVIDIA out."""
    return re.sub(r"[-_\s]+", "", text.casefold()).replace("nvidia", "")


def is_in_name(words: str, name: str) -> bool:
    """Each word is in the name, whatever their case and spacing. A10 is not in A100, nor H200 in GH200."""
    pieces = re.findall(r"[^\W\d_]+|\d+", name.casefold())
    runs = {"".join(pieces[start:stop]) for start in range(len(pieces)) for stop in range(start + 1, start + 9)}
    wanted = re.findall(r"[^\W_]+", words.casefold().replace("nvidia", ""))
    return plain_name(words) == plain_name(name) or (bool(wanted) and runs.issuperset(wanted))


def spelt_alike(names: Mapping[str, str]) -> dict[str, str]:
    """Each node's name of something, in its commonest spelling."""
    spellings = defaultdict(list)
    for name, times in Counter(names.values()).items():
        spellings[plain_name(name)].append((-times, name))
    usual = {name: min(own)[1] for own in spellings.values() for _, name in own}
    return {node: usual[name] for node, name in names.items()}


def tells_the_model(attribute: str, values: set[str]) -> bool:
    return bool(_MODEL_ATTRIBUTE.fullmatch(plain_name(attribute))) or all(map(_GPU_MODEL.search, values))


def hardware_of(sku: Attribute) -> Hardware:
    """Tools report it. A sku that the site wrote is text, in which only a count such as "8x " has a meaning."""
    if not (hardware := sku.hardware):
        count = re.search(r"\b([0-9]{1,4}) ?[xX] ", sku.value)
        before, _, after = sku.value.partition(count[0]) if count else ("", "", sku.value)
        model, _, host = after.partition(",")
        hardware = Hardware(int(count[1]) if count else None, model, before + host)
    return Hardware(hardware.gpu_count, plain_name(hardware.gpu_model), plain_name(hardware.host))
