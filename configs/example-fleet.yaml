# The synthetic fleet of `fleetvet demo`. Relative paths start at this file.
store: store
out: .
sources: synthetic-results
nodes: synthetic-[01-64]

attributes:
  synthetic-[01-64]: {sku: synthetic 8-GPU node}
  synthetic-[01-16]: {rack: r1, leaf: leaf1}
  synthetic-[17-32]: {rack: r2, leaf: leaf2}
  synthetic-[33-48]: {rack: r3, leaf: leaf3}
  synthetic-[49-56]: {rack: r4, leaf: leaf4}
  synthetic-[57-64]: {rack: r5, leaf: leaf4}

# Also verify the machine that runs the flow.
verify:
  suites: quick
