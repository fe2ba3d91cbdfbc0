import pytest

from fleetvet.cache import Geometry, Level, Tlb, host_geometry, read_geometry
from fleetvet.support.errors import InputError

GOOD = "page_size: 4 KiB\ntlb: {entries: 64, ways: 4}\nlevels:\n  - {size: 48K, ways: 12, line: 64}\n"


def test_sizes_may_have_units(tmp_path):
    (tmp_path / "g.yaml").write_text(GOOD)
    assert read_geometry(tmp_path / "g.yaml") == Geometry(4096, Tlb(64, 4), (Level(49152, 12, 64),))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a mapping"),
        (GOOD.replace("page_size", "pagesize"), "did you mean page_size"),
        (GOOD.replace(", line: 64", ""), "level 1 lacks line"),
        (GOOD.replace("ways: 12", "ways: 7"), "level 1: size 49152 is not a multiple"),
        (GOOD.replace("ways: 12", "ways: 0"), "level 1: ways must be at least 1"),
        (GOOD.replace("ways: 4", "ways: 5"), "tlb: entries 64 is not a multiple"),
        (GOOD.replace("48K", "1.5M"), "size must be a whole number"),
        (GOOD.replace("48K", "[1]"), "size must be a whole number"),
        (GOOD.replace("48K", "48000G"), "more than the"),
        (GOOD.replace("  - ", "  "), "levels must be a list"),
        (GOOD.partition("levels")[0] + "levels: []", "at least one level"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(text, cause, tmp_path):
    (tmp_path / "g.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"g\.yaml: .*{cause}"):
        read_geometry(tmp_path / "g.yaml")


def test_the_hosts_data_caches_are_read_in_order(tmp_path):
    caches = [("Unified", 2, "1024K", 0), ("Instruction", 1, "32K", 8), ("Data", 1, "48K", 12)]
    for number, values in enumerate(caches):
        (index := tmp_path / f"index{number}").mkdir()
        names = ("type", "level", "size", "ways_of_associativity", "coherency_line_size")
        for name, value in zip(names, (*values, 64), strict=True):
            (index / name).write_text(f"{value}\n")
    assert host_geometry(tmp_path).levels == (Level(48 << 10, 12, 64), Level(1 << 20, 16384, 64))


def test_a_host_that_tells_nothing_asks_for_a_file(tmp_path):
    with pytest.raises(InputError, match="give --geometry"):
        host_geometry(tmp_path)
