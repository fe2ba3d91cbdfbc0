"""Synthetic output of the tools that fleetvet reads, in their layouts, with a switch for each fault."""

import json

RULE = "-" * 87
GPU = "NVIDIA A100-SXM4-80GB"


def nccl(hosts=("localhost",), speed=1.0, wrong=0, gpus=8, sizes=12):
    ranks = [(host, gpu) for host in hosts for gpu in range(gpus)]
    lines = [
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5 iters: 20 validation: 1",
        "#",
        "# Using devices",
        *(
            f"#  Rank {rank:2} Group  0 Pid   4711 on {host:>10} device {gpu:2} [0x{gpu + 7:02x}] {GPU}"
            for rank, (host, gpu) in enumerate(ranks)
        ),
        "#",
        "#       size         count      type   redop    root" + "     time   algbw   busbw #wrong" * 2,
        "#        (B)    (elements)                          " + "     (us)  (GB/s)  (GB/s)       " * 2,
    ]
    for size in (2**power for power in range(34 - sizes, 34)):
        time = 30 + size / (100e3 * speed)
        algbw = size / time / 1e3
        figures = f"  {time:7.1f}  {algbw:6.2f}  {algbw * 2 * (len(ranks) - 1) / len(ranks):6.2f}  {wrong:5}"
        lines.append(f"{size:12}  {size // 4:12}     float     sum      -1{figures * 2}")
    verdict = f"{wrong} FAILED" if wrong else "0 OK"
    return "\n".join([*lines, f"# Out of bounds values : {verdict}", "# Avg bus bandwidth    : 160.2 ", "#\n"])


def nvbandwidth(speed=1.0, error="", gpus=8):
    columns = " " * 2 + "".join(f"{gpu:10}" for gpu in range(gpus))

    def case(name, description, rows):
        matrix = "".join(f"{number:2}{''.join(f'{cell:>10}' for cell in row)}\n" for number, row in enumerate(rows))
        return f"Running {name}.\n{description}\n{columns}\n{matrix}\nSUM {name} 1.00\n\n"

    pairs = [["N/A" if one == other else f"{270 * speed:.2f}" for other in range(gpus)] for one in range(gpus)]
    to_device = [[f"{25 * speed:.2f}"] * gpus]
    return (
        "nvbandwidth Version: v0.6\nBuilt from Git version: v0.6\n\n"
        + "".join(f"Device {gpu}: {GPU} (00000000:{gpu + 7:02x}:00)\n" for gpu in range(gpus))
        + case("host_to_device_memcpy_ce", "memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)", to_device)
        + case("device_to_device_memcpy_read_ce", "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)", pairs)
        + case("host_device_latency_sm", "memory latency SM CPU(row) <-> GPU(column) (ns)", [["800.00"] * gpus])
        + f"Waived: \n{error}\nNOTE: The reported results may not reflect the full capabilities of the platform.\n"
    )


def dcgm(failing=None, warning="A DBE error was detected", category=10, speed=1.0, gpus=8):
    """`failing` names the test that fails on GPU 2."""

    def test(name, info=""):
        results = [{"entity_group": "GPU", "entity_id": gpu, "status": "Pass", "info": [info]} for gpu in range(gpus)]
        if name == failing:
            results[2] |= {"status": "Fail", "warnings": [{"warning": warning, "error_category": category}]}
        return {"name": name, "results": results, "test_summary": {"status": "Fail" if name == failing else "Pass"}}

    tests = {
        "Deployment": test("software"),
        "Hardware": test("memory"),
        "Integration": test("pcie", f"Host to GPU bandwidth:\t\t{24 * speed:.2f} GB/s"),
    }
    categories = [{"category": category, "tests": [one]} for category, one in tests.items()]
    return json.dumps({"DCGM Diagnostic": {"test_categories": categories}, "metadata": {"version": "4.2.3"}}, indent=2)


def dcgm_table(*hardware_rows):
    border = f"+{'-' * 27}+{'-' * 48}+"

    def section(name, *rows):
        return [f"+{f'-----  {name}  ':-<27}+{'-' * 48}+", *(f"| {left:26}| {right:47}|" for left, right in rows)]

    lines = [border, f"| {'Diagnostic':26}| {'Result':47}|", border.replace("-", "=")]
    lines += section("Metadata", ("DCGM Version", "3.3.9"), ("Driver Version Detected", "550.54.15"))
    lines += section("Deployment", ("Denylist", "Pass"), ("Persistence Mode", "Pass"))
    lines += section("Hardware", *(hardware_rows or [("GPU Memory", "Pass - All")]))
    return "\n".join(["Successfully ran diagnostic for group.", *lines, border, ""])


def gpu_burn(speed=1.0, errors="0 ", verdict="OK", gpus=8, steps=4):
    """`errors` and `verdict` are GPU 1's."""
    lines = [f"GPU {gpu}: {GPU} (UUID: GPU-{gpu:08})\n" for gpu in range(gpus)]
    for step in range(1, steps + 1):
        work = " - ".join([f"{step * 100} ({17000 * speed:.0f} Gflop/s)"] * gpus)
        counts = "- ".join(errors if gpu == 1 and step == 2 else "0 " for gpu in range(gpus))
        temperatures = " - ".join(["61 C"] * gpus)
        lines.append(f"\r{100 * step / steps:.1f}%  proc'd: {work}   errors: {counts}  temps: {temperatures} ")
    lines.append(f"\nKilling processes.. done\n\nTested {gpus} GPUs:\n")
    return "".join(lines + [f"\tGPU {gpu}: {verdict if gpu == 1 else 'OK'}\n" for gpu in range(gpus)])


