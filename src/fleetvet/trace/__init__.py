"""Where the device time of PyTorch profiler traces went, and which rank of a job holds the others up."""

GZIP_MAGIC = b"\x1f\x8b"
NO_DEVICE_EVENTS = (
    "the trace has no device events (kernels, copies or memsets with their times): "
    "it was recorded on a CPU, or without ProfilerActivity.CUDA"
)


class CutTrace(ValueError):
    def __str__(self) -> str:
        return "the trace is cut short: it is empty or its JSON never closes, so it gives no figures"
