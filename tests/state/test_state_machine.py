"""A synthetic fleet lives through random days in the real pipeline, beside a ledger of what each node still owes."""

import os
import random
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import pytest
from engine import at, configure, state_of
from msgspec.structs import replace

from fleetvet import pipeline
from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.model.verify_result import Result
from fleetvet.nodes.jobs import Busy
from fleetvet.records import Attribute, Finding
from fleetvet.state.events import clearance
from fleetvet.state.status import status_of
from fleetvet.store.store import Store
from fleetvet.support.commands import NoAnswer

NODES = [f"n{number}" for number in range(8)]
SLOTS = [(node, gpu) for node in NODES for gpu in range(2)]
SPEEDS = {"gemm-flops": ("fp32_flops", "fp16_flops", "bf16_flops"), "mem-bw": ("h2d_bw", "d2h_bw")}
WRONG = "wrong"  # beside the two benchmarks, the third thing that a GPU can fail
EVERYTHING = (*SPEEDS, WRONG)


class Cancelled(Exception):
    pass


@dataclass(eq=False)
class Gpu:
    uuid: str
    faults: dict = field(default_factory=dict)  # by test, the share of its speed that is left


@dataclass
class Debt:
    """A failure that was reported. The slot owes a test, and so does the GPU, wherever it is."""

    test: str
    loss: float
    day: float
    slot: tuple | None = None
    gpu: Gpu | None = None
    failed_with: Gpu | None = None  # the GPU that was in the slot
    may_be_cured: bool = False


