"""ExecuTorch's bundled programs, run by its runtime on the host. We compare the outputs: its check lets NaN pass.

Damaged bytes can crash that runtime, so call this in a child process only.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from fleetvet.bundle.archive import Tolerance
from fleetvet.bundle.compare import CaseResult, Expected, Value, judge_case
from fleetvet.support.errors import InputError
from fleetvet.support.extras import how_to_install

TOLERANCE = Tolerance(rtol=1e-5, atol=1e-8)  # ExecuTorch's default; its format stores none


def run_bpte(content: bytes, path: Path) -> Iterator[CaseResult]:
    """Load the program now; each case runs when its result is requested."""
    try:
        from executorch.devtools.bundled_program.serialize import deserialize_from_flatbuffer_to_bundled_program
        from executorch.runtime import Runtime, Verification
    except ImportError as error:
        raise InputError(f"{path}: needs ExecuTorch ({error}){how_to_install('bpte')}") from error
    try:
        bundled = deserialize_from_flatbuffer_to_bundled_program(content)
        program = Runtime.get().load_program(bundled.program, verification=Verification.InternalConsistency)
        cases = [
            (suite.method_name, number, list(map(_value, case.inputs)), list(map(_value, case.expected_outputs)))
            for suite in bundled.method_test_suites
            for number, case in enumerate(suite.test_cases)
        ]
        methods = {name: program.load_method(name) for name in {case[0] for case in cases}}
    except Exception as error:  # from flatc, the JSON that it writes, or the runtime
        cause = "its flatbuffer cannot be read" if "flatc" in str(error) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}: a damaged ExecuTorch bundled program: {cause[:200]}") from error
    if not cases:
        raise InputError(f"{path}: it has no cases")

    def results(_keep_alive: object) -> Iterator[CaseResult]:
        for method, number, inputs, outputs in cases:
            expected = [Expected("", value, TOLERANCE) for value in outputs]
            yield judge_case(method, number, expected, methods[method].execute(inputs))

    return results((bundled, program))  # the methods point into these bytes


def _value(bundled: Any) -> Value:
    from executorch.exir.tensor import get_scalar_type

    leaf = bundled.val
    for field, scalar in (("int_val", int), ("bool_val", bool), ("double_val", float)):
        if hasattr(leaf, field):
            return scalar(getattr(leaf, field))
    dtype, sizes, order = get_scalar_type(leaf.scalar_type), leaf.sizes, list(leaf.dim_order)
    if not (count := math.prod(sizes)):
        return torch.empty(sizes, dtype=dtype)
    # The data lie in this order, outermost first: [0, 2, 3, 1] is channels-last.
    stored = torch.frombuffer(bytearray(leaf.data), dtype=dtype, count=count).view([sizes[dim] for dim in order])
    return stored.permute([order.index(dim) for dim in range(len(order))])
