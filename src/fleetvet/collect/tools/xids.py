"""What NVIDIA's Xid errors mean for a node."""

from typing import NamedTuple

from fleetvet.records import Severity


class Meaning(NamedTuple):
    severity: Severity
    what: str
    action: str


RESET = "Drain the node and reset the GPU; replace it if the error returns."
REPLACE = "Drain the node and replace the GPU."
RESEAT = "Drain the node and power-cycle it; reseat or replace the GPU if the error returns."
_WHEN_IDLE = "Reset the GPU when it is idle; have it tested if the error returns."
_APPLICATION = "Debug the application. Test the GPU only if unrelated jobs cause it too."

_XIDS = {
    13: Meaning("info", "an application's fault in the graphics engine", _APPLICATION),
    31: Meaning("info", "an application's page fault", _APPLICATION),
    43: Meaning("info", "an application's fault that stopped its channel", _APPLICATION),
    45: Meaning("info", "the clean-up after an application was ended", _APPLICATION),
    68: Meaning("info", "an application's fault in the video decoder", _APPLICATION),
    48: Meaning("fail", "a double-bit ECC error", RESET),
    62: Meaning("fail", "a halt of the micro-controller", RESET),
    63: Meaning("warn", "a row of memory marked for remapping", _WHEN_IDLE),
    64: Meaning("fail", "a failure to remap a row of memory", REPLACE),
    74: Meaning("fail", "an NVLink error", RESET),
    79: Meaning("fail", "the GPU has fallen off the bus", RESEAT),
    92: Meaning("warn", "a high rate of single-bit ECC errors", _WHEN_IDLE),
    94: Meaning("warn", "a contained memory error", _WHEN_IDLE),
    95: Meaning("fail", "an uncontained memory error", RESET),
    109: Meaning("warn", "a time-out in a context switch", _WHEN_IDLE),
    110: Meaning("fail", "a security fault", RESEAT),
    119: Meaning("fail", "a time-out of the GPU's system processor", RESET),
    120: Meaning("fail", "an error of the GPU's system processor", RESET),
    140: Meaning("fail", "an unrecovered ECC error", RESET),
    143: Meaning("fail", "a failure to initialise the GPU", RESET),
}
# The other codes by the immediate action in NVIDIA's catalogue: reset the GPU, restart the application, or none.
_NEED_RESET = {46, 136, 155, 156, 158}
_OF_APPLICATIONS = {11, 25, 39, 40, 41, 60, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89, *range(96, 106)}
_HARMLESS = {14, 37, 38, 44, 66, 67, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161}
_NVLINK_5 = range(144, 151)
_RECOVERY_ACTION = 154


def meaning_of(code: int, details: str) -> Meaning:
    if code in _NVLINK_5:
        return _XIDS[74] if " Fatal" in details else Meaning("warn", "an NVLink error that was not fatal", _WHEN_IDLE)
    if code == _RECOVERY_ACTION:
        if "None" in details.rpartition(" to ")[2]:
            return Meaning("info", "the driver no longer asks for a recovery", "")
        return Meaning("fail", "the driver asks for a reset or a reboot", RESET)
    if code in _NEED_RESET:
        return Meaning("fail", "an error that only a reset clears", RESET)
    if code in _OF_APPLICATIONS:
        return Meaning("info", "an error that ends only the application", _APPLICATION)
    if code in _HARMLESS:
        return Meaning("info", "an event that needs no action", "")
    return _XIDS.get(code, Meaning("warn", "an error of the driver or the device", _WHEN_IDLE))
