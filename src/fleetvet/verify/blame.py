"""Whether a job that stopped shows its device to be faulty. Only a sign of bad hardware drains a node."""

from typing import NamedTuple

from fleetvet.model import catalogue
from fleetvet.model.catalogue import Fault
from fleetvet.support.errors import InputError

FIX_SETUP = "Put the cause right and verify the node again."
_CHECK_LIBRARIES = (
    "Check that torch, its libraries (LD_LIBRARY_PATH) and the driver fit together, and read the kernel log. "
    "Then verify the node again."
)
# A bug gives these too, but then on every device that runs the same kernels.
_KERNEL_CRASHES = ("launch_failure", "bad_instruction", "bad_access", "cuda_contained", "gpu_hang")
_LONGEST_LINE = 500


class Stopped(NamedTuple):
    """Why a job did not reach its end."""

    reason: str
    blames_device: bool = True  # False for too little memory, a missing library or a bad file
    fault: Fault | None = None  # what the catalogue knows of it

    @property
    def is_kernel_crash(self) -> bool:
        return bool(self.fault and self.fault.name in _KERNEL_CRASHES)

    @property
    def is_victim(self) -> bool:
        """It stopped because another process had."""
        return bool(self.fault and self.fault.cause == "elsewhere")

    def action(self, drain: str) -> str:
        """The advice to give. `drain` is used if the device is blamed and the catalogue has no remedy."""
        fault = self.fault
        if self.blames_device:
            return fault.action if fault and fault.severity == "fail" else drain
        if fault and (fault.advice or fault.cause == "set-up"):
            return fault.action
        return _CHECK_LIBRARIES if fault else FIX_SETUP  # the catalogue's words are about a user's program


def explain(error: Exception) -> Stopped:
    if isinstance(error, InputError):
        return Stopped(str(error), blames_device=False)
    fault = catalogue.table("job").match(str(error))
    return Stopped(f"{type(error).__name__}: {gist(error)}", bool(fault and fault.severity == "fail"), fault)


def explain_crash(reason: str, output: str) -> Stopped:
    """A process that dies at work blames its device, unless its last `output` has a known cause."""
    fault = catalogue.table("job").match(output)
    return Stopped(reason, not fault or fault.severity == "fail", fault)


def gist(error: BaseException) -> str:
    """The first line, without torch's advice on debugging; and the cause, which NCCL gives last."""
    first, _, rest = str(error).strip().partition("\n")
    cause = rest.partition("Last error:")[2].strip().partition("\n")[0]
    return first[:_LONGEST_LINE] + (f"; last error: {cause[:_LONGEST_LINE]}" if cause else "")