def perftest(speed=1.0, kind="BW", unit="Gb/sec"):
    header, row = {
        "BW": (f"BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]", f"197.00   {196 * speed:.2f}\t\t 0.37"),
        "Latency": (
            "t_min[usec]  t_max[usec]  t_typical[usec]  t_avg[usec]  t_stdev[usec]  99% percentile[usec]",
            "1.70   6.12   1.79   1.80   0.06   1.88",
        ),
    }[kind]
    lines = [RULE, f"          RDMA_Write {kind} Test", " Dual-port       : OFF\t\tDevice         : mlx5_3", RULE]
    lines += [f" #bytes     #iterations    {header}", *(f" {size}   5000   {row}" for size in (65536, 131072))]
    return "\n".join([*lines, RULE, ""])


def fio(speed=1.0, error=0):
    read = {"io_bytes": 10**10, "bw_bytes": round(3e9 * speed), "bw": 1, "iops": 7e5 * speed}
    read |= {"lat_ns": {"mean": 9e4 / speed}, "clat_ns": {"percentile": {"99.000000": 250000}}}
    job = {"jobname": "rand read", "error": error, "job options": {"filename": "/dev/nvme2n1"}, "read": read}
    return json.dumps({"fio version": "fio-3.36", "jobs": [job | {"write": {"io_bytes": 0}}]}, indent=2)


def nvidia_smi(gpus=8, driver="550.54.15", clock_rates=2, **of_gpu_1):
    def gpu(number, volatile=0, lifetime=0, failure="No", pending="No", width=16, slowdown="Not Active"):
        clocks = "<supported_graphics_clock>1410 MHz</supported_graphics_clock>\n" * clock_rates
        return f"""<gpu><product_name>{GPU}</product_name>
<pci><pci_bus_id>00000000:{number + 7:02X}:00.0</pci_bus_id><pci_gpu_link_info>
<pcie_gen><max_link_gen>4</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
<link_widths><max_link_width>16x</max_link_width><current_link_width>{width}x</current_link_width></link_widths>
</pci_gpu_link_info></pci>
<clocks_event_reasons><clocks_event_reason_hw_slowdown>{slowdown}</clocks_event_reason_hw_slowdown>
</clocks_event_reasons>
<ecc_errors><volatile><dram_uncorrectable>{volatile}</dram_uncorrectable></volatile>
<aggregate><dram_uncorrectable>{lifetime}</dram_uncorrectable></aggregate></ecc_errors>
<remapped_rows><remapped_row_pending>{pending}</remapped_row_pending>
<remapped_row_failure>{failure}</remapped_row_failure></remapped_rows>
<temperature><gpu_temp>33 C</gpu_temp></temperature>
<supported_clocks>{clocks}</supported_clocks></gpu>
"""

    devices = "".join(gpu(number, **(of_gpu_1 if number == 1 else {})) for number in range(gpus))
    head = f"<driver_version>{driver}</driver_version><attached_gpus>{gpus}</attached_gpus>"
    return f'<?xml version="1.0" ?>\n<nvidia_smi_log>\n{head}\n{devices}</nvidia_smi_log>\n'


def nvidia_smi_csv(errors=0, gpus=8):
    header = "index, name, count, pcie.link.width.current, ecc.errors.uncorrected.volatile.total, power.limit [W]\n"
    return header + "".join(f"{gpu}, {GPU}, {gpus}, 16, {errors * (gpu == 1)}, [N/A]\n" for gpu in range(gpus))


def rocm_smi(width=16, gpus=4):
    card = {"Card Series": "Instinct MI250X", "Temperature (Sensor junction) (C)": "41.0"}
    cards = {f"card{n}": card | {"pcie clock level": f"1 (16.0GT/s x{width if n == 1 else 16})"} for n in range(gpus)}
    return json.dumps(cards | {"system": {"Driver version": "6.7.0"}})


def xid(code, details="pid=1, name=python", stamp="[ 4242.000001]"):
    return f"{stamp} NVRM: Xid (PCI:0000:08:00): {code}, {details}\n"


def dmesg(*lines, filler=2):
    return (
        "[    0.000000] Linux version 6.8.0\n" + "[    1.500000] pci 0000:07:00.0: enabled\n" * filler + "".join(lines)
    )


def ibstat(rates=(200, 200, 200, 200)):
    """A rate of 0 is a port that is down."""
    return "".join(
        f"CA 'mlx5_{number}'\n\tCA type: MT4123\n\tNumber of ports: 1\n\tNode GUID: 0x01\n\tPort 1:\n"
        f"\t\tState: {'Active' if rate else 'Down'}\n\t\tPhysical state: {'LinkUp' if rate else 'Polling'}\n"
        f"\t\tRate: {rate or 10}\n\t\tBase lid: 7\n\t\tLink layer: InfiniBand\n"
        for number, rate in enumerate(rates)
    )


def one_of_each(speed=lambda: 1.0):
    return {
        "nccl.log": nccl(speed=speed()),
        "nvbandwidth.log": nvbandwidth(speed()),
        "dcgm.json": dcgm(speed=speed()),
        "gpu-burn.log": gpu_burn(speed()),
        "perftest.log": perftest(speed()),
        "fio.json": fio(speed()),
        "nvidia-smi.xml": nvidia_smi(),
        "rocm-smi.json": rocm_smi(),
        "dmesg.log": dmesg(),
        "ibstat.txt": ibstat(),
    }


def write_nodes(folder, files_by_node):
    for node, files in files_by_node.items():
        (folder / "nodes" / node).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            path = folder / "nodes" / node / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
