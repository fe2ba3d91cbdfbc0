# The Xid errors of NVIDIA's driver. docs/faults.md explains the fields.

- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  faults:
    # Wordings that change what a code means.
    - {name: xid_154_none, code: 154, when: to 0x0, means: a recovery that is no longer needed, severity: info, remedy: none}
    - {name: xid_nvlink_nonfatal, code: [144, 145, 146, 147, 148, 149, 150], when: Nonfatal, means: an NVLink error that was not fatal, severity: warn, remedy: reset, departs: "NVIDIA ignores most of these, but they can end a job."}

# The GPU or the node must be restarted.
- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  severity: fail
  remedy: reset
  faults:
    - {code: 46, means: a GPU that stopped answering}
    - {code: 48, means: a double-bit ECC error}
    - {code: 54, means: a missing power cable, remedy: reseat}
    - {code: 62, means: a halt of the micro-controller}
    - {code: 64, means: a failure to remap a row of memory, remedy: replace, departs: "NVIDIA asks for a reset first, but a failed remap qualifies the GPU for return."}
    - {code: 74, means: an NVLink error}
    - {code: 79, means: the GPU has fallen off the bus, remedy: reseat}
    - {code: 95, means: an uncontained memory error}
    - {code: 109, means: a time-out in a context switch}
    - {code: 110, means: a security fault, remedy: reseat}
    - {code: 119, means: a time-out of the GPU's system processor}
    - {code: 120, means: an error of the GPU's system processor}
    - {code: 136, means: an NVLink that could not be trained}
    - {code: 140, means: an unrecovered ECC error}
    - {code: 143, means: a failure to initialise the GPU}
    - {code: [144, 145, 146, 147, 148, 149, 150], means: an NVLink error}
    - {code: 154, means: the driver asks for a reset or a reboot}
    - {code: 155, means: an NVLink that software took down}
    - {code: 156, means: a unit of the GPU that was retired}
    - {code: 158, means: a fatal time-out in the GPU}

# Only the application ends.
- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  severity: info
  remedy: program
  faults:
    - {code: 8, means: an application's channel that timed out}
    - {code: [11, 25, 32], means: an application's bad stream of commands}
    - {code: [13, 69], means: an application's fault in the graphics engine}
    - {code: 31, means: an application's page fault}
    - {code: [39, 40, 41, 70, 71, 72, 75, 76, 77, 85, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135], means: an application's fault in a copy engine}
    - {code: 43, means: an application's fault that stopped its channel}
    - {code: 45, means: the clean-up after an application was ended}
    - {code: [60, 68, 83, 84, 88, 89, 96, 97, 98], means: an application's fault in a video engine}
    - {code: 80, means: damaged data that reached the GPU}
    - {code: [82, 99, 100, 101, 102, 103, 104, 105], means: an application's fault in a JPEG engine}
    - {code: [86, 139], means: an application's fault in the optical-flow engine}
    - {code: 137, means: an application's forbidden access over NVLink}

# Nothing is to be done.
- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  severity: info
  remedy: none
  faults:
    - {code: [14, 106, 107], means: a test message}
    - {code: [37, 38], means: an error of the driver's firmware that needs no action}
    - {code: 44, means: a fault in a context switch that needs no action}
    - {code: [66, 67], means: a wrong access by the driver}
    - {code: 93, means: more writes to the InfoROM than planned}
    - {code: 108, means: an address that a peer could not translate}
    - {code: 121, means: a corrected error on the link to the CPU}
    - {code: 141, means: an error on CUDA's fast path}
    - {code: [152, 153], means: an error of the deep-learning accelerator}
    - {code: [157, 161], means: a unit that could not be retired}
    - {code: 160, means: a memory channel that was retired}

- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  severity: warn
  remedy: reset
  faults:
    - {code: 63, means: a row of memory marked for remapping, departs: The row stays in use until the GPU is reset.}
    - {code: 92, means: a high rate of single-bit ECC errors, departs: Memory that needs this much correcting is worth watching.}
    - {code: 94, means: a contained memory error, departs: "Only one application ended, but the memory was at fault."}
    - {code: 159, means: an error on the coherent link to the CPU, departs: "It needs a reset only with unified memory, which a log does not show."}

- source: NVIDIA's Xid catalogue, October 2025
  part: gpu
  severity: unknown
  faults:
    - {code: 78, means: a virtual GPU that could not start, remedy: set-up}
    - {code: 142, means: an error of a video encoder, remedy: retest}
    - {code: 151, means: a key of confidential computing that was not renewed, remedy: reboot}
    - means: an error that current GPUs do not report
      remedy: retest
      code: [1, 2, 3, 4, 5, 6, 7, 9, 10, 12, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 27, 28, 29, 30, 33, 34, 35, 36, 42, 47, 49, 50,
             51, 52, 53, 55, 56, 57, 58, 59, 61, 65, 73, 81, 87, 90, 91, 111, 112, 113, 114, 115, 116, 117, 118, 122, 123, 124, 125, 138]

# The catalogue gives no action for these, or does not have them yet. Each is rated like the older code of its kind.
- source: nverror.h of NVIDIA's driver 595.45
  part: gpu
  faults:
    - {code: [162, 163], means: power smoothing that was turned on or off, severity: info, remedy: none}
    - {code: [164, 165], means: a power-smoothing circuit near or at the end of its life, severity: warn, remedy: inspect}
    - {code: [166, 170], means: an error of NVLink's encryption, severity: unknown, remedy: retest}
    - {code: 167, means: a fatal time-out on PCIe, severity: fail, remedy: reseat}
    - {code: 168, means: a GPU with less memory than it should have, severity: warn, remedy: inspect}
    - {code: 169, means: a halt of the security micro-controller, severity: fail, remedy: reset}
    - {code: 171, means: an uncorrectable error in the GPU's main memory, severity: fail, remedy: reset}
    - {code: 172, means: an uncorrectable error in the GPU's on-chip memory, severity: fail, remedy: reset}
    - {code: 173, means: a fatal failure of the link to the CPU, severity: fail, remedy: reboot}
    - {code: 174, means: a process that was ended, severity: info, remedy: none}
    - {code: 175, means: an error of the memory system, severity: unknown, remedy: retest}
    - {code: 176, means: corrected errors on PCIe, severity: warn, remedy: reseat}
