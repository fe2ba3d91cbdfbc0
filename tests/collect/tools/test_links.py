"""NVLinks and network ports, on synthetic output."""

import gpu_forms as forms
import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse

UP, DOWN, WAITING = ("4: ACTIVE", "5: LinkUp", 200), ("1: DOWN", "2: Polling", 10), ("2: INIT", "5: LinkUp", 200)


def said(text):
    return [(one.severity, one.device, one.message) for run in parse(text) for one in run.findings]


def figures(text):
    return {key: value for run in parse(text) for key, value in zip(run.keys, run.values, strict=True)}


def fleet(tmp_path, usual, odd=None, nodes=4):
    files = {f"n{number}": {"links": usual, "burn": made.gpu_burn(gpus=4)} for number in range(nodes)}
    files["n0"]["links"] = odd or usual
    return checked_nodes(tmp_path, files)


def in_sysfs(*ports):
    return "".join(
        f"/sys/class/infiniband/mlx5_{number}/ports/1/{name}:{value}\n"
        for number, (state, physical, rate) in enumerate(ports)
        for name, value in {"state": state, "phys_state": physical, "rate": f"{rate} Gb/sec (4X HDR)"}.items()
    )


def in_ibstat(*ports):
    text = made.ibstat([0 if port == DOWN else port[2] for port in ports]).split("CA '")[1:]
    own = (
        one.replace("Active", "Initializing") if port == WAITING else one for one, port in zip(text, ports, strict=True)
    )
    return "".join(f"CA '{one}" for one in own)


@pytest.mark.parametrize("form", [forms.nvlink, forms.dcgm_nvlink])
@pytest.mark.parametrize(("down", "words"), [((2, 5), "link 2, 5"), (range(6), "all of them")])
def test_inactive_nvlinks_warn_alone_and_fail_beside_peers(tmp_path, form, down, words):
    assert said(form()) == []
    assert said(form(down)) == [("warn", 1, f"GPU 1 has inactive NVLinks: {words}")]
    result = fleet(tmp_path, form(), form(down))
    assert result.not_passing == {"n0": "fail"}
    assert f"GPU 1 has {6 - len(down)} active NVLinks, where its peers have 6" in result.said_of("n0")


def test_links_that_a_whole_fleet_leaves_unused_pass_but_an_outage_does_not(tmp_path):
    assert fleet(tmp_path / "unused", forms.nvlink((2,))).not_passing == {}
    assert set(fleet(tmp_path / "outage", forms.nvlink("all")).not_passing.values()) == {"warn"}


def test_cards_without_a_bridge_and_a_lone_gpu_have_no_links_to_lose(tmp_path):
    card = "NVIDIA A100 80GB PCIe"
    assert said(forms.nvlink("all", model=card)) == said(forms.nvlink("all", gpus=1)) == []
    assert fleet(tmp_path, forms.nvlink(model=card), forms.nvlink("all", model=card)).not_passing == {"n0": "fail"}


def test_a_slow_nvlink():
    assert said(forms.nvlink(speed=13.281)) == [
        ("warn", 1, "GPU 1 has an NVLink that is slower than the others: 13.281 GB/s of 26.562")
    ]


def test_a_list_of_links_that_was_cut_is_no_loss_of_links(tmp_path):
    text = forms.nvlink()
    for cut in range(text.index("GPU 3") + 1, len(text) - 1):
        assert [run.status for run in parse(text[:cut])] == ["cut"], text[:cut][-30:]


def test_error_counts_are_summed_for_each_gpu():
    blackwell = (
        "GPU 1: NVIDIA GB200 (UUID: GPU-1)\n\t Link 0:\n\t\t Effective Errors: 30\n\t\t Effective BER: 15e-255\n"
    )
    blackwell += "\t\t Link recovery successful events: 9\n\t\t Link recovery failed events: 2\n"
    rows = ("Link 0|", "-> CRC FLIT Error|10", "-> CRC Data Error|20", "-> Replay Error|7", "-> Recovery Error|2")
    dcgm = f"| {'NVLINK Error Counts':50}|\n| {'GPU 1':50}|\n"
    dcgm += "".join("| {:28}| {:20}|\n".format(*row.split("|")) for row in rows)
    wanted = {"inventory/nvlink_recoveries:1": 2, "inventory/nvlink_crc_errors:1": 30}
    assert figures(blackwell) == wanted
    assert figures(dcgm) == wanted | {"inventory/nvlink_replays:1": 7}
    both = forms.nvlink() + forms.nvlink_errors(7, 2, 30)
    assert (figures(dcgm) | {"nvlink/nvlinks_active:1": 6}).items() <= figures(both).items()
    assert said(both) == []


@pytest.mark.parametrize("text", [forms.nvlink_errors(crc=65535), forms.port_counters(link_downed=255)])
def test_a_counter_that_can_grow_no_more_warns(text):
    [(severity, device, message)] = said(text)
    assert (severity, device, "highest value" in message) == ("warn", 1, True)


@pytest.mark.parametrize("form", [forms.ibstatus, in_sysfs])
@pytest.mark.parametrize("port", [UP, DOWN, WAITING, (*UP[:2], 100)])
def test_all_forms_tell_a_port_alike(form, port):
    assert figures(form(UP, port)) == figures(in_ibstat(UP, port))
    assert [one for one in said(form(UP, port)) if one[0] != "info"] == said(in_ibstat(UP, port))
    assert len(said(in_ibstat(UP, port))) == (port != UP)


def test_a_port_that_waits_for_the_subnet_manager_has_no_bad_cable(tmp_path):
    result = fleet(tmp_path, in_ibstat(UP, UP), in_ibstat(UP, WAITING))
    assert result.not_passing == {"n0": "unknown"}
    assert "subnet manager" in result.said_of("n0")
    assert "cable" not in result.said_of("n0")


def test_a_fleet_without_a_subnet_manager_is_stopped_unless_the_port_is_a_spare(tmp_path):
    assert set(fleet(tmp_path / "all", in_ibstat(WAITING, WAITING)).not_passing.values()) == {"unknown"}
    assert set(fleet(tmp_path / "spare", in_ibstat(UP, UP, WAITING)).not_passing.values()) == {"warn"}


@pytest.mark.parametrize(
    "text",
    [
        made.ibstat() + "ibpanic: [5120] main: stat of IB device 'mlx5_4' failed: No such file or directory\n",
        forms.ibstatus(UP, UP)[:-30],
        forms.ibstatus(UP) + "Infiniband device 'ml",
    ],
)
def test_a_list_of_ports_that_broke_off(text):
    assert [severity for severity, _, _ in said(text)] == ["unknown"]


def test_a_virtual_function_has_no_counters():
    text = (
        forms.port_counters(symbol_error=4) + "/sys/class/infiniband/mlx5_9/ports/1/counters/link_downed:N/A (no PMA)\n"
    )
    assert figures(text)["inventory/mlx5_1_port1_symbol_error"] == 4
    assert (len(figures(text)), said(text)) == (6, [])