class World:
    def __init__(self, folder, seed):
        self.folder, self.chance, self.numbers, self.day = folder, random.Random(seed), count(), 0.0
        self.gpus = {slot: self.new_gpu() for slot in SLOTS}
        self.seen = dict(self.gpus)  # where fleetvet was last told that each is
        self.shelf, self.debts, self.waived, self.suspects = [], [], {}, set()
        self.run(dict.fromkeys(NODES, "answers"), EVERYTHING)

    def new_gpu(self):
        return Gpu(f"uuid-{next(self.numbers)}")

    def break_a_gpu(self):
        test = self.chance.choice([*EVERYTHING, WRONG])
        self.gpus[self.chance.choice(SLOTS[:6])].faults[test] = self.chance.choice([0.9, 0.6])

    def mend_itself(self):
        self.gpus[self.troubled_slot()].faults.clear()

    def swap(self):
        first, second = self.troubled_slot(), self.chance.choice(SLOTS)
        if self.chance.random() < 0.5:
            self.gpus[first], self.gpus[second] = self.gpus[second], self.gpus[first]
        else:
            spare = self.shelf.pop() if self.shelf and self.chance.random() < 0.5 else self.new_gpu()
            self.shelf.append(self.gpus[first])
            self.gpus[first] = spare

    def night(self, **how):
        answers = {node: self.chance.choice(["answers"] * 4 + ["busy", "silent"]) for node in NODES}
        self.run(answers, [test for test in EVERYTHING if self.chance.random() < 0.7] or [WRONG], **how)

    def cancelled_night(self):
        self.break_a_gpu()
        self.night(cancel_at=self.chance.choice([pipeline.collect, pipeline.diagnose, pipeline.commit]))

    def overlapping_nights(self):
        self.break_a_gpu()
        self.night(meanwhile=self.chance.choice([self.night, self.change]))

    def change(self, **how):
        node, part = self.troubled_slot()[0], self.chance.choice(["gpu", "driver", "other", "disk"])
        tests = [test for test in EVERYTHING if self.chance.random() < 0.7] or [WRONG]
        self.run({node: self.chance.choice(["answers"] * 3 + ["silent"])}, tests, part, **how)

    def cancelled_change(self):
        self.change(cancel_at=self.chance.choice([pipeline.verify, pipeline.commit]))

    def waive(self):
        self.waived[self.troubled_slot()[0]] = at(self.day + 5).date()

    def long_gap(self):
        self.day += self.chance.choice([9, 45])

    def clear(self):
        node, state = self.troubled_slot()[0], state_of(self.folder)
        if any(incident.node == node for incident in state.open_incidents):
            self.day += 0.1
            Store(str(self.folder / "store")).add_event(replace(clearance(state, [node], "x"), at=at(self.day)))
            self.debts = [debt for debt in self.debts if self.node_of(debt) != node]

    def troubled_slot(self):
        slots = [slot for slot in SLOTS if self.gpus[slot].faults or any(debt.slot == slot for debt in self.debts)]
        return self.chance.choice(slots or SLOTS)

    def node_of(self, debt):
        return (debt.slot or next((slot for slot, gpu in self.seen.items() if gpu is debt.gpu), [None]))[0]

    def run(self, answers, tests, part=None, cancel_at=None, meanwhile=None):
        self.day += 1
        day, shown, gpus = self.day, {}, dict(self.gpus)
        # Wrong arithmetic comes and goes.
        failing = {slot: {t: left for t, left in gpus[slot].faults.items() if t in tests} for slot in SLOTS}
        for own in failing.values():
            if self.chance.random() < 0.4:
                own.pop(WRONG, None)

        def on_worker(job, _deadline):
            if answers[job.node] != "answers":
                raise Busy if answers[job.node] == "busy" else NoAnswer("silent")
            shown.update({(job.node, gpu): gpus[job.node, gpu] for gpu in range(2)})
            return self.result(job, day, tests, gpus, failing).to_json()

        def call(stage, run):
            if stage is cancel_at:
                raise Cancelled
            if stage is pipeline.commit and meanwhile:
                self.settle(day, shown, failing, tests, run.results, committed=True)
                meanwhile()
            stage(run)

        waivers = [{"nodes": n, "check": "peers", "reason": "x", "expires": end} for n, end in self.waived.items()]
        config = configure(self.folder, verify={"nodes": NODES, "passive": False}, waivers=waivers)
        change = part and Event(list(answers), "x", at(day - 0.1), "operator", "change", part=part)
        for debt in self.debts if part in ("gpu", "driver") else ():
            debt.may_be_cured |= self.node_of(debt) in answers and (part == "driver" or bool(debt.slot))
        run = pipeline.Run(Inputs.read(config), True, at(day), change, True, on_worker, out=None)
        with suppress(Cancelled):
            pipeline.execute(run, call)
        if not meanwhile:
            self.settle(day, shown, failing, tests, getattr(run, "results", None), committed=not cancel_at)
        return getattr(run, "results", None)

    def result(self, job, day, tests, gpus, failing):
        result, noise = Result(job.node, 0, job.seed), random.Random(f"{job.node} {day}")
        for gpu in range(2):
            result.add(Attribute(job.node, "uuid", gpus[job.node, gpu].uuid, gpu, "gpu"))
            for test in set(tests) & set(SPEEDS):
                for metric in SPEEDS[test]:
                    left = failing[job.node, gpu].get(test, 1)
                    result.measurements[f"{test}/{metric}:{gpu}"] = noise.gauss(100, 0.1) * left
            if WRONG in failing[job.node, gpu]:
                on_gpu = {"device": gpu, "device_kind": "gpu"}
                result.add(Finding(node=None, check="matmul", severity="fail", message="x", **on_gpu))
        result.proves_correct = WRONG in tests and not result.findings
        return result

    def settle(self, day, shown, failing, tests, results, committed):
        """Brings the ledger up to date with one run, and holds the run's verdicts to it."""
        if committed:
            self.seen = {slot: gpu for slot, gpu in self.seen.items() if gpu not in shown.values()} | shown
        for slot, gpu in shown.items():
            self.suspects.update([slot[0]] * (bool(gpu.faults) or any(debt.gpu is gpu for debt in self.debts)))
            for debt in self.debts:
                is_swapped = debt.slot == slot and debt.failed_with is not gpu
                debt.may_be_cured |= is_swapped
            passed = set(tests) - set(failing[slot]) if committed else ()
            self.debts = [
                debt
                for debt in self.debts
                if not ((debt.slot == slot or debt.gpu is gpu) and debt.test in passed and debt.day < day)
                or (debt.test == WRONG and not debt.may_be_cured)
            ]
            found = results.verdicts.findings[slot[0]] if results else ()
            failed = {
                one.benchmark
                for one in found
                if one.severity == "fail" and one.device == slot[1] and not one.still_open
            }
            for test, left in failing[slot].items():
                if test == WRONG or test in failed:
                    self.seen = {other: one for other, one in self.seen.items() if one is not gpu} | {slot: gpu}
                    for debt in self.debts:
                        if debt.test == test and (debt.slot == slot or debt.gpu is gpu):
                            debt.loss = 1 - left
                    self.debts += [
                        Debt(test, 1 - left, day, slot=slot, failed_with=gpu),
                        Debt(test, 1 - left, day, gpu=gpu),
                    ]
        if committed:
            self.hold(results.verdicts.verdict, day)

    def hold(self, verdicts, day):
        for debt in self.debts:
            node = self.node_of(debt)
            is_waived = debt.test != WRONG and debt.loss < 0.15 and node in self.waived
            if not is_waived and debt.day <= day:
                assert verdicts.get(node, "fail") == "fail", f"day {day}: {node} owes {debt}"
        assert {node for node, verdict in verdicts.items() if verdict == "fail"} <= self.suspects

    def repair_everything(self):
        self.gpus = {slot: self.new_gpu() for slot in SLOTS}
        for node in NODES:
            if state_of(self.folder).node(node).untested:  # a disk that was changed has no test here
                self.day += 0.1
                event = replace(clearance(state_of(self.folder), [node], "x"), faults=[], at=at(self.day))
                Store(str(self.folder / "store")).add_event(event)
            self.day -= 0.75
            assert self.run({node: "answers"}, EVERYTHING, "gpu").answer.of(node) == "return to service"
        assert self.run(dict.fromkeys(NODES, "answers"), EVERYTHING).verdicts.nodes_with("fail", "unknown") == []


STEPS = {"break_a_gpu": 5, "night": 6, "mend_itself": 2, "swap": 3, "change": 3, "overlapping_nights": 2}
STEPS |= {"cancelled_night": 2, "cancelled_change": 1, "waive": 1, "long_gap": 1, "clear": 1}


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATE_MACHINE_SEEDS", 6))))
def test_no_failed_node_passes_without_closing_evidence_and_every_repaired_node_returns(tmp_path, seed):
    world = World(tmp_path, seed)
    for step in world.chance.choices(list(STEPS), list(STEPS.values()), k=30):
        getattr(world, step)()
        status = status_of(state_of(tmp_path), [], at(world.day))
        world.hold({node: row["verdict"] for node, row in status.items()}, world.day)
    world.repair_everything()
