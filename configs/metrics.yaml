# What metrics mean. Each pattern is a regular expression, searched without regard to case in BENCHMARK/METRIC.
# For each of `better`, `part` and `warn_only`, the first entry that matches and gives it decides.
# Entries under `metrics` in a fleet's configuration have the same form, and come before these.
#
#   better: higher | lower | unknown (warns in both directions) | ignore (not compared)
#   part:   the hardware that a loss points to. Metrics of one benchmark, part and device are siblings.

# Not speeds: outcomes, settings and counters, some of which have checks of their own.
- {better: ignore, pattern: '^(inventory|trace)/|/(return_code|abort|threads)$|^gpu-burn/time$|deterministic'}
- {better: ignore, pattern: '(_pass|_correctness|_error|_error_rate|_bs|_count|_ratio|mem_allocated)$'}
# States and runs over several nodes have checks of their own too.
- {better: ignore, pattern: '^(nvidia-smi|rocm-smi|amd-smi|dcgm-exporter|nvlink|kernel-log|ibstat)/|^(nccl-group|perftest-group|fabric-test):|^nvbandwidth/multinode'}
- {better: ignore, pattern: 'ecc|remap|power_limit|uptime|power_on'}
# A table's outcomes, exit codes and counts of errors are judged as it is read.
- {better: ignore, pattern: '(_ok|errors|failures|mismatches|faults)$|(^|[/_])(exit_?(code|status)?|return_?code|ret_?code|rc|xids?|dbe|sbe)$|correct(able|ed)'}

# Before the readings below, which have the same words: a wall clock is no clock speed, and ns/day is no time.
- {better: lower, warn_only: false, pattern: '(^|[/_-])wall[-_]?clock(_?(time|s|secs?|seconds|ms|min|minutes))*$'}
- {better: higher, pattern: 'ns_?(per_?)?day$'}

# Readings beside the speeds. Rooms, neighbours and workloads move them, so they never drain a node.
- {better: lower, part: cooling, warn_only: true, pattern: 'temperature|(^|[/_]|gpu|cpu|mem|max)temp(_|c?$)|celsius'}
- {better: unknown, part: power, warn_only: true, pattern: '(^|[/_])(power|watts?)(_|$)'}
- {better: higher, part: clocks, warn_only: true, pattern: '(?<!wall)(?<!wall[-_])clocks?$|_mhz$'}
- {better: unknown, warn_only: true, pattern: '^monitor/|(^|[/_])(util|utili[sz]ation|usage|fan|voltage|humidity)(_|$)'}
- {warn_only: true, pattern: '^cpu-cache/'}
# Tails and extremes are a few samples out of many, and noisy by nature.
- {warn_only: true, pattern: '[/_](p?9[059]([._]?9+)?(\.0)?|tail|jitter|stddev|std)(_[a-z]+)?$|(time|lat|latency)_max$'}

# Directions.
- {better: higher, pattern: '(bw|bandwidth|flops|iops|[/_]tops|throughput|[gmk]i?bp?s|[gmk]i?b_s|per_s(ec(ond)?)?|fps|qps|speed|success_rate)(_[a-z0-9.]+)?$'}
- {better: lower, pattern: '(^|[/_])(times?|steptime|runtime|lat|latency|overhead|duration|elapsed|cost|seconds|[mnu]s|usec)(_|$)[^/]*$'}
- {better: higher, pattern: '(bw|bandwidth|flops|iops|throughput)[^/]*$'}
- {better: higher, pattern: '^(gemm-flops|gpu-stream|cpu-stream|mem-bw|ib-loopback)[:/]'}
# Everyday names: work per time, time per work, and words for either.
- {better: higher, pattern: 'per[-_]?(s|secs?|second|min|minute|h|hr|hour|day)([-_][^/]*)?$'}
- {better: higher, pattern: '(tok(en)?|sample|im(age|g)|(^|[/_])it|iter|seq|req|flop|msg|[a-z][a-rt-z]s|[kmgt]i?b(ytes?|its?)?)_(s|sec)$'}
- {better: lower, pattern: '(wall|run|exec|step|iter|epoch|train(ing)?|total|cpu|gpu|real|kernel|batch|elapsed|response|compute|solve)-?time[^/]*$|latenc(y|ies)[^/]*$'}
- {better: lower, pattern: '(^|[/_-])(time|wall|took|secs?|msecs?|nsecs?|millis(econds)?|(micro|nano)seconds|µs|delay|rtt|ttft|tpot|itl|makespan|slowdown)([-_][^/]*)?$|(^|[/_])s_per_[^/]+$'}
- {better: higher, pattern: '(^|[/_-])([kmgtp]?flop|[kmgt]ops|[tisr]ps|[gmt]bits?|goodput|tput|thru?put|speedup|mfu|hfu|rmax|triad|gups|hashrate)([-_][^/]*)?$|(^|[/_-])(tf|gf|perf|performance|efficiency)$'}

# Parts.
- {part: host transfers, pattern: '^nvbandwidth/host_device'}
- {part: device memory, pattern: '^nvbandwidth/device_local|^dcgm:memory'}
- {part: compute, pattern: '^dcgm:(diagnostic|sm_stress|targeted_stress)/'}
- {part: disk, pattern: '^fio:'}
- {part: GPU-direct, pattern: '^perftest(-group)?:[^/]*gpudirect/'}
- {part: host, pattern: '^(kernel-launch|cpu-)|launch|host[-_]mem|cpu[-_]mem|dram'}
- {part: host transfers, pattern: 'h2d|d2h|htod|dtoh|host_to_|_to_host|cpu_to_gpu|gpu[0-9#]*_to_cpu|pcie'}
- {part: network, pattern: '^(ib[-_]|ibstat|perftest|fabric-test:|gpcnet|tcp-)|rdma|infiniband|(^|[/_-])nic'}
- {part: interconnect, pattern: '[nr]ccl|nvlink|xgmi|all[-_]?(reduce|gather)|all[-_]?to[-_]?all|p2p|gpu[^/]*_to_gpu|device_to_device|all_to_one|one_to_all'}
- {part: disk, pattern: '^(disk|fio)|nvme|storage'}
- {part: device memory, pattern: 'd2d|dtod|hbm|^gpu-stream|^verify-memory'}
- {part: compute, pattern: 'gemm|matmul|cublas|hipblas|cudnn|flops|gpu-burn|_models/|^model-benchmarks|inference|train'}
