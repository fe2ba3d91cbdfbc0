# The states and counters that the vendors' tools and sysfs report. docs/faults.md explains the fields.

- source: NVIDIA's guide to GPU memory error management
  part: gpu
  faults:
    - {name: gpu_uncorrected_ecc, means: uncorrectable ECC errors since the driver was loaded, severity: fail, remedy: reset}
    - {name: gpu_remap_failure, means: a bad row of memory that it could not remap, severity: fail, remedy: replace}
    - {name: gpu_remap_pending, means: a bad row of memory that is not yet remapped, severity: warn, remedy: reset}
