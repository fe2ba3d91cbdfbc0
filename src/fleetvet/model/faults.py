"""The checks, and what a failure of each says about the hardware. The bare verifier imports this."""

from typing import Literal

from fleetvet.records import Finding

# A wrong result comes and goes, and an error stays in a log or counter until a reset. A rerun settles neither.
FaultKind = Literal["wrong result", "error", "failed test"]

CORRECTNESS_CHECKS = ("matmul", "soak", "bundle", "memory", "transfer", "all-reduce", "correctness")
LAUNCH, COVERAGE, STORE = "launch", "coverage", "store"  # a node gave no answer; a change is untested; damage
CHECKS = (
    *CORRECTNESS_CHECKS,
    *("peers", "rules", "groups", "shared-loss", "sliding", "before-after", "straggler", "flapping"),
    *("benchmark", "dcgm", "health", "devices", "measure", "settings", "configuration", "skipped", "passive", "busy"),
    *("missing", "evidence", "ignored", "trace", "collect", "age", "reference", LAUNCH, COVERAGE, STORE),
    *("spec", "published"),
)

# DCGM's check of a link that may be down by design. The diagnosis makes it a `dcgm` finding, by the node's peers.
UNLESS_USUAL = "dcgm-link"
DEVICE_IDS = "gpu_device_ids"  # an attribute: the PCI device ids of a node's GPUs, which tell their model

VOLATILE_ERRORS, LIFETIME_ERRORS = "gpu_uncorrected_ecc", "gpu_uncorrected_ecc_lifetime"
FROM_BOOT = "from_boot"  # a kernel log's metric: it goes back to the boot, so no error since then is missing


def kind_of(failure: Finding) -> FaultKind:
    if failure.check in CORRECTNESS_CHECKS:
        return "wrong result"
    is_slow_link = (failure.value or 0) < (failure.reference or 0)  # a count of errors is above its reference
    return "error" if failure.check == "health" and not is_slow_link else "failed test"
