"""A GPU without one: tensors on `cuda` are fake tensors, which have a device, a dtype and a layout, but no data.

So the GPU's branches run at their real sizes. Whatever is read back is zero, and whatever is compared is equal.
"""

import ctypes
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
GPUS = {  # compute capability or AMD's architecture, and GiB
    "T4": ((7, 5), 15),
    "H100": ((9, 0), 79),
    "MI300X": ("gfx942:sramecc+:xnack-", 191),
}
_CUDA, _META, _DEVICE_TYPES = 1, 14, 21  # of c10::DeviceType


class FakeGpu(TorchDispatchMode):
    """Tensors on the host stay real."""

    def __init__(self):
        super().__init__()
        self.fake = FakeTensorMode(allow_non_fake_inputs=True)
        self.operators = set()  # each that ran on the GPU, with the dtype of its first tensor
        self.calls = Counter()  # of the functions of torch.cuda

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        leaves = tree_leaves((args, kwargs))
        goes_to = torch.device(kwargs["device"]).type if kwargs.get("device") else None
        if goes_to != "cuda" and not any(isinstance(leaf, FakeTensor) for leaf in leaves):
            return operator(*args, **kwargs)
        if operator is aten._to_copy.default and goes_to == "cpu":
            return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        if operator is aten.copy_.default and args[0].is_cpu:
            return args[0]
        if operator is aten.equal.default:
            assert (args[0].device, args[0].shape, args[0].dtype) == (args[1].device, args[1].shape, args[1].dtype)
            result = True
        elif operator is aten._local_scalar_dense.default:
            result = 0
        else:
            with self.fake:
                result = operator(*args, **kwargs)
        if tensors := [leaf for leaf in (*leaves, result) if isinstance(leaf, torch.Tensor)]:
            self.operators.add((operator, tensors[0].dtype))
        return result


def _driver(model):
    """The answers of torch.cuda. These calls are all that the verifier leaves to a real GPU."""
    kind, gib = GPUS[model]
    capability, architecture = ((9, 4), kind) if isinstance(kind, str) else (kind, "")
    identity = {"name": model, "uuid": "u", "pci_domain_id": 0, "pci_bus_id": 0x4B, "pci_device_id": 0}
    return {
        "init": None,
        "device_count": 1,
        "get_device_properties": SimpleNamespace(
            multi_processor_count=132, is_integrated=0, gcnArchName=architecture, **identity
        ),
        "get_device_capability": capability,
        "is_bf16_supported": capability >= (8, 0),
        "is_tf32_supported": capability >= (8, 0),
        "set_device": None,
        "mem_get_info": ((gib - 1) << 30, gib << 30),
        "empty_cache": None,
        "synchronize": None,
    }


DRIVER_CALLS = frozenset(_driver("H100"))


@contextmanager
def _device_guard():
    """Indexing asks for a guard of the tensor's device, and a CPU build has none for CUDA. Meta's does nothing."""
    c10 = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * _DEVICE_TYPES).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    before, guards[_CUDA] = guards[_CUDA], guards[_META]
    try:
        yield
    finally:
        guards[_CUDA] = before


@contextmanager
def fake_gpu(model):
    gpu = FakeGpu()

    def answering(name, answer):
        return lambda *_, **__: gpu.calls.update([name]) or answer

    stand_ins = [
        *(mock.patch.object(torch.cuda, name, answering(name, answer)) for name, answer in _driver(model).items()),
        mock.patch.object(torch.cuda, "_lazy_init"),
        mock.patch.object(torch.version, "hip" if model.startswith("MI") else "cuda", "7.0"),
        mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor),
        # Autograd's engine wants a real device's streams.
        mock.patch.object(torch, "enable_grad", nullcontext),
        mock.patch.object(torch.autograd, "grad", lambda _, tensors: list(map(torch.empty_like, tensors))),
    ]
    with ExitStack() as stack:
        for context in (*stand_ins, _device_guard(), torch.no_grad(), gpu):
            stack.enter_context(context)
        yield gpu
