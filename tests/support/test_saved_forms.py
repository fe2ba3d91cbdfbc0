"""Files as a crash, a spreadsheet or another writer leaves them."""

import gzip
import io
import json
import os
import tarfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tool_output as made
from checked import checked, checked_nodes

from fleetvet.model.config import load_config
from fleetvet.support.errors import InputError

SMI = made.nvidia_smi_csv(errors=2)
NCCL = made.nccl()


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "verdict", "said"),
    [
        ("dmesg.log", made.dmesg("\0" * 300, made.xid(79)), "fail", "Xid 79"),
        ("rotated.log", "\0" * 50_000 + made.dmesg(made.xid(79)), "fail", "Xid 79"),
        ("gap.log", NCCL.replace("#\n", "\0" * 99 + "\n", 1), "unknown", "zero bytes"),
        ("utf16.log", NCCL.encode("utf-16"), "unknown", "not UTF-8"),
        ("inf.log", NCCL.replace("99.97", "inf"), "unknown", "not finite"),
        ("smi.csv", SMI.replace(", ", ";"), "fail", "GPU 1"),
        ("smi.csv", SMI.replace(", ", "\t").upper(), "fail", "GPU 1"),
        ("smi.csv", "".join('"' + line.replace(", ", '","') + '"\n' for line in SMI.splitlines()), "fail", "GPU 1"),
        ("smi.csv", "ecc.errors.uncorrected.volatile.total\n0\n2\n", "fail", "GPU 1"),
        ("quote.csv", 'node,bw,note\na,1,"open\nb,2,lost\n', "unknown", "never closes"),
        ("error.xlsx", workbook(["node", "copy/bw"], ["a", "#DIV/0!"]), "unknown", "'#DIV/0!' in column copy/bw"),
        ("fio.json", made.fio(error=5).replace("rand read", "\\ud800"), "unknown", "is not text"),
        ("fio.json", made.fio().replace("{", '{"fio version": "3", "timestamp": 1e30,', 1), "unknown", "its time"),
        (os.fsdecode(b"\xff.log"), NCCL[:-99], "unknown", "\\udcff.log"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_nothing_passes_silently(tmp_path, name, content, verdict, said):
    result = checked_nodes(tmp_path, {"a": {"burn.log": made.gpu_burn(), name: content}})
    assert result.not_passing == {"a": verdict}
    assert said in result.said_of("a")


@pytest.mark.parametrize("encoding", [None, "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_any_encoding_and_in_several_groups(tmp_path, encoding):
    table = pa.table({"node": ["b", "a", None, "c", "a"], "tags": [["x"]] * 5, "copy/bw": [2, 1, None, 3, None]})
    options = {"use_dictionary": False, "column_encoding": {"node": encoding}} if encoding else {}
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=2, **options)
    result = checked(tmp_path / "t.parquet")
    assert [result.figures(node)["copy/bw"] for node in "abc"] == [1, 2, 3]


def test_an_archive_of_many_files_that_are_alike_is_no_bomb(tmp_path):
    log = NCCL.encode()
    with pa.output_stream(tmp_path / "run.tar.zst") as packed, tarfile.open(fileobj=packed, mode="w|") as tar:
        for name, content in [("nccl.log", log), *((f"{number}.md", b" " * 1_000_000) for number in range(150))]:
            member = tarfile.TarInfo(f"nodes/a/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert checked(tmp_path / "run.tar.zst").verdicts.verdict.keys() == {"a"}


def test_compressed_json_lines_with_a_whole_number_written_as_a_float(tmp_path):
    lines = [{"node": "a", "rack": 7, "copy/bw": 1}, {"node": "b", "rack": 7.0, "copy/bw": 1}]
    (tmp_path / "all.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    assert [(it.node, it.value) for it in checked(tmp_path).fleet.attributes] == [("a", "7"), ("b", "7")]


@pytest.mark.parametrize(("text", "shown"), [("peers:\n\tby: sku\n", r"\tby"), ("out:\xa0a\nstore: b\n", "store: b")])
def test_the_line_of_a_yaml_error_is_spelt_out(tmp_path, text, shown):
    (tmp_path / "fleet.yaml").write_text(text)
    with pytest.raises(InputError) as refusal:
        load_config(tmp_path / "fleet.yaml")
    assert shown in str(refusal.value)
