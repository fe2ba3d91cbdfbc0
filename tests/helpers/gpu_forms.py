"""One synthetic node in each form of the GPU tools. The keywords describe GPU 1; the other GPUs are healthy."""

import json
from types import SimpleNamespace

H100, MI300 = "NVIDIA H100 80GB HBM3", "AMD Instinct MI300X"
HEALTHY = {
    "uncorrected": 0,
    "corrected": 0,
    "lifetime": 0,
    "ecc": True,
    "remap_failed": False,
    "remap_pending": False,
    "unrepairable": False,
    "action": 0,
    "fabric": 3,
    "brake": False,
    "replays": 0,
    "memory": 81559,
    "generation": 5,
    "width": 16,
    "temperature": 31,
    "uuid": None,
}
_ACTIONS = ["None", "Reset", "Reboot", "Drain P2P", "Drain and Reset"]
_FABRIC = ["N/A", "Not Started", "In Progress", "Completed"]


def _gpus(count, node, odd):
    for number in range(count):
        gpu = SimpleNamespace(number=number, **HEALTHY | (odd if number == 1 else {}))
        gpu.uuid = gpu.uuid or f"GPU-{node}-{number:04}"
        gpu.address = f"00000000:{0x1A + 16 * number:02X}:00.0"
        gpu.ecc_mode = "Enabled" if gpu.ecc else "Disabled"
        gpu.braking = "Active" if gpu.brake else "Not Active"
        yield gpu


def _yes(flag):
    return "Yes" if flag else "No"


def xml(gpus=4, node="n", **odd):
    def one(gpu):
        return f"""<gpu id="{gpu.address}"><product_name>{H100}</product_name><uuid>{gpu.uuid}</uuid>
<inforom_version><img_version>G520.0200.00.05</img_version></inforom_version>
<gpu_recovery_action>{_ACTIONS[gpu.action]}</gpu_recovery_action>
<pci><pci_bus_id>{gpu.address}</pci_bus_id><pci_gpu_link_info>
<pcie_gen><max_link_gen>{gpu.generation}</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
<link_widths><max_link_width>16x</max_link_width><current_link_width>{gpu.width}x</current_link_width></link_widths>
</pci_gpu_link_info><replay_counter>{gpu.replays}</replay_counter></pci><performance_state>P0</performance_state>
<clocks_event_reasons><clocks_event_reason_hw_slowdown>{gpu.braking}</clocks_event_reason_hw_slowdown>
<clocks_event_reason_hw_power_brake_slowdown>{gpu.braking}</clocks_event_reason_hw_power_brake_slowdown>
</clocks_event_reasons><fb_memory_usage><total>{gpu.memory} MiB</total></fb_memory_usage>
<bar1_memory_usage><total>131072 MiB</total></bar1_memory_usage>
<ecc_mode><current_ecc>{gpu.ecc_mode}</current_ecc><pending_ecc>Enabled</pending_ecc></ecc_mode>
<ecc_errors><volatile><sram_uncorrectable_parity>0</sram_uncorrectable_parity>
<dram_correctable>{gpu.corrected}</dram_correctable><dram_uncorrectable>{gpu.uncorrected}</dram_uncorrectable></volatile>
<aggregate><dram_uncorrectable>{gpu.lifetime}</dram_uncorrectable></aggregate>
<unrepairable_memory>{_yes(gpu.unrepairable)}</unrepairable_memory></ecc_errors>
<remapped_rows><remapped_row_pending>{_yes(gpu.remap_pending)}</remapped_row_pending>
<remapped_row_failure>{_yes(gpu.remap_failed)}</remapped_row_failure></remapped_rows>
<temperature><gpu_temp>{gpu.temperature} C</gpu_temp></temperature>
<gpu_power_readings><current_power_limit>700.00 W</current_power_limit></gpu_power_readings>
<fabric><state>{_FABRIC[gpu.fabric]}</state><status>{"Success" if gpu.fabric == 3 else "N/A"}</status></fabric></gpu>
"""

    head = f"<driver_version>570.86.15</driver_version><attached_gpus>{gpus}</attached_gpus>"
    body = "".join(map(one, _gpus(gpus, node, odd)))
    return f'<?xml version="1.0" ?>\n<nvidia_smi_log>\n{head}\n{body}</nvidia_smi_log>\n'


def _indented(tree, line, depth=1):
    for name, value in tree.items():
        own, below = value if isinstance(value, tuple) else (None, value) if isinstance(value, dict) else (value, {})
        yield line("    " * depth + name, own)
        yield from _indented(below, line, depth + 1)


