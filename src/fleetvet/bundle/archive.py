"""The bundle file format: what can be read without torch and without running the bundle's code."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from fleetvet.support.errors import InputError
from fleetvet.support.limits import (
    BUNDLE_FILE,
    BUNDLE_MEMBERS,
    JSON_FILE,
    Limit,
    check_unpacking,
    read_file,
    read_within,
)

FORMAT = 1
MANIFEST = "manifest.json"
TENSORS = "cases.safetensors"
SCALARS = ("int", "bool", "float")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Tolerance:
    """A float matches if |actual - expected| <= atol + rtol |expected|. Integers and bools must be equal."""

    rtol: float
    atol: float

    def __post_init__(self) -> None:
        if not (0 <= self.rtol < math.inf and 0 <= self.atol < math.inf):
            raise ValueError(f"a tolerance must be finite and not negative, not rtol {self.rtol}, atol {self.atol}")


EXACT = Tolerance(0, 0)


@dataclass(frozen=True)
class Leaf:
    name: str  # its path in the nested outputs, such as ['logits'][0]
    type: str  # one of SCALARS, or a tensor's dtype and shape: float32[2, 8]
    tolerance: Tolerance = EXACT  # matters for an expected output


@dataclass(frozen=True)
class StoredCase:
    method: str
    number: int  # within its method, from 0
    program: int
    inputs: list[Leaf]
    expected: list[Leaf] | None


@dataclass(frozen=True)
class Manifest:
    torch: str
    cases: list[StoredCase]

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)


class Summary(NamedTuple):
    sha256: str
    manifest: Manifest | None  # None for ExecuTorch's format


def program_name(number: int) -> str:
    return f"programs/{number}.pt2"


def is_bpte(content: bytes) -> bool:
    return content[4:8] == b"BP08"


def inspect_file(path: Path, sha256: str | None = None) -> Summary:
    content = read_pinned(path, sha256)
    return Summary(hashlib.sha256(content).hexdigest(), None if is_bpte(content) else unpack(content, path)[0])


def read_pinned(path: Path, sha256: str | None) -> bytes:
    """The bytes that are hashed are the bytes that get loaded, so the file cannot be swapped in between."""
    content = read_file(path, BUNDLE_FILE)
    if sha256 is not None and (found := hashlib.sha256(content).hexdigest()) != sha256.lower():
        raise InputError(f"{path}: its SHA-256 is {found}, not the pinned {sha256}")
    return content


def unpack(content: bytes, path: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, and the members that it needs. Reading them checks their CRCs."""
    if not content.startswith(b"PK"):
        raise InputError(f"{path}: neither a fleetvet bundle nor an ExecuTorch bundled program (BP08)")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            BUNDLE_MEMBERS.check(len(archive.infolist()))
            BUNDLE_FILE.check(unpacked := sum(member.file_size for member in archive.infolist()))
            check_unpacking(len(content), unpacked)
            manifest = _parse_manifest(_read_member(archive, MANIFEST, JSON_FILE), path)
            names = {TENSORS, *(program_name(case.program) for case in manifest.cases)}
            return manifest, {name: _read_member(archive, name, BUNDLE_FILE) for name in names}
    except _DAMAGE as error:
        raise InputError(f"{path}: a damaged bundle: {error}") from error


def _read_member(archive: zipfile.ZipFile, name: str, limit: Limit) -> bytes:
    """zipfile enforces a member's stated size only if it is stored or deflated, and read in pieces."""
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(name) as member:
        return read_within(member, limit)


def _parse_manifest(text: bytes, path: Path) -> Manifest:
    document = json.loads(text)
    if document["format"] != FORMAT:
        raise InputError(f"{path}: a bundle of format {document['format']}; this fleetvet reads format {FORMAT}")
    cases = []
    for case in document["cases"]:
        inputs = [Leaf(leaf["name"], leaf["type"]) for leaf in case["inputs"]]
        expected = [Leaf(leaf["name"], leaf["type"], Tolerance(**leaf["tolerance"])) for leaf in case["expected"] or ()]
        cases.append(StoredCase(case["method"], case["number"], case["program"], inputs, expected or None))
    if not cases:
        raise ValueError("it has no cases")
    leaves = [leaf for case in cases for leaf in (*case.inputs, *(case.expected or ()))]
    texts = [document["torch"], *(case.method for case in cases), *(leaf.name + leaf.type for leaf in leaves)]
    "".join(texts).encode()  # raises unless all are text
    if any(type(number) is not int for case in cases for number in (case.number, case.program)):
        raise ValueError("a case or its program has no number")
    return Manifest(document["torch"], cases)
