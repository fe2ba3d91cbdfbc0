"""Losses in a technician's words."""

_ADVICE = {
    "compute": "Check cooling and power.",
    "device memory": "Check the memory clock, ECC counts and row remaps.",
    "host transfers": "Check the PCIe link width.",
    "interconnect": "Check the links between the devices and the fabric manager.",
    "network": "Check the port's rate, cable and error counters.",
    "disk": "Check the drive's health and its link.",
    "host": "Check the CPU governor, NUMA and BIOS settings, and stray processes.",
    "cooling": "Check the airflow and the heat sink.",
    "power": "Check the power limit and supply.",
    "clocks": "Check the clock settings and throttle reasons.",
}


def advice_for(part: str | None) -> str:
    return _ADVICE.get(part or "", "Run the benchmark again, and inspect the hardware that it uses.")


def how_slow(share: float) -> str:
    if 0.47 <= share <= 0.53:
        return "at half speed"
    return f"{share:.1%} slow" if share < 0.1 else f"{share:.0%} slow"
