"""Synthetic logs of jobs that use NCCL, in the layouts of PyTorch, NCCL, torchrun and Slurm."""

from dataclasses import dataclass

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
BROKE_OFF = "RuntimeError: CUDA error: unspecified launch failure"
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON gpu001 CANCELLED AT 2026-03-01T04:00:00 DUE TO TIME LIMIT ***"


@dataclass(frozen=True)
class Job:
    """One torchrun on each node. `debug` is NCCL_DEBUG=INFO, and `label` is srun's --label."""

    nodes: int = 4
    per_node: int = 8
    debug: bool = False
    label: bool = False

    @property
    def ranks(self):
        return range(self.nodes * self.per_node)

    def host(self, rank):
        return f"gpu{rank // self.per_node + 1:03}"

    def address(self, rank):
        return f"10.1.{rank // self.per_node // 200}.{rank // self.per_node % 200 + 1}"

    def of_node(self, rank, *lines):
        return [f"{rank // self.per_node:3}: " * self.label + line for line in lines]

    def nccl(self, rank, text):
        return self.of_node(rank, f"{self.host(rank)}:{9000 + rank}:{19000 + rank} [{rank % self.per_node}] {text}")

    def start(self):
        lines = []
        for rank in self.ranks if self.debug else ():
            gpu = rank % self.per_node
            device = f"cudaDev {gpu} nvmlDev {gpu} busId {0x18 + gpu:x}000 commId 0x5e - Init COMPLETE"
            lines += self.nccl(rank, f"NCCL INFO Bootstrap : Using ib0:{self.address(rank)}<0>")
            lines += self.nccl(rank, "NCCL INFO NET/Plugin : dlerror=libnccl-net.so: cannot open shared object file")
            lines += self.nccl(rank, f"NCCL INFO comm 0x55 rank {rank} nranks {len(self.ranks)} {device}")
            lines += self.nccl(rank, f"NCCL INFO comm 0x56 rank {gpu} nranks {self.per_node} {device}")
        return lines

    def progress(self, steps=20, first=0):
        return [
            line
            for step in range(first, first + steps)
            for line in self.of_node(
                0,
                f"[2026-03-01 02:00:00] iteration {step:8} | lm loss: {9 / (step + 1):.6E} | "
                f"grad norm: {step % 977 / 99:.3f} | nan iterations: 0",
            )
        ]

    def raises(self, rank, error):
        lines = [
            "Traceback (most recent call last):",
            '  File "train.py", line 88, in step',
            "    loss.backward()",
            error,
        ]
        return self.of_node(rank, *(f"[rank{rank}]: {line}" for line in lines))

    def times_out(self, rank, operation="ALLREDUCE", clock="03:10:00"):
        prefix = f"[rank{rank}]:[E301 {clock}.512781555 ProcessGroupNCCL.cpp:616]"
        work = f"WorkNCCL(SeqNum=7753, OpType={operation}, NumelIn=4096, NumelOut=4096, Timeout(ms)=600000)"
        message = f"[Rank {rank}] Watchdog caught collective operation timeout: {work} ran for 600{rank % 999:03} ms"
        return self.of_node(
            rank,
            f"{prefix} {message}",
            "terminate called after throwing an instance of 'c10::DistBackendError'",
            f"  what():  [PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
            f"Process group watchdog thread terminated with exception: {message}",
            *(
                f"frame #{frame}: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (in libc10.so)"
                for frame in range(6)
            ),
        )

    def torchrun_report(self, rank, status):
        local = rank % self.per_node
        report = self.of_node(
            rank,
            f"E0301 03:10:05.075000 77 api.py:869] failed (exitcode: {status}) "
            f"local_rank: {local} (pid: {9000 + rank}) of binary: python",
            "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
            "Root Cause (first observed failure):",
            "[0]:",
            "  time      : 2026-03-01_03:10:05",
            f"  host      : {self.host(rank)}",
            f"  rank      : {rank} (local_rank: {local})",
            f"  exitcode  : {status} (pid: {9000 + rank})",
        )
        return [*report, f"srun: error: {self.host(rank)}: task {rank // self.per_node}: Exited with exit code 1"]

    def others_time_out(self, *spared):
        """By node, the lines of those that have none of the spared ranks."""
        hosts = set(map(self.host, spared))
        return [
            [
                *(line for rank in range(first, first + self.per_node) for line in self.times_out(rank)),
                *self.torchrun_report(first + self.per_node - 1, -6),
            ]
            for first in self.ranks[:: self.per_node]
            if self.host(first) not in hosts
        ]

    def dies_of(self, rank, error):
        """By node: one rank raises, its torchrun ends that node's other ranks, and all the rest time out."""
        return [self.raises(rank, error) + self.torchrun_report(rank, 1), *self.others_time_out(rank)]

    def hangs(self, rank):
        own = [other for other in self.ranks if self.host(other) == self.host(rank) and other != rank]
        lines = [line for other in own for line in self.times_out(other)] + self.torchrun_report(own[0], -6)
        return [lines, *self.others_time_out(rank)]

    def log(self, *endings):
        return "\n".join([*self.start(), *self.progress(), *(line for lines in endings for line in lines), ""])
