# The 16 cases that are switched off in the batch-matmul test of MindSpore AKG. Only the shapes are AKG's.
# Its names repeat, so each begins with its place among all 72.
cases:
  - {name: 02-batch_matmul_002, batch: [4], m: 16, n: 48, k: 32, bias: [48], dtype: fp32, trans_b: true}
  - {name: 07-batch_matmul_007, batch: [4, 2], m: 16, n: 48, k: 32, bias: [1, 48], dtype: fp32}
  - {name: 11-matmul_0033, m: 3072, n: 768, k: 8192, dtype: fp16, trans_a: true}
  - {name: 12-matmul_0037, m: 33, n: 64, k: 16384, dtype: fp32, trans_a: true}
  - {name: 16-matmul_0062, m: 16384, n: 6384, k: 33, dtype: fp32, trans_a: true}
  - {name: 24-batch_matmul_007, batch: [64, 12], m: 128, n: 128, k: 64, dtype: fp32}
  - {name: 26-batch_matmul_4D_001, batch: [128], m: 128, n: 64, k: 768, dtype: fp32, trans_a: true}
  - {name: 27-batch_matmul_4D_002, batch: [64, 12], m: 128, n: 64, k: 128, dtype: fp32}
  - {name: 28-batch_matmul_4D_003, batch: [128], m: 768, n: 128, k: 64, dtype: fp32, trans_b: true}
  - {name: 29-batch_matmul_4D_004, batch: [64, 12], m: 128, n: 128, k: 64, dtype: fp32, trans_b: true}
  - {name: 30-batch_matmul_4D_005, batch: [128], m: 768, n: 64, k: 128, dtype: fp32}
  - {name: 53-batch_matmul_2D_17, m: 30522, n: 1024, k: 1280, dtype: fp32, trans_a: true}
  - {name: 54-batch_matmul_2D_29, m: 1280, n: 1024, k: 30522, dtype: fp32}
  - {name: 55-batch_matmul_2D_27, m: 1024, n: 1024, k: 64, dtype: fp32, trans_a: true, trans_b: true}
  - {name: 59-matmul_0029, m: 768, n: 768, k: 8192, dtype: fp16, trans_a: true}
  - {name: 60-matmul_0033, m: 3072, n: 768, k: 8192, dtype: fp16, trans_a: true}