def query(gpus=4, node="n", **odd):
    def line(name, value):
        return name if value is None else f"{name:42}: {value}"

    lines = ["", "==============NVSMI LOG==============", "", line("Timestamp", "Tue Mar  3 04:10:00 2026")]
    lines += [line("Driver Version", "570.86.15"), "", line("Attached GPUs", gpus)]
    for gpu in _gpus(gpus, node, odd):
        link = {"PCIe Generation": {"Max": gpu.generation, "Current": 1}}
        link |= {"Link Width": {"Max": "16x", "Current": f"{gpu.width}x"}}
        tree = {
            "Product Name": H100,
            "MIG Mode": {"Current": "Disabled"},
            "GPU UUID": gpu.uuid,
            "Inforom Version": {"Image Version": "G520.0200.00.05"},
            "GPU Reset Status": {"Reset Required": "Requested functionality has been deprecated"},
            "GPU Recovery Action": _ACTIONS[gpu.action],
            "PCI": {"Bus Id": gpu.address, "GPU Link Info": link, "Replays Since Reset": gpu.replays},
            "Performance State": "P0",
            "Clocks Event Reasons": {"HW Slowdown": (gpu.braking, {"HW Power Brake Slowdown": gpu.braking})},
            "FB Memory Usage": {"Total": f"{gpu.memory} MiB"},
            "BAR1 Memory Usage": {"Total": "131072 MiB"},
            "ECC Mode": {"Current": gpu.ecc_mode, "Pending": "Enabled"},
            "ECC Errors": {
                "Volatile": {"DRAM Correctable": gpu.corrected, "SRAM Uncorrectable SEC-DED": gpu.uncorrected},
                "Aggregate": {"DRAM Uncorrectable": gpu.lifetime},
                "Unrepairable Memory": _yes(gpu.unrepairable),
            },
            "Remapped Rows": {"Pending": _yes(gpu.remap_pending), "Remapping Failure Occurred": _yes(gpu.remap_failed)},
            "Temperature": {"GPU Current Temp": f"{gpu.temperature} C", "GPU Shutdown Temp": "92 C"},
            "GPU Power Readings": {"Current Power Limit": "700.00 W"},
            "Fabric": {"State": _FABRIC[gpu.fabric], "Status": "Success" if gpu.fabric == 3 else "N/A"},
            "Processes": "None",
        }
        lines += [f"GPU {gpu.address}", *_indented(tree, line), ""]
    return "\n".join(lines)


def csv(gpus=4, node="n", **odd):
    rows = [
        {
            "index": gpu.number,
            "name": H100,
            "count": gpus,
            "uuid": gpu.uuid,
            "pci.bus_id": gpu.address,
            "driver_version": "570.86.15",
            "memory.total [MiB]": f"{gpu.memory} MiB",
            "pstate": "P0",
            "pcie.link.gen.max": gpu.generation,
            "pcie.link.width.current": gpu.width,
            "pcie.link.width.max": 16,
            "temperature.gpu": gpu.temperature,
            "power.limit [W]": "700.00 W",
            "ecc.mode.current": gpu.ecc_mode,
            "ecc.errors.corrected.volatile.total": gpu.corrected,
            "ecc.errors.uncorrected.volatile.total": gpu.uncorrected,
            "ecc.errors.uncorrected.aggregate.total": gpu.lifetime,
            "remapped_rows.pending": _yes(gpu.remap_pending),
            "remapped_rows.failure": _yes(gpu.remap_failed),
            "gpu_recovery_action": _ACTIONS[gpu.action],
            "fabric.state": _FABRIC[gpu.fabric],
            "clocks_event_reasons.active": f"0x{0x88 * gpu.brake + 1:016x}",
            "temperature.memory": "N/A",
        }
        for gpu in _gpus(gpus, node, odd)
    ]
    return "".join(", ".join(map(str, cells)) + "\n" for cells in [rows[0], *(row.values() for row in rows)])


def table(gpus=4, node="n", name=H100, figures=None, **odd):
    """`figures` replaces GPU 1's fan, temperature, state and power."""
    border = f"+{'-' * 41}+{'-' * 24}+{'-' * 22}+"
    lines = ["Tue Mar  3 04:10:00 2026", f"+{'-' * 89}+"]
    lines += [
        f"| {'NVIDIA-SMI 570.86.15':34}{'Driver Version: 570.86.15':31}CUDA Version: 12.8     |",
        f"|{border[1:]}",
    ]
    lines += ["| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |"]
    lines += [f"|{'=' * 41}+{'=' * 24}+{'=' * 22}|"]
    for gpu in _gpus(gpus, node, odd):
        own = (gpu.number == 1 and figures) or f" N/A   {gpu.temperature}C    P0             71W /  700W "
        lines += [
            f"| {gpu.number:3}  {name:30} On  |   {gpu.address} Off | {gpu.uncorrected if gpu.ecc else 'Off':>20} |",
            f"|{own:41}|       1MiB / {gpu.memory:6}MiB |      0%      Default |",
            f"|{'':41}|{'':24}|             Disabled |",
            border,
        ]
    processes = ["| Processes:", "|" + "=" * 89, "|    0   N/A  N/A      4711      C   python            9MiB "]
    return "\n".join([*lines, "", f"+{'-' * 89}+", *(f"{line:90}|" for line in processes), f"+{'-' * 89}+", ""])


