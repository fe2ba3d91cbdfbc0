# The errors that a program on a GPU prints. docs/faults.md explains the fields.
# The first entry that fits counts, so a cause comes before the general error that wraps it.

- source: CUDA 12.9, cudaGetErrorString and cudaGetErrorName
  part: gpu
  severity: fail
  remedy: reset
  faults:
    - name: cuda_ecc
      means: an uncorrectable ECC error
      sign: [uncorrectable ECC error, cudaErrorECCUncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE, hipErrorECCNotCorrectable]
    - name: cuda_nvlink
      means: an uncorrectable NVLink error
      sign: [uncorrectable NVLink error, cudaErrorNvlinkUncorrectable, CUDA_ERROR_NVLINK_UNCORRECTABLE]

- source: NVML, nvmlErrorString
  part: gpu
  severity: fail
  faults:
    - {name: gpu_lost, means: a GPU that no longer answers, remedy: reseat, sign: [GPU is lost, NVML_ERROR_GPU_IS_LOST, has fallen off the bus]}
    - {name: gpu_needs_reset, means: a GPU that needs a reset, remedy: reset, sign: [GPU requires reset, NVML_ERROR_RESET_REQUIRED]}

- source: NCCL 2.30, src/transport/net_ib
  part: nic
  faults:
    - name: adapter_fatal
      means: a fatal error of the network adapter
      severity: fail
      remedy: reboot
      sign: NET/IB*async*local catastrophic error
    - name: port_error
      means: a network port that went down
      severity: warn
      remedy: reseat
      advice: Check the port's cable and its switch.
      sign: NET/IB*async event*port error

