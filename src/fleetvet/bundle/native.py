"""fleetvet's own bundles: saving, loading and running them."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import torch

from fleetvet.bundle import archive
from fleetvet.bundle.archive import Leaf, Manifest, StoredCase
from fleetvet.bundle.compare import CaseResult, Expected, Value, judge_case, type_of
from fleetvet.support.atomic import replacing
from fleetvet.support.errors import InputError


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    programs: dict[int, bytes]  # of torch.export; each takes and returns flat leaves
    tensors: dict[str, torch.Tensor]  # every leaf, scalars too, by `leaf_key`


def leaf_key(case: StoredCase, role: str, position: int) -> str:
    return f"{case.method}/{case.number}/{role}/{position}"


def save_bundle(bundle: Bundle, path: str | Path) -> None:
    members = {
        archive.MANIFEST: bundle.manifest.to_json().encode(),
        archive.TENSORS: _safetensors().save(bundle.tensors),
        **{archive.program_name(number): program for number, program in bundle.programs.items()},
    }
    with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as file:
        for name, content in members.items():
            file.writestr(zipfile.ZipInfo(name), content)


def load_bundle(path: str | Path, sha256: str | None = None) -> Bundle:
    """Running a bundle runs its code: give `sha256` unless the file is your own."""
    return parse_bundle(archive.read_pinned(Path(path), sha256), Path(path))


def parse_bundle(content: bytes, path: Path) -> Bundle:
    if archive.is_bpte(content):
        raise InputError(f"{path}: an ExecuTorch bundled program; run it with `fleetvet bundle run`")
    manifest, members = archive.unpack(content, path)
    programs = {case.program: members[archive.program_name(case.program)] for case in manifest.cases}
    load_tensors = _safetensors().load
    try:
        bundle = Bundle(manifest, programs, load_tensors(members[archive.TENSORS]))
        for case in manifest.cases:
            _values(bundle, case, "inputs", case.inputs)
            _values(bundle, case, "expected", case.expected or ())
        for program in programs.values():
            torch.export.load(io.BytesIO(program))
    except Exception as error:  # neither loader raises a specific error for bad bytes
        versions = f"made with torch {manifest.torch}, loaded with {torch.__version__}"
        raise InputError(f"{path}: a damaged or incompatible bundle ({versions}): {error!r}") from error
    return bundle


def run_bundle(bundle: Bundle, device: str = "cpu") -> list[CaseResult]:
    # By default cuDNN convolves fp32 in TF32, which would fail a sound GPU.
    with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
        return list(run_cases(bundle, device))


def run_cases(bundle: Bundle, device: str) -> Iterator[CaseResult]:
    """Every case starts from the state that was bundled."""
    from torch.export.passes import move_to_device_pass

    loaded = None
    for case in bundle.manifest.cases:
        if case.program != loaded:
            program = move_to_device_pass(torch.export.load(io.BytesIO(bundle.programs[case.program])), device)
            module, loaded = program.module(), case.program
            state = [(buffer, buffer.clone()) for buffer in module.buffers()]
        with torch.no_grad():
            for buffer, bundled in state:
                buffer.copy_(bundled)
            actual = module(*copies_on(device, _values(bundle, case, "inputs", case.inputs)))
        leaves = case.expected or ()
        values = _values(bundle, case, "expected", leaves)
        expected = [Expected(leaf.name, value, leaf.tolerance) for leaf, value in zip(leaves, values, strict=True)]
        yield judge_case(case.method, case.number, expected, actual)


def copies_on(device: str, values: Sequence[Value]) -> list[Value]:
    """Copies, because a model may change its inputs in place."""
    return [
        value.detach().to(device, copy=True).contiguous() if isinstance(value, torch.Tensor) else value
        for value in values
    ]


def _values(bundle: Bundle, case: StoredCase, role: str, leaves: Sequence[Leaf]) -> list[Value]:
    values: list[Value] = []
    for position, leaf in enumerate(leaves):
        tensor = bundle.tensors[key := leaf_key(case, role, position)]
        values.append(tensor.item() if leaf.type in archive.SCALARS else tensor)
        if type_of(values[-1]) != leaf.type:
            raise ValueError(f"{key} is {type_of(values[-1])}, and the manifest says {leaf.type}")
    return values


def _safetensors() -> ModuleType:
    try:
        import safetensors.torch
    except ImportError as error:
        raise InputError("bundle files need safetensors, which is not installed: pip install safetensors") from error
    return safetensors.torch