def listing(gpus=4, node="n", **odd):
    return "".join(f"GPU {gpu.number}: {H100} (UUID: {gpu.uuid})\n" for gpu in _gpus(gpus, node, odd))


def exporter(gpus=4, node="n", xid=0, **odd):
    def fields(gpu):
        return {
            "GPU_TEMP": gpu.temperature,
            "ENFORCED_POWER_LIMIT": "700.000000",
            "PCIE_REPLAY_COUNTER": gpu.replays,
            "FB_FREE": gpu.memory - 600,
            "FB_USED": 100,
            "FB_RESERVED": 500,
            "ECC_CURRENT": int(gpu.ecc),
            "ECC_SBE_VOL_TOTAL": gpu.corrected,
            "ECC_DBE_VOL_TOTAL": gpu.uncorrected,
            "ECC_DBE_AGG_TOTAL": gpu.lifetime,
            "MEMORY_UNREPAIRABLE_FLAG": int(gpu.unrepairable),
            "ROW_REMAP_FAILURE": int(gpu.remap_failed),
            "ROW_REMAP_PENDING": int(gpu.remap_pending),
            "GET_GPU_RECOVERY_ACTION": gpu.action,
            "FABRIC_MANAGER_STATUS": gpu.fabric,
            "PCIE_MAX_LINK_GEN": gpu.generation,
            "PCIE_LINK_WIDTH": gpu.width,
            "PCIE_MAX_LINK_WIDTH": 16,
            "CLOCKS_EVENT_REASONS": 0x88 * gpu.brake + 1,
            "XID_ERRORS": xid * (gpu.number == 1),
            "RETIRED_DBE": 9223372036854775794,  # not supported
        }

    lines, described = [], list(_gpus(gpus, node, odd))
    for name in fields(described[0]):
        lines += [f"# HELP DCGM_FI_DEV_{name} A field.", f"# TYPE DCGM_FI_DEV_{name} gauge"]
        for gpu in described:
            labels = f'gpu="{gpu.number}",UUID="{gpu.uuid}",pci_bus_id="{gpu.address}",modelName="{H100}"'
            labels += f',Hostname="{node}",DCGM_FI_DRIVER_VERSION="570.86.15",name="a pod"'
            lines.append(f"DCGM_FI_DEV_{name}{{{labels}}} {fields(gpu)[name]}")
    return "\n".join([*lines, ""])


def _amd_trees(gpus, node, odd, measure):
    for gpu in _gpus(gpus, node, odd):
        static = {"asic": {"market_name": MI300, "asic_serial": f"0xAB{gpu.number}"}}
        static |= {"bus": {"bdf": gpu.address[4:].lower(), "max_pcie_width": 16}, "driver": {"version": "6.14.14"}}
        static |= {"limit": {"socket_power": measure(750, "W")}, "vram": {"size": measure(gpu.memory, "MB")}}
        metric = {"temperature": {"edge": "N/A", "hotspot": measure(gpu.temperature, "°C")}}
        metric |= {"pcie": {"width": gpu.width, "replay_count": gpu.replays}}
        metric |= {"ecc": {"total_correctable_count": gpu.corrected, "total_uncorrectable_count": gpu.uncorrected}}
        yield gpu.number, static, metric


def amd_json(gpus=4, node="n", **odd):
    """`static` as ROCm 6 prints it, then `metric` as ROCm 7 does."""
    trees = list(_amd_trees(gpus, node, odd, lambda value, unit: {"value": value, "unit": unit}))
    static, metric = ([{"gpu": tree[0]} | tree[call] for tree in trees] for call in (1, 2))
    return f"{json.dumps(static, indent=4)}\n{json.dumps({'gpu_data': metric}, indent=4)}\n"


def amd_text(gpus=4, node="n", **odd):
    def line(name, value):
        return f"{name.upper()}:" + ("" if value is None else f" {value}")

    trees = list(_amd_trees(gpus, node, odd, "{} {}".format))
    return "".join(
        "\n".join([f"GPU: {tree[0]}", *_indented(tree[call], line), "", ""]) for call in (1, 2) for tree in trees
    )


def amd_csv(gpus=4, node="n", **odd):
    rows = (f"{gpu.number},{gpu.corrected},{gpu.uncorrected},0\n" for gpu in _gpus(gpus, node, odd))
    return "gpu,total_correctable_count,total_uncorrectable_count,total_deferred_count\n" + "".join(rows)


