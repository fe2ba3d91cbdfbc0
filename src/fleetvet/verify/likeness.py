"""What decides the bits of a rounded result. Devices are compared only where all of it is the same."""

import hashlib
import os
import re

import numpy as np
import torch

from fleetvet.support.version import __version__
from fleetvet.verify import host
from fleetvet.verify.events import Device

_LIBRARIES = re.compile(r"blas|cudnn|cudart|libcuda\.|amdhip|miopen|aotriton|mkl|dnnl|libtorch|libm[.-]", re.IGNORECASE)
# These choose among kernels.
_VARIABLES = re.compile(
    r"CUBLAS|CUDNN|HIPBLAS|ROCBLAS|MIOPEN|TENSILE|PYTORCH_TUNABLEOP|DISABLE_ADDMM|CUDA_MPS_ACTIVE|HSA_(OVERRIDE|CU_MASK)"
    r"|TORCH_(BLAS|ALLOW|CUBLAS|CUDNN|ROCM|MKLDNN)|MKL_|DNNL_|ONEDNN_|OPENBLAS_|ATEN_"
)


def likeness_of(device: Device) -> str:
    facts: list[object] = [__version__, np.__version__, torch.__version__, torch.version.git_version]
    facts += sorted((name, value) for name, value in os.environ.items() if _VARIABLES.match(name))
    facts += sorted(library for library in host.loaded_libraries() if _LIBRARIES.search(library[0]))
    if device.kind == "gpu":
        facts += [device.model, device.multiprocessors, host.driver_version()]
    else:  # a CPU's libraries cut up a sum to suit its threads, instructions and caches
        facts += [torch.get_num_threads(), host.cpu_design()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
