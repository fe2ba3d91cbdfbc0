# The SXid errors of NVIDIA's NVSwitch driver. docs/faults.md explains the fields.
# A line says whether its error was fatal. Where that differs from its code's rating, or the code is not listed,
# sxid_fatal or sxid_nonfatal counts.

- source: NVIDIA's Fabric Manager user guide 1.3, errors that can be fatal
  part: gpu
  severity: fail
  remedy: reboot
  advice: Drain the node and power-cycle it; have the GPU baseboard tested if the error returns.
  faults:
    - {name: sxid_fatal, sign: ", Fatal", means: a fatal NVSwitch error}
    - means: an uncorrectable error in an NVSwitch's memory
      code: [11013, 11018, 11019, 12022, 12024, 15009, 15012, 19047, 19048, 19054, 19056, 19058, 19060, 19061, 19063, 19064, 19066, 19067,
             19069, 19070, 24004, 24005, 24006]
    - {code: [11020, 12030, 12031, 15010, 15013], means: a parity error in an NVSwitch}
    - {code: [11001, 11009, 12002, 12026, 12027, 12032], means: a packet that an NVSwitch could not route}
    - {code: [12001, 12025, 15001, 15006], means: an overflow in an NVSwitch}
    - {code: [14017, 24007], means: a time-out in an NVSwitch}
    - {code: [20034, 22012], means: an NVSwitch link that went down}

- source: NVIDIA's Fabric Manager user guide 1.3, errors that are always fatal
  part: gpu
  severity: fail
  remedy: reboot
  advice: Drain the node and power-cycle it; have the GPU baseboard tested if the error returns.
  faults:
    - {code: 10003, means: an interrupt that the NVSwitch's driver could not handle}
    - {code: 12020, means: packets out of sequence in an NVSwitch}
    - {code: [22003, 22011], means: a halt of an NVSwitch's micro-controller}
    - means: an error in an NVSwitch's crossbar
      code: [23001, 23002, 23003, 23004, 23005, 23006, 23007, 23008, 23009, 23010, 23011, 23012, 23013, 23014, 23015, 23016, 23017]

- source: NVIDIA's Fabric Manager user guide 1.3, errors that are not fatal
  part: gpu
  severity: warn
  remedy: inspect
  advice: Have the GPU baseboard tested if the error returns.
  faults:
    - {name: sxid_nonfatal, sign: ", Non-fatal", means: an NVSwitch error that was not fatal}
    - means: a corrected error in an NVSwitch's memory
      code: [11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011, 19049, 19055, 19057, 19059, 19062, 19065, 19068, 19071, 24001, 24002, 24003]
    - {code: [20001, 20009], means: packets that an NVSwitch link had to send again}
    - {code: 20012, means: a poor connection on an NVSwitch link}
    - {code: 19084, means: an NVSwitch link that lost its heartbeat}
    - {code: 12028, means: a forbidden access that stalled a GPU's NVLink traffic}
    - {code: 11004, means: a packet outside its partition, remedy: set-up, advice: Check the fabric manager's partitions.}
    - {code: [10001, 10002], means: a failed access to an NVSwitch's registers}
    - {code: [10004, 10005], means: an NVSwitch that was too hot, advice: Check the node's cooling.}
    - {code: 22013, means: a link request that an NVSwitch did not complete, severity: info, remedy: none, advice: "", departs: "The guide says that it can be ignored, and healthy nodes log it at boot."}
