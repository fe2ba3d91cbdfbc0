# SuperBench's return codes. docs/faults.md explains the fields.

# The benchmark ran, and failed.
- source: SuperBench, superbench/benchmarks/return_code.py
  part: other
  severity: fail
  remedy: inspect
  advice: Read the benchmark's log on the node, fix the cause and run it again.
  faults:
    - {code: 3, means: an invalid result}
    - {code: 4, means: a runtime error}
    - {code: [32, 53], means: its program failed}
    - {code: [33, 54], means: its output could not be read}
    - {code: 124, means: it was stopped at its time limit}

# The benchmark never reached the hardware.
- source: SuperBench, superbench/benchmarks/return_code.py
  part: other
  severity: unknown
  remedy: set-up
  advice: Correct the benchmark's set-up and run it again; this shows no fault of the hardware.
  faults:
    - {code: 1, means: an invalid argument}
    - {code: 2, means: an invalid type of benchmark}
    - {code: 10, means: no precision that the device supports}
    - {code: 13, means: the distributed set-up failed}
    - {code: 14, means: the distributed set-up could not be ended}
    - {code: [15, 16], means: its data could not be prepared}
    - {code: 17, means: its optimizer could not be made}
    - {code: [30, 50, 51], means: "its program, image or container is not named"}
    - {code: 31, means: its program is not installed}
    - {code: 34, means: an unsupported architecture}
    - {code: 36, means: MPI did not start}
    - {code: 52, means: its image could not be pulled}

- source: SuperBench, superbench/benchmarks/return_code.py
  part: other
  severity: unknown
  remedy: retest
  advice: Read the benchmark's log on the node, fix the cause and run it again.
  faults:
    - {code: 18, means: its model could not be made}
    - {code: 35, means: no device was found}
