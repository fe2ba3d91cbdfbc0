# The kinds of shape behind public reports of wrong products. These find faults of libraries as well as of devices.
defaults:
  dtype: [fp32, tf32, fp16, bf16]
cases:
  # A batch beyond 65,535, the limit of a grid's second and third dimensions.
  - {name: batch-65536, batch: [65536], m: 4, n: 4, k: 4}
  - {name: batch-70001, batch: [70001], m: 3, n: 5, k: 7, trans_b: true, bias: [5]}
  - {name: batch-300x300, batch: [300, 300], m: 1, n: 8, k: 8}
  # A dimension of 1, where strides are ambiguous and libraries switch kernels.
  - {name: k-1, batch: [3], m: 257, n: 129, k: 1}
  - {name: k-1-transposed, m: 128, n: 128, k: 1, trans_a: true, trans_b: true, bias: [128]}
  - {name: m-1, batch: [5], m: 1, n: 513, k: 255}
  - {name: n-1, batch: [5], m: 513, n: 1, k: 255, trans_a: true}
  - {name: scalar, m: 1, n: 1, k: 1}
  # k that is no multiple of a tile.
  - {name: k-17, m: 128, n: 128, k: 17}
  - {name: k-63, m: 128, n: 128, k: 63, trans_b: true}
  - {name: k-129, batch: [2], m: 127, n: 129, k: 129, trans_a: true}
  - {name: k-1025, m: 96, n: 96, k: 1025, bias: [96]}
  - {name: k-32001, m: 20, n: 24, k: 32001}
  - {name: k-272, m: 33, n: 48, k: 272, dtype: [fp64, fp8]}
  # Inputs that are not contiguous.
  - {name: strided, batch: [4], m: 65, n: 33, k: 100, layout: strided}
  - {name: strided-transposed, m: 128, n: 64, k: 96, trans_a: true, trans_b: true, bias: [64], layout: strided}
  - {name: channels-last, batch: [4, 8], m: 32, n: 48, k: 64, layout: channels_last}
  - {name: channels-last-bias, batch: [1, 8], m: 31, n: 17, k: 33, bias: [8, 1, 17], layout: channels_last}
  # More than 2^31 outputs, past a 32-bit index. Each needs 4.1 GiB.
  - {name: outputs-2g, m: 46400, n: 46400, k: 8, dtype: bf16, patterns: [integers]}
  - {name: outputs-2g-batched, batch: [129], m: 4096, n: 4096, k: 8, dtype: bf16, patterns: [integers]}
