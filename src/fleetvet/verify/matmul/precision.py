"""What each dtype can hold exactly, and which devices have it."""

from typing import NamedTuple

import torch


class Precision(NamedTuple):
    dtype: torch.dtype  # of the result, and of the operands until they are multiplied
    input_bits: int  # the significand of an operand, with its leading bit
    exact_up_to: int  # no sum of whole numbers is rounded below this, whatever its order
    lowest_exponent: int  # of an operand that is a normal number
    widest_exponent: int  # operands from 2^-this to 2^this have products that are normal numbers
    drift: float  # what each term of a long sum may lose, as a share of the sum


# Tensor cores truncate when they align their terms. So tf32 leaves two bits of fp32 spare, and long sums drift.
PRECISIONS = {
    "fp64": Precision(torch.float64, 53, 1 << 53, -1022, 480, 2.0**-54),
    "fp32": Precision(torch.float32, 24, 1 << 24, -126, 55, 2.0**-25),
    "tf32": Precision(torch.float32, 11, 1 << 22, -126, 55, 2.0**-24),
    "fp16": Precision(torch.float16, 11, 1 << 11, -14, 7, 2.0**-24),
    "bf16": Precision(torch.bfloat16, 8, 1 << 8, -126, 55, 2.0**-24),
    "fp8": Precision(torch.bfloat16, 4, 1 << 8, -6, 6, 2.0**-17),  # E4M3 operands; Ada and Hopper sum them in 14 bits
}


def has_dtype(device: torch.device, dtype: str) -> bool:
    if device.type == "cpu":
        return dtype != "tf32"
    if dtype == "tf32":
        return torch.cuda.is_tf32_supported()
    if dtype == "bf16":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if dtype == "fp8" and torch.version.hip:
        return _architecture(device).startswith(("gfx94", "gfx95", "gfx120"))
    return dtype != "fp8" or torch.cuda.get_device_capability(device) >= (8, 9)


def bits_of_a(device: torch.device, dtype: str) -> int:
    """The significand of A for which products are exact.

    MI350 makes TF32 from the bf16 halves of its operands and leaves out low times low, so A must have no low half.
    """
    is_emulated = dtype == "tf32" and _architecture(device).startswith(("gfx95", "gfx125"))
    return PRECISIONS["bf16" if is_emulated else dtype].input_bits


def fp8_dtype(device: torch.device) -> torch.dtype:
    """MI300 has its own E4M3."""
    return torch.float8_e4m3fnuz if _architecture(device).startswith("gfx94") else torch.float8_e4m3fn


def _architecture(device: torch.device) -> str:
    """AMD's name for it, or "" for any other device."""
    is_amd = device.type == "cuda" and torch.version.hip
    return str(torch.cuda.get_device_properties(device).gcnArchName) if is_amd else ""
