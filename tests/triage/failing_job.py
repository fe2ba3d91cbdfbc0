"""A real job for torchrun, in which the last rank is killed, hangs or raises."""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
from torch import distributed
from torch.distributed.elastic.multiprocessing.errors import record

distributed.init_process_group("gloo")
is_culprit = distributed.get_rank() == distributed.get_world_size() - 1
if not is_culprit:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # on a busy machine, torchrun may end it before it has printed
distributed.barrier()
group = distributed.new_group(timeout=timedelta(seconds=4))


def train():
    for step in range(8):
        if step == 5 and is_culprit:
            if sys.argv[1] == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if sys.argv[1] == "hangs":
                time.sleep(600)
            raise ValueError("a bad batch")
        distributed.all_reduce(torch.ones(4), group=group)
        print(f"step {step}")


(record(train) if sys.argv[1] == "recorded" else train)()
