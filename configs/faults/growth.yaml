# Error counters that matter by their growth between two looks. docs/faults.md explains the fields.
# `times` is the least growth that is a fault, within a day. Each name is the counter's metric.

- source: NVIDIA's guide to GPU memory error management
  part: gpu
  faults:
    - {name: gpu_uncorrected_ecc_lifetime, means: uncorrectable ECC errors, severity: fail, remedy: reset}

- source: DCGM, its health watches
  part: gpu
  severity: warn
  remedy: reseat
  faults:
    - {name: nvlink_recoveries, means: NVLink recovery errors, severity: fail, remedy: reset}
    - name: nvlink_replays
      means: NVLink replays
      times: 100
      departs: DCGM isolates a GPU for one replay. A replayed packet arrives whole, and failed replays count as recoveries.
    - name: nvlink_crc_errors
      means: NVLink CRC errors
      times: 10000
      departs: DCGM asks for 100 a second. Looks are hours apart, and some of these counters stop at 65,535.
    - name: pcie_replays
      means: PCIe replays
      times: 200
      departs: DCGM isolates a GPU for more than 8 in a minute. Looks are hours apart, and healthy H100s show up to 120 after a reset.
    - name: gpu_corrected_ecc
      means: corrected ECC errors
      times: 1000
      remedy: inspect
      departs: DCGM leaves this limit to the site.

- source: rdma-core, the example error thresholds of infiniband-diags
  part: nic
  severity: warn
  remedy: reseat
  advice: Clean or replace the cable, and check the switch port.
  times: 10
  faults:
    - {name: symbol_error, means: symbol errors}
    - {name: link_error_recovery, means: recoveries of the link}
    - {name: port_rcv_errors, means: damaged packets}
    - {name: local_link_integrity_errors, means: link integrity errors}
    - name: link_downed
      means: losses of the link
      times: 3
      severity: fail
      departs: Its threshold is 10. Each loss can end a job, and a restart of the switch explains one or two.
