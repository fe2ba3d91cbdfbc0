# The default: every pattern and dtype, both transposes, each kind of bias and each layout, in a few seconds.
# Half precision gets small shapes, because a CPU may emulate it. A dtype that the device lacks is left out.
defaults:
  dtype: [fp32, tf32, fp16, bf16]
cases:
  - {name: plain, m: 128, n: 128, k: 128, dtype: [fp32, tf32, fp16, bf16, fp64, fp8]}
  - {name: linear, m: 64, n: 96, k: 160, trans_b: true, bias: [96], dtype: [fp32, tf32, fp16, bf16, fp64, fp8]}
  - {name: ragged, batch: [3], m: 33, n: 65, k: 127, trans_a: true, bias: [33, 1]}
  - {name: both-transposed, batch: [2, 3], m: 17, n: 31, k: 45, trans_a: true, trans_b: true, bias: [2, 1, 17, 31]}
  - {name: attention, batch: [2, 4], m: 64, n: 64, k: 32, trans_b: true}
  - {name: long-k, m: 24, n: 16, k: 4099, bias: [1]}
  - {name: outer, batch: [2], m: 40, n: 56, k: 1}
  - {name: vector, m: 1, n: 120, k: 784, trans_b: true}
  - {name: strided, batch: [2], m: 48, n: 40, k: 72, layout: strided}
  - {name: channels-last, batch: [2, 3], m: 16, n: 24, k: 40, layout: channels_last}
  # Enough tiles to reach every multiprocessor of a GPU; k is short to spare the CPU.
  # The lowest cell of an fp16 multiplier shows in one element of thousands, so `significands` needs the size too.
  - {name: wide, m: 2304, n: 2304, k: 16, dtype: [fp32, tf32, fp16, bf16], patterns: [integers, significands]}
  - {name: subnormal, m: 64, n: 128, k: 32, dtype: [fp32, tf32, fp16, bf16, fp64, fp8], patterns: [subnormals]}
  - {name: large, m: 1024, n: 1024, k: 1024, dtype: [fp32, tf32]}
