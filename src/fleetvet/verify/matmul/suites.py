"""Matmul cases, and the YAML suites that list them."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from fleetvet.support.errors import InputError, suggest
from fleetvet.support.yamlfile import read_yaml

DTYPES = ("fp32", "tf32", "fp16", "bf16", "fp64", "fp8")
EXACT_PATTERNS = ("integers", "selector", "mirrored", "significands")
PATTERNS = (*EXACT_PATTERNS, "dense")  # of a case that names none
ALL_PATTERNS = (*PATTERNS, "subnormals")  # some CPUs take a hundred times as long over subnormal numbers
LAYOUTS = ("contiguous", "strided", "channels_last")
MOST_BATCH_DIMENSIONS = 8  # torch's error for too many would count as the device's

_SHIPPED = Path(str(files("fleetvet.configs"))) / "suites"
_TORCH_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64", "float8": "fp8"}
_FIELDS = ("name", "batch", "m", "n", "k", "bias", "dtype", "trans_a", "trans_b", "layout", "patterns")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True, kw_only=True)
class Case:
    """(*batch, m, k) times (*batch, k, n), plus a bias that broadcasts onto (*batch, m, n)."""

    name: str = "case"
    suite: str = ""  # as `--suite` takes it
    batch: tuple[int, ...] = ()
    m: int
    n: int
    k: int
    bias: tuple[int, ...] | None = None
    dtype: str = "fp32"
    trans_a: bool = False  # A is stored as (*batch, k, m)
    trans_b: bool = False
    layout: str = "contiguous"
    patterns: tuple[str, ...] = PATTERNS

    def __post_init__(self) -> None:
        if len(self.batch) > MOST_BATCH_DIMENSIONS:
            raise ValueError(f"a batch has at most {MOST_BATCH_DIMENSIONS} dimensions")
        if self.bias is not None:
            sizes = zip(reversed(self.bias), reversed(self.shape), strict=False)
            if len(self.bias) > len(self.shape) or any(size not in (1, full) for size, full in sizes):
                raise ValueError(f"a bias of {list(self.bias)} does not broadcast onto {list(self.shape)}")
        if self.layout == "channels_last" and len(self.batch) != 2:
            raise ValueError("the layout channels_last needs two batch dimensions")
        if self.dtype == "fp8" and (self.batch or self.n % 16 or self.k % 16 or self.bias not in (None, (self.n,))):
            raise ValueError("fp8 takes no batch, needs n and k to be multiples of 16, and takes only a bias of [n]")

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.batch, self.m, self.n)

    @property
    def matrices(self) -> int:
        return math.prod(self.batch)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.shape) * self.k

    @property
    def label(self) -> str:
        return f"{Path(self.suite).stem}/{self.name}"

    @property
    def identity(self) -> str:
        """The label, and a checksum of the fields that a product's bits depend on."""
        fields = astuple(replace(self, suite="", patterns=()))
        return f"{self.label} ({zlib.crc32(repr(fields).encode()):08x})"

    def describe(self) -> str:
        batch = f"batch {'x'.join(map(str, self.batch))}, " if self.batch else ""
        return f"{self.label} ({self.dtype}, {batch}m {self.m}, n {self.n}, k {self.k})"


def load_cases(suites: Sequence[str], only: Collection[str] = ()) -> list[Case]:
    cases = [case for suite in dict.fromkeys(suites) for case in load_suite(suite)]
    names = [case.name for case in cases]
    for name in only:
        if name not in names:
            raise InputError(f"no case {name} in {', '.join(suites)}{suggest(name, names)}")
    return [case for case in cases if not only or case.name in only]


def load_suite(suite: str) -> list[Case]:
    """`suite` is the name of a shipped suite, or a path."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    path = shipped.get(suite, Path(suite))
    if not path.exists():
        raise InputError(f"{suite}: no such file, and the shipped suites are {', '.join(shipped)}")
    document = read_yaml(path)
    if not isinstance(document, dict) or not isinstance(document.get("cases"), list) or not document["cases"]:
        raise InputError(f"{path}: a suite needs `cases:`, a list of one case or more")
    source = suite if suite in shipped else str(path.absolute())
    where = ""
    try:
        _fields(document, ("defaults", "cases"))
        where = "defaults: "
        defaults = _fields(document.get("defaults") or {}, _FIELDS)
        cases = []
        for number, entry in enumerate(document["cases"], 1):
            where = f"case {number}: "
            cases += _cases({"name": f"case{number}", **defaults, **_fields(entry, _FIELDS)}, source)
    except ValueError as error:
        raise InputError(f"{path}: {where}{error}") from error
    name, count = Counter(case.name for case in cases).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} cases are named {name}")
    return cases


def _fields(entry: Any, known: Sequence[str]) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ValueError(f"expected fields such as m, n and k, not {entry!r}")
    for key in entry:
        if key not in known:
            raise ValueError(f"unknown field {key}{suggest(str(key).lower(), known)}")
    return entry


def _cases(entry: dict[str, Any], suite: str) -> list[Case]:
    """One case for each of the entry's dtypes."""
    name = entry["name"]
    if not isinstance(name, str) or not re.match(r"\w", name):
        raise ValueError(f"name must be text that begins with a letter or digit, not {name!r}")
    dtypes = [_TORCH_NAMES.get(word, word) for word in _words(entry, "dtype", (*DTYPES, *_TORCH_NAMES), ["fp32"])]
    layout, *more_layouts = _words(entry, "layout", LAYOUTS, ["contiguous"])
    if more_layouts:
        raise ValueError("a case has one layout")
    return [
        Case(
            name=f"{name}-{dtype}" if len(dtypes) > 1 else name,
            suite=suite,
            batch=_shape(entry, "batch"),
            m=_size("m", entry.get("m")),
            n=_size("n", entry.get("n")),
            k=_size("k", entry.get("k")),
            bias=_shape(entry, "bias") or None,
            dtype=dtype,
            trans_a=_truth(entry, "trans_a"),
            trans_b=_truth(entry, "trans_b"),
            layout=layout,
            patterns=tuple(_words(entry, "patterns", ALL_PATTERNS, PATTERNS)),
        )
        for dtype in dtypes
    ]


def _size(field: str, text: Any) -> int:
    if text is None:
        raise ValueError(f"{field} is missing")
    if not re.fullmatch(r"[1-9](_?[0-9]){0,17}", str(text).strip()):
        raise ValueError(f"{field} must be a whole number above 0, not {text!r}")
    return int(text)


def _shape(entry: dict[str, Any], field: str) -> tuple[int, ...]:
    """From [4, 2], 4x2 or 4."""
    given = entry.get(field) or []
    return tuple(_size(field, size) for size in (given if isinstance(given, list) else str(given).split("x")))


def _truth(entry: dict[str, Any], field: str) -> bool:
    word = str(entry.get(field) or "false").lower()
    if word not in _TRUTH:
        raise ValueError(f"{field} must be true or false, not {entry[field]!r}")
    return _TRUTH[word]


def _words(entry: dict[str, Any], field: str, known: Sequence[str], default: Sequence[str]) -> list[str]:
    given = entry.get(field, list(default))
    words = [str(word).strip().lower() for word in (given if isinstance(given, list) else [given])]
    if not words or not set(words) <= set(known):
        raise ValueError(f"{field} must be among {', '.join(known)}, not {given!r}")
    return words
