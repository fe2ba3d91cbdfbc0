"""One module per kind of file. A file goes to the first reader that recognises it."""

from fleetvet.collect.plugins import PLUGINS
from fleetvet.collect.readers import (
    fabric_result,
    profiler_trace,
    superbench_monitor,
    superbench_results,
    superbench_summary,
    superbench_sys_info,
    table,
    tool_logs,
    verify_result,
)
from fleetvet.collect.vetting import vetted

_READERS = (
    superbench_results.READER,
    superbench_monitor.READER,
    superbench_sys_info.READER,
    verify_result.READER,
    fabric_result.READER,
    profiler_trace.READER,
    superbench_summary.NODE_READER,
    superbench_summary.READER,
    PLUGINS,
    table.READER,
    tool_logs.READER,
)
READERS = tuple(map(vetted, _READERS))
