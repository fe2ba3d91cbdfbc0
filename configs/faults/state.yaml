# The states that the vendors' tools and sysfs report. docs/faults.md explains the fields, and docs/tools.md where each
# is read. `times` is the least count that is a fault. Counts that matter by their growth are in growth.yaml.

- source: NVIDIA's guide to GPU memory error management
  part: gpu
  faults:
    - {name: gpu_uncorrected_ecc, means: uncorrectable ECC errors since the driver was loaded, severity: fail, remedy: reset}
    - {name: gpu_remap_failure, means: a bad row of memory that it could not remap, severity: fail, remedy: replace}
    - {name: gpu_remap_pending, means: a bad row of memory that is not yet remapped, severity: warn, remedy: reset}
    - {name: gpu_sram_threshold, means: more uncorrectable SRAM errors than NVIDIA allows, severity: fail, remedy: replace}

- source: DCGM, its software test and health watches
  part: gpu
  faults:
    - {name: gpu_unrepairable_memory, means: memory that cannot be repaired, severity: fail, remedy: replace}
    - {name: gpu_repair_pending, means: a repair of a memory channel or of its cores pending, severity: warn, remedy: reset}
    - {name: gpu_retired_pages, means: too many retired pages of memory, times: 63, severity: fail, remedy: replace}
    - name: gpu_corrected_ecc
      means: a storm of corrected ECC errors since the driver was loaded
      times: 10000
      severity: warn
      remedy: inspect
      departs: DCGM leaves this limit to the site. Healthy GPUs count a few.
    - {name: gpu_inforom_corrupt, means: a corrupt InfoROM, severity: fail, remedy: inspect}
    - name: gpu_fabric_not_joined
      means: no place in the NVLink fabric yet, so CUDA cannot start on it
      severity: unknown
      remedy: set-up
      advice: Start the fabric manager, in the driver's version, and read its log.
    - name: gpu_fabric_unhealthy
      means: an error in its NVLink fabric
      severity: unknown
      remedy: retest
      advice: Read the fabric manager's log, then restart it and reset the GPUs.
    - {name: gpu_fabric_degraded, means: less than its full bandwidth in the NVLink fabric, severity: warn, remedy: reset}
    - {name: nvlinks_inactive, means: inactive NVLinks, severity: warn, remedy: reset, advice: "Check the fabric manager, and reset the GPUs when they are idle."}
    - name: nvlinks_below_peers
      means: fewer active NVLinks than its peers
      severity: fail
      remedy: reset
      departs: DCGM only asks for triage of a link that is down. Here the peers show that it should be up.
    - {name: nvlink_slow, means: an NVLink that is slower than the others, severity: warn, remedy: reset}

- source: NVML and nvidia-smi, their errors, recovery actions and clock events
  part: gpu
  faults:
    - {name: gpu_lost, means: no connection to its driver any more, severity: fail, remedy: reseat}
    - {name: gpu_halted, means: a driver that cannot read its state until a reset, severity: fail, remedy: reset}
    - {name: gpu_interrupts, means: a fault in its interrupts, severity: fail, remedy: reboot}
    - {name: gpu_unreadable, means: a state that its driver could not read, severity: unknown, remedy: retest}
    - name: driver_unreachable
      means: no GPU that nvidia-smi can reach
      severity: unknown
      remedy: retest
      advice: Read the kernel log, and check that the driver is loaded and has the version of its libraries.
    - {name: gpu_sensor_error, means: a fan or power sensor that gives an error, severity: warn, remedy: inspect}
    - {name: gpu_needs_reset, means: a fault for which its driver asks for a reset, severity: fail, remedy: reset}
    - {name: gpu_needs_reboot, means: a fault for which its driver asks for a reboot, severity: fail, remedy: reboot}
    - name: gpu_needs_recovery
      means: a recovery action pending
      severity: unknown
      remedy: retest
      advice: End the node's jobs, and do what `nvidia-smi -q` gives as the GPU's recovery action.
    - {name: gpu_power_brake, means: its clocks slowed down by the power brake, severity: warn, remedy: inspect, advice: Check the node's power supplies.}
    - {name: gpu_thermal_slowdown, means: its clocks slowed down by heat, severity: warn, remedy: inspect, advice: Check the node's cooling.}
    - {name: gpu_hardware_slowdown, means: its clocks slowed down by its hardware, severity: warn, remedy: inspect, advice: Check the node's cooling and power supply.}

- source: amdgpu, its RAS counters
  part: gpu
  faults:
    - {name: gpu_deferred_ecc, means: uncorrectable ECC errors in memory that nothing has read yet, severity: warn, remedy: reset}

- source: this project, by comparison with the node's other devices and with its peers
  part: gpu
  severity: warn
  faults:
    - {name: gpu_ecc_off, means: ECC switched off, remedy: set-up, advice: Switch it on with `nvidia-smi -e 1` and reset the GPU.}
    - {name: gpu_memory_short, means: less memory than its like, remedy: inspect, advice: Compare its ECC mode and part number with the others'.}
    - {name: pcie_generation_low, means: a slower PCIe slot than its like, remedy: inspect, advice: Check the slot's speed in the BIOS and the riser.}
    - {name: pcie_narrow, means: a narrow PCIe link, remedy: reseat, advice: "Reseat the GPU, and check its riser and slot."}
    - {name: pcie_below_peers, means: a narrow PCIe link, severity: fail, remedy: reseat, advice: "Reseat the GPU, and check its riser and slot."}
    - {name: gpu_count_odd, means: a number of GPUs that suggests a lost one, remedy: inspect, advice: Look for the absent device with `lspci` and in the kernel log.}
    - {name: gpu_missing_from_board, means: one GPU fewer than its board holds, severity: fail, remedy: reseat}
    - {name: gpu_missing, means: fewer GPUs than it should have, severity: fail, remedy: reseat}
    - {name: counter_saturated, means: an error counter at its highest value, part: other, remedy: inspect, advice: Check the link and clear the counter; until then new errors cannot be seen.}

- source: InfiniBand's port states, as ibstat shows them
  part: nic
  remedy: reseat
  advice: Check the cable and the switch port.
  faults:
    - {name: port_down, means: a port that is down or slower than the node's others, severity: warn}
    - {name: port_below_peers, means: a port that is down or slower than its peers', severity: fail}
    - name: port_awaits_manager
      means: a link that is up and waits for the subnet manager
      severity: unknown
      remedy: set-up
      advice: Check that a subnet manager runs on this port's fabric.

- source: gpu-burn, gpu_burn-drv.cpp
  part: gpu
  remedy: inspect
  faults:
    - {name: burn_wrong_results, means: wrong results, severity: fail}
    - {name: burn_worker_died, means: a worker that died after it had begun to compute, severity: fail}
    - {name: burn_stalled, means: a GPU that stopped finishing products, severity: fail, departs: gpu-burn repeats its last speed and calls it OK.}
    - {name: burn_paused, means: a GPU that finished no product for a while, severity: warn}
    - {name: burn_collapsed, means: a GPU that slowed down late in the burn, severity: warn, advice: Check the node's cooling and power supply.}
