"""What the error counters of device memory mean. Standard library only: the bare verifier imports this."""

from fleetvet.records import Severity

LIFETIME_ERRORS = "gpu_uncorrected_ecc_lifetime"
RESET_OR_REPLACE = "Drain the node and reset the GPU; replace it if the errors return."

# By metric, for a count above zero: the severity, what to say of the device, and the action.
BAD_COUNTERS: dict[str, tuple[Severity, str, str]] = {
    "gpu_uncorrected_ecc": ("fail", "has had uncorrectable ECC errors since the driver was loaded", RESET_OR_REPLACE),
    "gpu_remap_failure": ("fail", "could not remap a bad row of its memory", "Drain the node and replace the GPU."),
    "gpu_remap_pending": ("warn", "has a bad row of memory that is not yet remapped", "Reset the GPU when it is idle."),
}
