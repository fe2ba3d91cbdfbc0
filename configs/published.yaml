# Figures that others have published for healthy GPUs, each with its source as REPOSITORY@COMMIT:PATH.
# A node warns below a quantity's `share` of its model's figure. A figure is that of the slowest healthy set-up that was
# published; where nobody published a reading, it is a maker's or a cloud's pass mark, which is lower still.

# `keys` are the metrics that measure the same thing, matched from their start. `scale` turns TFLOP/s into their GFLOP/s.
quantities:
  bf16: {keys: &bf16 '(gemm-flops[^/]*/bf16_(tc|xdlops)|verify-matmul/bf16)_flops', scale: 1000, share: 0.7, part: compute}
  fp16: {keys: '(gemm-flops[^/]*/fp16_tc|verify-matmul/fp16)_flops', scale: 1000, share: 0.7, part: compute}
  tf32: {keys: '(gemm-flops[^/]*/tf32_tc|verify-matmul/tf32)_flops', scale: 1000, share: 0.7, part: compute}
  fp32: {keys: '(gemm-flops[^/]*|verify-matmul)/fp32_flops', scale: 1000, share: 0.7, part: compute}
  fp8: {keys: 'verify-matmul/fp8_flops', scale: 1000, share: 0.6, part: compute}
  # The best shape that a search found, which a sustained square product does not reach.
  bf16_best: {keys: *bf16, scale: 1000, share: 0.45, part: compute}
  # A copy within device memory, counting what is read and what is written.
  memory: {keys: 'verify-memory/copy_bw|gpu-stream[^/]*/(stream_)?copy.*_bw', share: 0.7, part: device memory}
  memory_d2d: {keys: 'mem-bw[^/]*/d2d_bw', share: 0.7, part: device memory}
  # A healthy host may be one PCIe generation behind its GPUs, which halves this.
  host:
    keys: '(mem-bw[^/]*|verify-transfer)/(h2d|d2h)_bw|nvbandwidth/(host_to_device|device_to_host)_memcpy_ce_'
    share: 0.35
    part: host transfers
  # On a board of four GPUs without a switch, each pair has a third of the links.
  peer: {keys: 'nvbandwidth/device_to_device_memcpy_read_ce_', share: 0.25, part: interconnect}
  # Eight GPUs of one node, from 4 GiB on. The figures are of rings, which are slower than NVLink SHARP.
  allreduce_8:
    keys: 'nccl-tests:allreduce_x8/(inplace_)?([4-9][0-9]{9}|[0-9]{11,})_busbw'
    share: 0.7
    part: interconnect

