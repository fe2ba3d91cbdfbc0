"""Matmuls in the arithmetic of each GPU architecture, bit for bit, from the package mmasim."""

import sys
from types import ModuleType

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from verify import faults

# This module compiles C++ when it is imported. Only fp32 and fp64 need it, whose multiply-add a CPU has too.
sys.modules.setdefault("mmasim.arithmetic.fma", ModuleType("fma"))

from mmasim.amd import MFMA  # noqa: E402
from mmasim.nv_ptx import MMA, WGMMA, TCGen05MMA  # noqa: E402

_MMA = {"fp16": "m16n8k16.f32.f16.f16.f32", "bf16": "m16n8k16.f32.bf16.bf16.f32", "tf32": "m16n8k8.f32.tf32.tf32.f32"}
_WIDE = {"fp16": "k16.f32.f16.f16", "bf16": "k16.f32.bf16.bf16", "tf32": "k8.f32.tf32.tf32", "fp8": "k32.f32.e4m3.e4m3"}
_CDNA3 = {"fp16": "16_f16", "bf16": "16_bf16", "tf32": "8_xf32", "fp8": "32_fp8_fp8"}
INSTRUCTIONS = {
    ("V100", "fp16"): MMA("Volta", "m8n8k4.f32.f16.f16.f32"),
    ("T4", "fp16"): MMA("Turing", "m16n8k8.f32.f16.f16.f32"),
    **{("A100", dtype): MMA("Ampere", name) for dtype, name in _MMA.items()},
    ("L40S", "fp8"): MMA("Ada Lovelace", "m16n8k32.f32.e4m3.e4m3.f32"),
    **{("H100", dtype): WGMMA("Hopper", f"m64n8{name}") for dtype, name in _WIDE.items()},
    **{("B200", dtype): MMA("Blackwell", name) for dtype, name in _MMA.items()},
    ("B200", "fp8"): TCGen05MMA("Blackwell", "m64n8k32.kind::f8f6f4.f32.e4m3.e4m3"),
    ("MI100", "fp16"): MFMA("CDNA1", "f32_16x16x16f16"),
    ("MI250", "fp16"): MFMA("CDNA2", "f32_16x16x16f16"),
    ("MI250", "bf16"): MFMA("CDNA2", "f32_16x16x16bf16_1k"),
    **{("MI300X", dtype): MFMA("CDNA3", f"f32_16x16x{name}") for dtype, name in _CDNA3.items()},
}


class TensorCores(TorchDispatchMode):
    """Sums in fp32 as `instruction` does, in `splits` parts of k; adds the bias, and rounds once to the result."""

    def __init__(self, instruction, splits=1):
        super().__init__()
        self.instruction, self.splits = instruction, splits

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket is faults.aten._scaled_mm:
            a, b, _, _, bias, _, dtype = args
            return self.multiply([] if bias is None else [bias], a, b).to(dtype)
        if operator.overloadpacket in faults.MATMULS:
            *bias, a, b = args
            return self.multiply(bias, a, b).to(a.dtype)
        return operator(*args, **(kwargs or {}))

    def multiply(self, bias, a, b):
        padding = (0, -a.shape[-1] % (self.instruction.k * self.splits))
        rows, columns = (torch.nn.functional.pad(side.float(), padding) for side in (a, b.mT))
        pairs = torch.broadcast_tensors(rows[..., :, None, :], columns[..., None, :, :])
        rows, columns = (side.unflatten(-1, (self.splits, -1)).to(self.instruction.a_type) for side in pairs)
        sums = self.instruction.dpa(rows, columns, torch.zeros(rows.shape[:-1])).sum(-1)
        return sum((one.float() for one in bias), start=sums)
