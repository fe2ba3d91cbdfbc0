# DCGM's errors. docs/faults.md explains the fields. Its JSON gives an error's code, and its table only the words.
# One message may hold several errors, so the gravest come first.

- source: DCGM 4.6, its nvbandwidth plugin
  faults:
    - name: dcgm_gpu_busy
      code: 38
      when: memory copy utili  # older versions misspell the word
      sign: memory copy utili
      means: a GPU that was still busy
      part: gpu
      severity: unknown
      remedy: retest
      advice: Run the test again on the idle node.
      departs: It borrows the code of a count that rose too fast, but the test before it was only still running.

- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: gpu
  severity: fail
  remedy: reset
  faults:
    # Memory
    - {code: 4, means: double-bit ECC errors, sign: volatile double-bit ECC error}
    - {code: 57, means: a double-bit ECC error, sign: indicated that a double-bit ECC error}
    - {code: 106, means: too many double-bit ECC errors, sign: Detected *ecc_dbe*above the threshold}
    - {code: 103, means: double-bit ECC errors, sign: Detected *ecc_dbe}
    - {code: 105, means: too many single-bit ECC errors, sign: Detected *ecc_sbe*above the threshold}
    - {code: 102, means: single-bit ECC errors, sign: Detected *ecc_sbe}
    - {code: 6, means: a page of memory that waits to be retired, sign: pending retired page}
    - {code: 83, means: a double-bit error and a page that waits to be retired, sign: Pending page retirements together}
    - {code: 7, means: too many retired pages, remedy: replace, sign: or more retired pages}
    - {code: 8, means: pages that keep being retired, remedy: replace, sign: retired pages due to DBEs}
    - {code: 80, means: a failure to remap a row of memory, remedy: replace, sign: row remapping failed}
    - {code: 84, means: rows that were remapped after uncorrectable errors, sign: had uncorrectable memory errors}
    - {code: 85, means: a row of memory that waits to be remapped, sign: row remappings are pending}
    - {code: 132, means: too many remapped rows, remedy: replace, sign: uncorrectable row remap limit}
    - {code: 118, means: too many errors in on-chip memory, remedy: replace, sign: SRAM Threshold}
    - {code: 81, means: an uncontained memory error, sign: an uncontained error}
    - {code: 52, means: faulty memory, remedy: inspect, sign: faulty memory elements}
    - {code: 58, means: memory that lost what was written, remedy: inspect, sign: memory mismatch was detected}
    - {code: 79, means: a cache that lost what was written, remedy: inspect, sign: miscompare failure}
    - {code: 111, means: results that are not numbers, remedy: inspect, sign: NaN-value memory elements}
    - {code: 9, means: a corrupt InfoROM, remedy: inspect, sign: corrupt InfoROM}
    # PCIe
    - {code: 3, means: a high rate of PCIe replays, remedy: reseat, sign: PCIe replays per minute}
    - {code: 98, means: PCIe replays on the host's side, remedy: reseat, sign: host-side PCIe replay}
    - {code: 107, means: too many PCIe replays, remedy: reseat, sign: Detected *pcie_replay*above the threshold}
    - {code: 104, means: PCIe replays, remedy: reseat, sign: Detected *pcie_replay}
    - {code: 30, means: too little bandwidth, remedy: reseat, sign: minimum required bandwidth}
    - {code: 31, means: too high a latency, remedy: reseat, sign: maximum allowed latency}
    - {code: 120, means: the GPU has fallen off the bus, remedy: reseat, sign: fallen off the bus}
    # Between GPUs
    - {code: 113, means: a wrong copy from a peer over PCIe, remedy: inspect, sign: unsuccessfully written to*over PCIe}
    - {code: 114, means: a wrong copy to a peer over PCIe, remedy: inspect, sign: unsuccessfully wrote data*over PCIe}
    - {code: 115, means: a wrong copy from a peer over NVLink, remedy: inspect, sign: unsuccessfully written to*over NVLink}
    - {code: 116, means: a wrong copy to a peer over NVLink, remedy: inspect, sign: unsuccessfully wrote data*over NVLink}
    - {code: 86, means: a wrong copy from a peer, remedy: inspect, sign: unsuccessfully written to}
    - {code: 87, means: a wrong copy to a peer, remedy: inspect, sign: unsuccessfully wrote data}
    - {code: 13, means: too many NVLink errors, sign: NvLink errors on GPU*exceeds threshold}
    - {code: 70, means: a high rate of NVLink errors, sign: NvLink errors found}
    - {code: 71, means: NVLink errors, sign: NvLink errors on GPU}
    - {code: 119, means: a high rate of bit errors on NVLink, sign: effective BER}
    - {code: 121, means: a high rate of symbol errors on NVLink, sign: symbol BER}
    - {code: 15, means: a fatal NVSwitch error, remedy: reboot, sign: Detected fatal errors on NvSwitch}
    - {code: 109, means: a fatal NVSwitch error, remedy: reboot, sign: fatal NvSwitch SXID}
    - {code: 88, means: an NVSwitch link that is down, remedy: reboot, sign: NVSwitch *NvLink * is down}
    # The driver asks for a recovery.
    - {code: 125, means: a GPU that needs a reset, sign: requires a reset to recover}
    - {code: 126, means: a node that needs a reboot, remedy: reboot, sign: left the OS in an inconsistent state}
    - {code: 127, means: a GPU whose traffic with its peers must stop, sign: peer-to-peer traffic to be quiesced}
    - {code: 128, means: a GPU at reduced capacity, sign: operating at reduced capacity}
    # Speed, and the other fields that DCGM watches
    - {code: 50, means: too low a speed under stress, remedy: inspect, sign: did not reach desired stress level}
    - {code: 62, means: too little memory bandwidth, remedy: inspect, sign: only achieved a memory bandwidth}
    - {code: 63, means: a GPU that did not reach its power, remedy: inspect, sign: did not reach desired power}
    - {code: 110, means: a GPU that is slower than the others, remedy: inspect, sign: Detected *which is below the threshold}
    - {code: 38, means: a count that rose too fast, remedy: inspect, sign: met or exceeded the threshold}
    - {code: 39, means: a reading that rose too fast, remedy: inspect}
    - {code: 33, means: an error count above zero, remedy: inspect, sign: [Detected *nvlink*error*for GPU, Detected *row_remap*for GPU, Detected *Fabric Health]}
    - {code: 35, means: an error count above zero, remedy: inspect}
    - {code: 36, means: a reading above its limit, remedy: inspect}
    - {code: 95, means: a failure of NVIDIA's extended diagnostic, remedy: inspect}

- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: gpu
  severity: fail
  remedy: reseat
  unless_usual: true
  departs: Nodes may be built without these links, or with slower ones, so their peers decide.
  faults:
    - {code: 14, means: an NVLink that is down, sign: NvLink link * is currently down}
    - {code: 17, means: an NVSwitch port that is down, sign: NvLink port * is currently down}
    - {code: 100, means: too few NVSwitch links, sign: NvSwitch *NvLinks are up out of}
    - {code: 99, means: too few NVLinks, sign: NvLinks are up out of}
    - {code: 45, means: a slow PCIe link, sign: running at PCI link generation}
    - {code: 46, means: a narrow PCIe link, sign: running at PCI link width}

# The node's set-up kept a test from running.
- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: driver
  severity: unknown
  remedy: set-up
  faults:
    - {code: 18, means: a file that DCGM may not use, sign: could not be accessed directly}
    - {code: 20, means: GPUs that are hidden from DCGM, sign: number of devices NVML returns}
    - {code: 22, means: a missing library, sign: Cannot open library}
    - {code: 23, means: a driver that must not be loaded, sign: [driver on the denylist, driver on the blacklist]}
    - {code: 24, means: an NVML library that does not fit, sign: Cannot get pointer to, departs: A wrong library is no fault of the hardware.}
    - {code: 26, means: a host engine that is not running, sign: connect to the host engine}
    - {code: 48, means: a test that is turned off, sign: test is skipped}
    - {code: 117, means: a test that was skipped, sign: Test * was skipped}
    - {code: 55, means: ECC that is turned off, sign: because ECC is not enabled}
    - {code: 60, means: a GPU without ECC, sign: ECC Memory is not turned on}
    - {code: 68, means: too few GPUs for a test of pairs, sign: without 2 or more gpus}
    - {code: 72, means: a power limit that is too low for the test, sign: Enforced power limit}
    - {code: 74, means: an operating mode that the test cannot use, sign: GPU Operating Mode}
    - {code: 78, means: a GPU that lacks the cache test, sign: does not support the L1 cache test}
    - {code: 82, means: no GPU to test, sign: No valid GPUs}
    - {code: [89, 90, 124], means: a program that DCGM may not run}
    - {code: 96, means: a folder that DCGM may not write, sign: to create a file in directory}
    - {code: 108, means: a fabric manager that is not running}
    - {code: 112, means: a fabric that is not trained, advice: Start the fabric manager and read its log., sign: Fabric Manager (Cluster}
    - {code: 122, means: an IMEX service that is not ready, sign: IMEX * status is, departs: IMEX is a service; a restart of it needs no repair.}
    - {code: 123, means: a GPU that has not joined its fabric, sign: Fabric State is, departs: No job can use the GPU until it has joined.}

# The test could not be carried out, and says nothing of the GPU.
- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: gpu
  severity: unknown
  remedy: retest
  advice: Run the test again on the idle node, and read DCGM's log if that does not help.
  faults:
    - {code: [0, 1, 2], means: an error that DCGM does not know}
    - {code: 19, means: a failed call of NVML, sign: Error calling NVML API}
    - {code: 21, means: a wrong parameter, sign: Bad parameter to function}
    - {code: 27, means: a field that could not be read, sign: Could not query field}
    - {code: 32, means: a field that is not known, sign: Unable to get field information}
    - {code: 37, means: a field of the wrong type, sign: neither an int64 nor a double}
    - {code: 44, means: an internal error, sign: internal error during the test}
    - {code: 47, means: a test that was stopped, sign: aborted early}
    - {code: 49, means: a figure that could not be gathered, sign: collect stat}
    - {code: 51, means: a failed call of CUDA, sign: Error using CUDA API}
    - {code: 53, means: fields that could not be watched, sign: Unable to add field watches}
    - {code: 54, means: a lost CUDA context, sign: no longer bound to a CUDA context}
    - {code: 56, means: too little free memory on the GPU, sign: allocate at least}
    - {code: 59, means: a GPU that CUDA does not see, sign: corresponding CUDA device}
    - {code: 65, means: a failed call on a GPU, sign: API call * failed for GPU}
    - {code: 64, means: a failed call, sign: API call * failed}
    - {code: 66, means: a CUDA context that could not be made, sign: failed to create a CUDA context}
    - {code: 67, means: a failed call of DCGM, sign: Error using DCGM API}
    - {code: 69, means: more errors than DCGM could report, sign: can only return up to}
    - {code: 73, means: too little memory on the host, sign: bytes on the host}
    - {code: 77, means: settings that had to be restored, sign: Had to restore GPU state}
    - {code: [91, 92, 93, 94], means: an extended diagnostic that did not run to its end}
    - {code: 97, means: a DCGM that could not be paused}
    - {code: 101, means: an Xid error, sign: Detected XID}
    - {code: 129, means: an NCCL error, sign: Detected NCCL error, departs: Most of NCCL's errors come from the set-up; one that names a hardware fault still fails.}
    - {code: 130, means: a test that asks to be run again}

- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: gpu
  severity: warn
  remedy: inspect
  faults:
    - {code: 5, means: single-bit ECC errors, sign: single-bit ECC error}
    - {code: 131, means: a contained memory error, remedy: reset, sign: had a contained error, departs: "The test ran, and the memory was at fault."}
    - {code: 61, means: a change of the ECC mode that waits for a reset, remedy: reset, sign: is in a pending state}
    - {code: 16, means: an NVSwitch error that was not fatal, sign: nonfatal errors on NvSwitch}
    - {code: 34, means: a count above its limit, sign: Detected *above the threshold}
    - {code: 11, means: a power reading that cannot be trusted, sign: reliably read the power}
    - {code: 75, means: no memory clock that suits the test, sign: No memory clocks}
    - {code: 76, means: no graphics clock that suits the test, sign: No graphics clocks}

- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: gpu
  severity: warn
  remedy: inspect
  advice: Check the node's cooling and power supply.
  faults:
    - {code: 10, means: clocks that heat lowered, sign: due to thermal violation}
    - {code: 12, means: clocks that the power limit lowered, sign: due to power violation}
    - {code: 40, means: time spent too hot, sign: were thermal violations}
    - {code: 41, means: time spent too hot, sign: Thermal violations totaling}
    - {code: 42, means: a temperature above the given limit, sign: maximum allowed temperature}
    - {code: 43, means: clocks that were lowered, sign: [Clocks event for GPU, Clocks are being throttled]}

- source: DCGM 4.6, dcgm_errors.h and dcgm_errors.c
  part: driver
  severity: warn
  remedy: set-up
  departs: The node works, and the other tests still run.
  faults:
    - {code: 25, means: a running display server, sign: [graphics contexts open, Graphics Processes]}
    - {code: 28, means: a variable that slows CUDA, sign: [performance-limiting environment, Environment Variables]}
    - {code: 29, means: persistence mode that is off, sign: [Persistence mode, Persistence Mode]}

# For a message in other words than those above, or a failed check that has only its name.
- source: DCGM 2.4 to 4.6, the names of its checks
  part: gpu
  severity: fail
  remedy: inspect
  faults:
    - {name: dcgm_memory_errors, means: errors in the GPU's memory, sign: [" DBE ", Page Retirement, Row Remap]}
    - {name: dcgm_inforom, means: a bad InfoROM, sign: Inforom}