# A GPU is of the first model that has a name whose words are all in its own. An H100 SXM has the links of an H200.
models:
  A100 SXM 40GB:
    names: [A100 SXM 40GB]
    figures:
      bf16: [265.9, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      fp16: [280.4, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      tf32: [128.2, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      fp32: [18.35, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      memory: [1155.6, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      memory_d2d: [1155.6, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      host: [25.9, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
      peer: [235, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd96asr_v4.conf']
      allreduce_8: [235.0, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDv4-A100/baseline.json']
  A100 SXM 80GB:
    names: [A100 SXM 80GB]
    figures:
      bf16: [261.2, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDmv4-A100/baseline.json']
      fp16: [253.7, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_A100_v4_results.md']
      memory: [1610, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_A100_v4_results.md']
      host: [25.9, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDmv4-A100/baseline.json']
      peer: [238, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd96amsr_a100_v4.conf']
      allreduce_8: [235.7, 'microsoft/superbench-results@5e77aa7:v0.4.0/Azure-NDmv4-A100/baseline.json']
  A100 PCIe 80GB:
    names: [A100 PCIe 80GB]
    figures:
      bf16_best: [252.9, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      memory: [1121.25, 'NVIDIA/DCGM@72fa3fe:nvvs/diag-skus.yaml.in']
      host: [21, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nc48ads_a100_v4.conf']
  H100 NVL:
    names: [H100 NVL]
    figures:
      memory: [2043, 'NVIDIA/DCGM@72fa3fe:nvvs/diag-skus.yaml.in']
  H100 SXM:
    names: [H100 SXM, H100 80GB HBM3]
    figures:
      bf16_best: [794.5, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      fp8: [1290.1, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H100_v5_results.md']
      memory: [2900, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H100_v5_results.md']
      host: [51, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H100_v5_results.md']
      peer: [335, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd96isr_h100_v5.conf']
      allreduce_8: [365.6, 'stas00/ml-engineering@744d01e:network/README.md']
  H200 NVL:
    names: [H200 NVL]
    figures: {}
  H200 SXM:
    names: [H200]
    figures:
      bf16_best: [794.5, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      fp8: [1300.6, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H200_v5_results.md']
      memory: [4010, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H200_v5_results.md']
      host: [52, 'Azure/AI-benchmarking-guide@8fd0c6e:Azure_Results/ND_H200_v5_results.md']
      peer: [335, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd96isr_h200_v5.conf']
      allreduce_8: [365.6, 'stas00/ml-engineering@744d01e:network/README.md']
  B200 SXM:
    names: [B200]
    figures:
      bf16_best: [1745, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      memory: [4072.5, 'NVIDIA/DCGM@72fa3fe:nvvs/diag-skus.yaml.in']
      allreduce_8: [682.2, 'stas00/ml-engineering@744d01e:network/README.md']
  GB200:
    names: [GB200]
    figures:
      bf16_best: [1822, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      fp8: [2876.6, 'Azure/AI-benchmarking-guide@2a370be:Azure_Results/ND_GB200_v6_results.md']
      host: [201, 'Azure/AI-benchmarking-guide@2a370be:Azure_Results/ND_GB200_v6_results.md']
  L40S:
    names: [L40S]
    figures:
      memory: [700, 'NVIDIA/DCGM@72fa3fe:nvvs/diag-skus.yaml.in']
  V100 SXM2:
    names: [V100 SXM2]
    figures:
      memory: [607.5, 'NVIDIA/DCGM@72fa3fe:nvvs/diag-skus.yaml.in']
      host: [9, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd40rs_v2.conf']
      allreduce_8: [110, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd40rs_v2.conf']
  V100 PCIe:
    names: [V100 PCIe]
    figures:
      memory: [730.9, 'microsoft/superbench-results@5e77aa7:v0.2.1/V100/results-summary-v100.json']
      memory_d2d: [730.9, 'microsoft/superbench-results@5e77aa7:v0.2.1/V100/results-summary-v100.json']
      host: [12.4, 'microsoft/superbench-results@5e77aa7:v0.2.1/V100/results-summary-v100.json']
  MI250X:
    names: [MI250X]
    figures:
      memory: [1050, 'ROCm/system-acceptance-docs@23e7312:docs/gpus/mi250.md']
      host: [12, 'Azure/azurehpc-health-checks@0e0a1ac:conf/nd96asr_mi200_v4.conf']
      allreduce_8: [125, 'ROCm/system-acceptance-docs@23e7312:docs/gpus/mi250.md']
  MI300X:
    names: [MI300X]
    figures:
      bf16_best: [668.4, 'stas00/ml-engineering@744d01e:compute/accelerator/README.md']
      fp8: [1159.2, 'samuel-bohman/AI-benchmarking-guide@3de0c29:Azure_Results/ND_MI300X_v5_results.md']
      memory: [4110, 'samuel-bohman/AI-benchmarking-guide@3de0c29:Azure_Results/ND_MI300X_v5_results.md']
      host: [55, 'samuel-bohman/AI-benchmarking-guide@3de0c29:Azure_Results/ND_MI300X_v5_results.md']
      allreduce_8: [316.8, 'samuel-bohman/AI-benchmarking-guide@3de0c29:Azure_Results/ND_MI300X_v5_results.md']
