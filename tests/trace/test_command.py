import json
import os

from support import SHARED, fleetvet, needs_shared


def test_json_has_an_object_per_file_and_device(write, synthetic):
    paths = [write(f"{rank}.json.gz", synthetic.rank_text(rank, us)) for rank, us in enumerate([1000, 1500])]
    done = fleetvet("trace", *paths, "--json", "--top", 1)
    first, second = json.loads(done.stdout)
    assert (done.returncode, done.stderr, first["straggler"]) == (0, "", False)
    assert second == {
        "file": str(paths[1]),
        "rank": 1,
        "world_size": 4,
        "device": 0,
        "events": 2,
        "span_ns": 2_000_000,
        "busy_ns": 2_000_000,
        "idle_ns": 0,
        "compute_ns": 1_500_000,
        "comm_ns": 500_000,
        "memory_ns": 0,
        "overlap_ns": 0,
        "exposed_comm_ns": 500_000,
        "straggler": True,
        "top_kernels": [{"name": "gemm", "kind": "compute", "calls": 1, "total_ns": 1_500_000}],
    }


def test_the_table_names_the_straggler_or_says_that_there_is_none(write, synthetic):
    paths = [write(f"{rank}.json", synthetic.rank_text(rank, us)) for rank, us in enumerate([1000, 1010, 1500])]
    output = fleetvet("trace", *paths).stdout
    assert "2.json 2 0 2.000 2.000 0.000 1.500 0.500 0.000 0.000 0.500" in " ".join(output.split())
    assert "Straggler among 3 of 4 ranks: rank 2 computes for 1.500 ms" in output
    assert fleetvet("trace", *paths[:2]).stdout.endswith("No straggler among 2 of 4 ranks.\n")


@needs_shared
def test_the_real_pair_of_ranks_has_a_straggler():
    done = fleetvet("trace", *sorted((SHARED / "data/traces/two_of_128_ranks").iterdir()))
    assert "Straggler among 2 of 128 ranks: rank 1 " in done.stdout


def test_a_trace_recorded_on_a_cpu_gets_a_message_and_no_figures(tmp_path):
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        torch.ones(8, 8) @ torch.ones(8, 8)
    profiler.export_chrome_trace(str(tmp_path / "cpu.json"))
    done = fleetvet("trace", tmp_path / "cpu.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cpu.json: the trace has no device events" in done.stderr


def test_bad_files_are_named_and_do_not_hide_the_good(write, synthetic, tmp_path):
    whole = synthetic.rank_text(0, 1000)
    done = fleetvet("trace", write("a.json", whole), write("b.json", whole[:-9]), tmp_path / "c.json", "--json")
    assert (done.returncode, len(json.loads(done.stdout))) == (1, 1)
    assert "b.json: the trace is cut short" in done.stderr
    assert "c.json: No such file" in done.stderr


def test_names_stay_text_on_any_terminal(write, synthetic):
    path = write("[red]é.json", synthetic.text([synthetic.event(1, 2, "[/bold]\x1b[2J:smile:")]))
    done = fleetvet("trace", path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"[/bold]\x1b[2J:smile:" in done.stdout
    assert r"[red]\xe9.json tells no rank" in done.stdout