- source: NCCL 2.30, its warnings
  part: other
  severity: unknown
  remedy: set-up
  faults:
    - name: shared_memory
      means: too little shared memory
      advice: Give the job or its container a larger /dev/shm.
      sign: [failed to extend /dev/shm, Error while*shared memory segment, failed to create shared memory, posix_fallocate failed, insufficient shared memory]
    - name: locked_memory
      means: memory that could not be registered with the adapter
      advice: Raise the limit on locked memory (ulimit -l), and load the module for GPU-direct.
      sign: [Call to ibv_reg_mr*failed, Call to ibv_create_qp failed, Call to ibv_create_cq failed]
    - name: no_interface
      means: no usable network interface
      sign: [no socket interface found, "NET/Socket : no interface found", No usable listening interface, Failed to initialize any NET plugin, Attempted to connect incompatible devices, Call to ibv_modify_qp failed]
    - {name: nccl_versions, means: ranks with different versions of NCCL, sign: Mismatched NCCL version}
    - {name: nvls_set_up, means: NVLink multicast that could not be set up, advice: Restart the fabric manager., sign: Failed to bind NVLink SHARP}
    - {name: duplicate_gpu, means: two ranks on one GPU, remedy: program, sign: Duplicate GPU detected}
    - {name: nccl_sizes, means: ranks that disagree on a message's size, remedy: program, sign: [Message truncated*received, message truncated*receiving]}

- source: CUDA 12.9, cudaGetErrorString; cuBLAS, cuDNN, MIOpen and NVML
  part: driver
  severity: unknown
  remedy: set-up
  faults:
    - name: fabric_not_ready
      means: an NVLink fabric that is not ready
      advice: Start the fabric manager, in the driver's version.
      sign: [system not yet initialized, cudaErrorSystemNotReady, CUDA_ERROR_SYSTEM_NOT_READY]
    - name: driver_mismatch
      means: a driver that does not fit the CUDA libraries
      sign:
        - driver version is insufficient
        - driver on your system is too old
        - CUDA driver is a stub library
        - not supported in the installed CUDA driver
        - unsupported display driver / cuda driver
        - forward compatibility was attempted
        - Driver/library version mismatch
        - incompatible driver context
    - name: wrong_build
      means: a program that was not built for this GPU
      sign:
        - no kernel image is available
        - invalid device function
        - device kernel image is invalid
        - PTX JIT compil
        - the provided PTX
        - named symbol not found
        - shared object symbol not found
        - shared object initialization failed
        - hipErrorNoBinaryForGpu
        - _STATUS_ARCH_MISMATCH
    - name: library_mismatch
      means: libraries that are missing or do not fit each other
      sign:
        - cuDNN version incompatibility
        - CUDNN_STATUS_SUBLIBRARY_
        - undefined symbol
        - Could not load library
        - Unable to load any of {libcudnn
        - Cannot read*TensileLibrary
    - {name: miopen_cache, means: a cache that MIOpen cannot write, sign: [miopenStatusInternalError, Cannot open database file, attempt to write a readonly database]}
    - name: gpu_busy
      means: a GPU that another process holds
      advice: Test the node again when it is idle.
      sign: [busy or unavailable, device already in use]
    - name: no_gpu
      means: no GPU that the process may use
      sign: [no CUDA-capable device, no ROCm-capable device, No CUDA GPUs are available, No HIP GPUs are available, Found no NVIDIA driver, invalid device ordinal, Invalid number of GPUs]
    - {name: no_licence, means: a virtual GPU without a licence, sign: valid Grid license}
    - {name: mps, means: an error of the multi-process service, sign: [MPS client, MPS server, required to support device connections]}
    - {name: no_peer_access, means: GPUs that cannot reach each other's memory, sign: [peer access is not supported, peer mapping resources exhausted]}

- source: CUDA 12.9, cudaGetErrorString; cuBLAS, cuDNN and PyTorch
  part: gpu
  severity: unknown
  remedy: program
  faults:
    - name: out_of_memory
      means: too little free memory
      advice: Ask for less memory, or end the process that holds it.
      sign: [out of memory, OutOfMemoryError, STATUS_ALLOC_FAILED, can't allocate memory, CUDA_ERROR_OUT_OF_MEMORY]
    - {name: device_assert, means: a failed assertion in a kernel, sign: device-side assert triggered}
    - name: bad_access
      means: a kernel's access to a wrong address
      sign: [illegal memory access, CUDA_ERROR_ILLEGAL_ADDRESS, misaligned address, global/shared address space, Memory access fault by GPU]
    - name: bad_launch
      means: a kernel that was launched wrongly
      sign:
        - invalid configuration argument
        - too many resources requested for launch
        - too many blocks in cooperative launch
        - cluster misconfiguration
        - function call is not configured
        - launch would exceed
        - launch failed because kernel uses
        - launch uses incompatible
        - caller's grid depth exceeds
        - tensor memory not completely freed
        - Dynamic Parallelism
    - name: bad_capture
      means: a wrong use of graph capture
      sign: [when stream is capturing, error during capture, separate capture sequences, capture was not ended, capturing stream, uncaptured work, capturing blocking stream, thread-local capture, graph update was not performed]
    - name: bad_call
      means: a wrong call of CUDA or its libraries
      sign:
        - invalid pitch argument
        - invalid device symbol
        - invalid host pointer
        - invalid device pointer
        - invalid copy direction
        - invalid resource handle
        - invalid device context
        - context is destroyed
        - peer access is already enabled
        - peer access has not been enabled
        - memory range is already mapped
        - not correspond to a registered memory region
        - driver shutting down
        - _STATUS_NOT_SUPPORTED
        - _STATUS_INVALID_VALUE
        - _STATUS_BAD_PARAM

# A bug and a failing GPU both give these. The kernel log tells which it was.
- source: CUDA 12.9, cudaGetErrorString; cuBLAS, cuDNN and ROCr
  part: gpu
  severity: unknown
  remedy: retest
  faults:
    - {name: cuda_contained, means: a wrong access over NVLink or a contained hardware error, sign: Invalid access of peer GPU memory}
    - {name: launch_failure, means: a kernel that broke off, sign: [unspecified launch failure, CUDA_ERROR_LAUNCH_FAILED]}
    - {name: bad_instruction, means: a kernel that ran astray, sign: [an illegal instruction was encountered, hardware stack error, invalid program counter]}
    - {name: gpu_hang, means: a kernel that did not end, sign: [launch timed out and was terminated, HW Exception by GPU]}
    - {name: library_failure, means: a library's kernel that failed, sign: [_STATUS_EXECUTION_FAILED, _STATUS_INTERNAL_ERROR, _STATUS_NOT_INITIALIZED, _STATUS_MAPPING_ERROR]}

- source: NCCL 2.30, ncclGetErrorString and its warnings; PyTorch's process groups
  part: nic
  severity: unknown
  remedy: elsewhere
  faults:
    - name: transfer_failed
      means: a transfer that the other end or the network did not complete
      advice: Check the node at the other end, and the ports and cables between the two.
      sign: NET/IB*Got completion
    - name: peer_gone
      means: a peer that ended or cannot be reached
      sign: [remote process exited, ncclRemoteError, Connection closed by remote peer, Connection closed by peer, Connection reset by peer, NCCL communicator was aborted, socketStartConnect*failed, socketPollConnect*Connection refused, Gloo connectFullMesh failed, gloo/transport/tcp/pair.cc, Application timeout caused pair closure, Horovod has been shut down, successfully reached monitoredBarrier]
    - name: collective_timeout
      means: a time-out while waiting for other ranks
      sign: [collective operation timeout, Timed out waiting*operation to complete, ncclTimeout, Test timeout, wait timeout after, Timed out after*waiting for clients, Timed out initializing process group, Socket Timeout]

# General errors, which name no cause.
- source: NCCL 2.30, ncclGetErrorString
  part: other
  severity: unknown
  faults:
    - {name: nccl_usage, means: a wrong use of NCCL, remedy: program, sign: [invalid usage, ncclInvalidUsage, ncclInvalidArgument, invalid argument (run with NCCL]}
    - name: nccl_system
      means: a call to the system that failed inside NCCL
      remedy: set-up
      advice: Run it again with NCCL_DEBUG=WARN; check /dev/shm, the limit on locked memory and the network's set-up.
      sign: [unhandled system error, ncclSystemError]
    - {name: nccl_cuda, means: a CUDA error inside NCCL, part: gpu, remedy: retest, sign: [unhandled cuda error, ncclUnhandledCudaError]}
    - {name: nccl_internal, means: an internal error of NCCL, remedy: retest, sign: [internal error - please report, ncclInternalError]}
- source: CUDA 12.9, cudaGetErrorString
  part: gpu
  severity: unknown
  faults:
    - {name: cuda_argument, means: a wrong argument to CUDA, remedy: program, sign: ["CUDA error: invalid argument", "HIP error: invalid argument", failure*'invalid argument']}
    - {name: cuda_error, means: an error of CUDA that names no cause, remedy: retest, sign: ["CUDA error: ", "HIP error: ", Cuda failure, CUDA failure, CUDA unknown error, cudaError, CUDA_ERROR_]}