def amd_monitor(gpus=4, node="n", **odd):
    rows = (
        f"{gpu.number:3}  171 W  {gpu.temperature:5} °C{gpu.corrected:12}{gpu.uncorrected:12}{gpu.memory:9} MB\n"
        for gpu in _gpus(gpus, node, odd)
    )
    return "GPU  POWER  GPU_TEMP  SINGLE_ECC  DOUBLE_ECC  VRAM_TOTAL\n" + "".join(rows)


def amd_table(gpus=4, node="n", **odd):
    rule = f"{'-' * 37}+{'-' * 40}"
    blocks = (
        f"| {gpu.address[4:].lower()} {MI300:>22} |"
        f" 0 %      {gpu.temperature} °C   {gpu.uncorrected:<5}   135/750 W |\n"
        f"| {gpu.number:3}       0       0        SPX/NPS1 | 0 %        N/A           285/{gpu.memory} MB |\n"
        for gpu in _gpus(gpus, node, odd)
    )
    head = f"+{'-' * 78}+\n| AMD-SMI 26.0.0+37d158ab      amdgpu version: 6.14.14  ROCm version: 7.0.0    |\n"
    return f"{head}|{rule.replace('-', '=')}|\n" + f"|{rule}|\n".join(blocks) + f"+{rule}+\n"


def amd_sysfs(gpus=4, node="n", **odd):
    lines = []
    for gpu in _gpus(gpus, node, odd):
        folder = f"/sys/bus/pci/devices/{gpu.address[4:].lower()}"
        lines += [f"{folder}/pcie_replay_count:{gpu.replays}", f"{folder}/ras/gfx_err_count:ue: 0"]
        lines += [f"{folder}/ras/umc_err_count:{kind}" for kind in (f"ue: {gpu.uncorrected}", f"ce: {gpu.corrected}")]
    return "\n".join([*lines, ""])


def nvlink(down=(), gpus=4, links=6, model=H100, speed=26.562):
    """`down` has GPU 1's inactive links, or is "all" for every link of every GPU. `speed` is that of its link 0."""
    lines = []
    for gpu in range(gpus):
        lines.append(f"GPU {gpu}: {model} (UUID: GPU-n-{gpu:04})")
        if down == "all" or (gpu == 1 and len(down) == links):
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
            continue
        speeds = [speed if (gpu, link) == (1, 0) else 26.562 for link in range(links)]
        states = ("<inactive>" if gpu == 1 and link in down else f"{speeds[link]} GB/s" for link in range(links))
        lines += [f"\t Link {link}: {state}" for link, state in enumerate(states)]
    return "\n".join([*lines, ""])


def dcgm_nvlink(down=(), gpus=4, links=6):
    def states(gpu):
        return " ".join("D" if down == "all" or (gpu == 1 and link in down) else "U" for link in range(links))

    rows = "".join(f"    gpuId {gpu}:\n        {states(gpu)} _ _\n" for gpu in range(gpus))
    head = "+----------------------+\n|  NvLink Link Status  |\n+----------------------+\nGPUs:\n"
    return f"{head}{rows}NvSwitches:\n    physicalId 12:\n        X X D U\n\nKey: Up=U, Down=D, Disabled=X\n"


def nvlink_errors(replay=0, recovery=0, crc=0, gpus=2):
    """The counts are those of GPU 1's link 1."""
    lines = []
    for gpu in range(gpus):
        lines.append(f"GPU {gpu}: {H100} (UUID: GPU-n-{gpu:04})")
        for link in range(2):
            counts = zip(("Replay", "Recovery", "CRC"), (replay, recovery, crc), strict=True)
            lines += [*(f"\t Link {link}: {kind} Errors: {count * gpu * link}" for kind, count in counts), ""]
    return "\n".join(lines)


def ibstatus(*ports):
    """Each port is its state, its physical state and its rate."""
    return "".join(
        f"Infiniband device 'mlx5_{number}' port 1 status:\n\tdefault gid:\t fe80:0000\n\tbase lid:\t 0x7\n"
        f"\tstate:\t\t {state}\n\tphys state:\t {physical}\n\trate:\t\t {rate} Gb/sec (4X HDR)\n"
        "\tlink_layer:\t InfiniBand\n\n"
        for number, (state, physical, rate) in enumerate(ports)
    )


def port_counters(**of_port_1):
    names = ("symbol_error", "link_downed", "port_rcv_errors", "port_xmit_data")
    return "".join(
        f"/sys/class/infiniband/mlx5_{port}/ports/1/counters/{name}:{of_port_1.get(name, 0) * port}\n"
        for port in range(2)
        for name in names
    )
