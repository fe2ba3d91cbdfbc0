# The kernel's messages, other than Xid and SXid errors. docs/faults.md explains the fields.
# Signs begin with the name of their driver: those that share a first phrase are searched for together.

- source: NVIDIA's open kernel modules 595.45
  part: gpu
  severity: fail
  faults:
    - {name: xid_79, means: the GPU has fallen off the bus, remedy: reseat, sign: [NVRM*fallen off the bus, NVRM*NV_ERR_GPU_IS_LOST, "nvidia 0*power state from D3*inaccessible"]}
    - {name: init, means: the driver could not start the GPU, remedy: reseat, sign: [NVRM*RmInitAdapter failed, NVRM*rm_init_adapter failed]}
    - {name: gpu_needs_reset, means: the driver says that a GPU needs a reset, remedy: reset, sign: [NVRM*NV_ERR_RESET_REQUIRED, NVRM*bad state and may need to be reset]}
    - {name: gpu_memory_broken, means: the driver found the GPU's memory broken, remedy: reset, sign: [NVRM*NV_ERR_BROKEN_FB, NVRM*NV_ERR_ECC_ERROR]}
    - {name: gpu_power_cable, means: a missing power cable, remedy: reseat, sign: NVRM*necessary power cables}
    - name: nvlink_discovery
      means: the driver could not bring up the NVLinks
      remedy: reboot
      sign: [NVRM*Failed to update Rx Detect Link mask, NVRM*postRxDetLinkMask failed, NVRM*NV_ERR_NVLINK_TRAINING_ERROR]
    - {name: gsp_timeout, means: a time-out of the GPU's system processor, remedy: reset, sign: NVRM*Timeout*waiting for RPC*GSP}
    - {name: uvm_fatal, means: a fatal error of unified memory, remedy: reboot, sign: uvm encountered global fatal error}
    - {name: fabric_probe, means: a GPU that could not join the NVLink fabric, severity: unknown, remedy: retest, sign: NVRM*NV_ERR_NVLINK_FABRIC_FAILURE}
    - name: gpu_not_claimed
      means: a GPU that the driver could not take over
      severity: unknown
      remedy: set-up
      advice: Check the BIOS's settings for PCI memory, and that the driver supports this GPU.
      sign: [NVRM*probe routine failed, NVRM*PCI I/O region assigned*is invalid]
    - {name: nvswitch_init, means: the driver could not start an NVSwitch, severity: unknown, remedy: retest, sign: nvidia-nvswitch*Failed to initialize device}
    - {name: driver_mismatch, means: a program whose libraries do not fit the driver, part: driver, severity: warn, remedy: set-up, sign: NVRM*API mismatch}

# Some firmware files are optional, so a missing one counts only where the driver then gives up.
- source: Linux 6.12, drivers/base/firmware_loader
  faults:
    - name: no_firmware
      means: a firmware file that is not installed
      part: driver
      severity: info
      remedy: set-up
      explains: [init, amdgpu_init]
      advice: Install the driver's firmware, also in the initramfs, and reboot.
      sign: [Direct firmware load for nvidia/*error -2, Direct firmware load for amdgpu/*error -2]

- source: Linux 6.12, drivers/gpu/drm/amd
  part: gpu
  faults:
    - {name: ras_none, means: a count of no errors, severity: info, remedy: none, sign: [amdgpu* 0 uncorrectable, amdgpu* 0 new uncorrectable, amdgpu* 0 correctable, amdgpu* 0 deferred]}
    - {name: ras, means: uncorrectable errors, severity: fail, remedy: reset, sign: amdgpu*uncorrectable hardware error}
    - name: bad_pages
      means: too many retired pages of memory
      severity: fail
      remedy: replace
      sign: [amdgpu*RAS records*exceed threshold, amdgpu*bad pages*reaches threshold, amdgpu*GPU is in BAD status]
    - name: amdgpu_init
      means: the driver could not start the GPU
      severity: fail
      remedy: reseat
      sign: [amdgpu*Fatal error during GPU init, amdgpu*amdgpu_device_ip_init failed, amdgpu*probe *failed with error]
    - {name: amdgpu_lost, means: the GPU has fallen off the bus, severity: fail, remedy: reseat, sign: [amdgpu*device lost from bus, amdgpu*power state from D3*inaccessible]}
    - name: reset_failed
      means: a reset of the GPU that failed
      severity: fail
      remedy: reboot
      sign: [amdgpu*GPU reset(*) failed, amdgpu*ASIC reset failed, amdgpu*GPU Recovery Failed, amdgpu*GPU reset end with ret = -]
    - {name: gpu_overheated, means: a GPU at its critical temperature, severity: fail, remedy: inspect, advice: Drain the node and check its cooling., sign: amdgpu*CTF) detected}
    - {name: gpu_hot, means: a GPU that heat slowed down, severity: warn, remedy: inspect, advice: Check the node's cooling., sign: amdgpu*thermal throttling temperature}
    - {name: bad_pages_near, means: nearly too many retired pages of memory, severity: warn, remedy: replace, sign: amdgpu*RAS records*exceeds 90%}
    - {name: ras_poison, means: a contained memory error, severity: warn, remedy: reset, sign: [amdgpu*RAS poison consumption, amdgpu*Poison is created, amdgpu*deferred hardware error]}
    - {name: ras_corrected, means: corrected errors, severity: warn, remedy: inspect, times: 3, sign: [amdgpu* correctable hardware error, amdgpu*Accelerator Check Architecture events]}
    - {name: reset, means: the driver reset the GPU, severity: warn, remedy: inspect, sign: amdgpu*GPU reset begin}
    - name: gpu_hang
      means: a GPU that stopped answering for a time
      severity: warn
      remedy: inspect
      sign: ["amdgpu*ring * timeout", amdgpu*preemption time out, amdgpu*MES failed to respond, amdgpu*not done with your previous command]
    - {name: gpu_page_fault, means: an application's page fault, severity: info, remedy: program, sign: amdgpu*page fault (}

# Kernels before 6.8 say "Uncorrected" and "Corrected"; later ones "Uncorrectable" and "Correctable".
- source: Linux 6.1 and 6.12, drivers/pci
  part: baseboard
  remedy: reseat
  faults:
    - name: pcie_fatal
      means: a fatal PCIe error
      severity: fail
      advice: Drain the node and power-cycle it; reseat the device at or below this address if the error returns.
      sign: ["AER: *Uncorrect*(Fatal)", "PCIe Bus Error*Uncorrect*(Fatal)", "DPC: *containment event"]
    - name: pcie_uncorrected
      means: an uncorrected PCIe error that was not fatal
      severity: warn
      advice: Reseat the device at or below this address if the error returns.
      sign: ["AER: *Uncorrect*(Non-Fatal)", "PCIe Bus Error*Uncorrect*(Non-Fatal)"]
    - name: pcie_not_recovered
      means: a device that did not recover from a PCIe error
      severity: warn
      advice: Reboot the node when it is idle.
      sign: ["AER: *device recovery failed", "AER: *can't recover"]
    - name: pcie_corrected
      means: corrected PCIe errors
      severity: warn
      times: 3
      advice: Reseat the device at or below this address if they go on.
      sign: ["AER: *Correct* error*received", PCIe Bus Error*severity=Correct]
    - name: pcie_link_down
      means: a PCIe link that went down
      severity: warn
      advice: Unless a device was pulled, reseat the one in this slot.
      sign: pciehp*Link Down
    - {name: pcie_system_error, means: a system error that a PCI device raised, severity: warn, advice: Read the BMC's event log., sign: "NMI: PCI system error"}

# A machine check's status begins with b or f if the error was uncorrected and reported as such.
- source: Linux 6.12, drivers/edac, drivers/acpi/apei, mm/memory-failure.c and arch/x86/kernel/cpu/mce
  faults:
    - name: memory_uncorrected
      means: an uncorrectable error in the host's memory
      part: memory
      severity: fail
      remedy: replace
      advice: Drain the node and replace the DIMM; the BMC's event log names it.
      sign:
        - "EDAC * UE "
        - "mce: *Uncorrected hardware memory error"
        - "mce: *Memory error not recovered"
        - "Memory failure: *recovery action for"
        - "Memory failure: *hardware memory corruption"
        - "Memory failure: *already hardware poisoned"
        - "}[Hardware Error]*type: recoverable*section_type: memory"
        - "}[Hardware Error]*type: fatal*section_type: memory"
    - name: machine_check
      means: an uncorrected machine check
      part: cpu
      severity: fail
      remedy: inspect
      advice: Drain the node, and have its CPUs and memory tested; the BMC's event log names the part.
      sign:
        - "[Hardware Error]*Machine Check*Bank *: b"
        - "[Hardware Error]*Machine Check*Bank *: f"
        - "[Hardware Error]*Machine check: "
        - "[Hardware Error]*Uncorrected, software"
        - "[Hardware Error]*System Fatal error"
        - Kernel panic*achine check
    - name: firmware_fatal
      means: a fatal hardware error that the firmware reported
      part: baseboard
      severity: fail
      remedy: inspect
      advice: Drain the node; the BMC's event log names the part.
      sign: ["}[Hardware Error]*event severity: fatal", Kernel panic*Fatal hardware error]
    - name: firmware_uncorrected
      means: an uncorrected hardware error that the node survived
      part: baseboard
      severity: warn
      remedy: inspect
      advice: Read the BMC's event log.
      sign: ["}[Hardware Error]*event severity: recoverable", "[Hardware Error]*Deferred error"]
    - {name: crashed_before, means: a hardware error that ended the boot before this one, part: baseboard, severity: warn, remedy: inspect, advice: Read the BMC's event log., sign: Error records from previous boot}
    - name: memory_corrected
      means: corrected errors in the host's memory
      part: memory
      severity: warn
      remedy: inspect
      times: 3
      sign: ["EDAC * CE ", "}[Hardware Error]*type: corrected*section_type: memory"]
    - {name: corrected_storm, means: a storm of corrected machine checks, part: memory, severity: warn, remedy: inspect, sign: CMCI storm detected}
    - name: corrected_errors
      means: corrected hardware errors
      part: baseboard
      severity: warn
      remedy: inspect
      times: 3
      advice: Read the BMC's event log if they go on.
      sign: ["}[Hardware Error]*event severity: corrected", "[Hardware Error]*Machine check events logged", "[Hardware Error]*Machine Check*Bank ", "[Hardware Error]*Corrected error"]

- source: Linux 6.12, kernel/watchdog.c, kernel/panic.c and drivers/thermal
  part: cpu
  faults:
    - {name: cpu_hot, means: a CPU that heat slowed down, severity: warn, remedy: inspect, times: 3, advice: Check the node's cooling., sign: "above threshold, cpu clock throttled"}
    - {name: cpu_lockup, means: a CPU that was stuck, severity: warn, remedy: reboot, sign: ["soft lockup - CPU", hard LOCKUP on cpu]}
    - name: kernel_panic
      means: a crash of the kernel
      part: other
      severity: unknown
      remedy: retest
      advice: Reboot the node and test it.
      sign: [Kernel panic*not syncing, "Oops: *[#", "BUG: kernel NULL pointer", "BUG: unable to handle ", "kernel BUG at "]
    - {name: driver_stuck, means: a query that hung in the GPU's driver, part: gpu, severity: warn, remedy: reboot, sign: "INFO: task nvidia*blocked for more than"}

# Healthy adapters log "insufficient power on the PCIe slot" and one "Link down" or "Cable unplugged" a port at boot.
- source: Linux 6.12, the drivers mlx5 and bnxt
  part: nic
  faults:
    - name: adapter_dead
      means: a network adapter whose firmware stopped answering
      severity: fail
      remedy: reboot
      sign:
        - mlx5*health compromised
        - mlx5*Fatal error * detected
        - mlx5*health recovery failed
        - mlx5*PCI slot is unavailable
        - mlx5*unrecoverable hardware error
        - mlx5*Will cause a leak of a command resource
        - mlx5*No done completion
        - mlx5*handling bad device
        - mlx5*power state from D3*inaccessible
        - bnxt_en*Firmware fatal reset
    - name: adapter_init
      means: the driver could not start a network adapter
      severity: fail
      remedy: reseat
      sign: [mlx5*probe *failed with error, mlx5*_one failed with error, mlx5*initializing state*aborting]
    - {name: adapter_hot, means: a network adapter or its module that is too hot, severity: warn, remedy: inspect, advice: Check the node's cooling., sign: [mlx5*High Temperature, mlx5*High temperature]}
    - {name: adapter_firmware, means: an error in a network adapter's firmware, severity: warn, remedy: reboot, sign: [mlx5*Health issue observed, "mlx5* synd 0x"]}
    - {name: cable_error, means: a cable or module that the adapter cannot use, severity: warn, remedy: reseat, advice: Reseat or replace the cable., sign: "mlx5*Port module event[error]"}
    - {name: cable_flaps, means: a cable that keeps losing contact, severity: warn, remedy: reseat, times: 10, advice: Reseat or replace the cable., sign: mlx5*Cable unplugged}
    - {name: transmit_timeout, means: a network adapter that stopped sending for a time, severity: warn, remedy: inspect, sign: [mlx5*TX timeout detected, NETDEV WATCHDOG*timed out]}

- source: Linux 6.12's network drivers; systemd-networkd
  part: nic
  faults:
    - name: link_flaps
      means: a network link that went down
      severity: warn
      remedy: reseat
      times: 3
      advice: If it goes on, reseat or replace the cable, and check the switch's port.
      sign:
        - mlx5*Link down
        - mlx5*Link DOWN
        - NIC Link is Down
        - "networkd*: ib*ost carrier"
        - "networkd*: en*ost carrier"
        - "networkd*: eth*ost carrier"
        - "ADDRCONF(NETDEV_CHANGE): ib"

# Only NVMe, SATA and RAID devices are surely local. An sd or dm device may be a remote volume or the BMC's virtual media.
- source: Linux 6.1 and 6.12, block, drivers/nvme, drivers/ata, drivers/md and fs
  part: disk
  faults:
    - name: disk_errors
      means: a drive that failed to read or write
      severity: fail
      remedy: replace
      sign: ["I/O error, dev *nvme*sector", critical medium error, "nvme*@ LBA*(sct 0x2 / sc 0x80)", "nvme*@ LBA*(sct 0x2 / sc 0x81)", "error: { UNC }"]
    - name: disk_dead
      means: a drive that stopped answering
      severity: fail
      remedy: reseat
      sign:
        - nvme*controller is down
        - nvme*power state from D3*inaccessible
        - nvme*Disabling device after reset failure
        - nvme*Removing after probe failure
        - nvme*Device not ready; aborting
        - "nvme*timeout, disable controller"
    - {name: raid_member, means: a drive that dropped out of its array, severity: fail, remedy: replace, sign: md/raid*Disk failure on}
    - name: file_system_stopped
      means: a local file system that stopped after errors
      severity: fail
      remedy: inspect
      sign:
        - EXT4-fs*(nvme*Remounting filesystem read-only
        - EXT4-fs*(md*Remounting filesystem read-only
        - XFS (*nvme*Shutting down filesystem
        - XFS (*md*Shutting down filesystem
        - XFS (*nvme*has been shut down
        - XFS (*md*has been shut down
        - BTRFS*device nvme*forced readonly
    - name: image_errors
      means: errors in a mounted image
      severity: info
      remedy: none
      sign: [EXT4-fs*(loop, EXT4-fs*device loop, XFS (*loop*), BTRFS*device loop]
    - {name: disk_timeout, means: a drive that was slow to answer, severity: warn, remedy: inspect, sign: ["nvme*timeout, aborting", "nvme*timeout, reset controller"]}
    - {name: volume_errors, means: a volume that failed to read or write, severity: warn, remedy: inspect, sign: ["I/O error, dev *sd*sector", "I/O error, dev *vd*sector", "I/O error, dev *dm-*sector", nvme*no available path, Buffer I/O error on dev*nvme]}
    - name: file_system_errors
      means: errors in a file system
      severity: warn
      remedy: inspect
      advice: Check the file system and the drive below it.
      sign:
        - EXT4-fs* error (device
        - EXT4-fs*Remounting filesystem read-only
        - EXT4-fs*I/O error while writing superblock
        - XFS (*Shutting down filesystem
        - XFS (*has been shut down
        - XFS (*I/O error
        - XFS (*orruption
        - XFS (*xfs_log_force*error
        - BTRFS* error (device
