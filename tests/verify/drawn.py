"""Matmul cases drawn from a seed."""

import torch

from fleetvet.verify.matmul.check import check_product
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.suites import Case

CPU = torch.device("cpu")


def draw_case(random, dtype, smallest=1, bias=None):
    batch = random.choice([(), (), (3,), (2, 2)])
    m, n = random.randint(smallest, 24), random.randint(smallest, 24)
    k = random.choice([smallest, random.randint(2, 64), random.randint(65, 300), random.randint(301, 3000)])
    shapes = [(1,), (n,), (m, 1), (m, n), (*batch, m, n), (*batch[1:], 1, n)]
    return Case(
        batch=batch,
        m=m,
        n=n,
        k=k,
        bias=random.choice(shapes) if bias or random.random() < 0.5 else None,
        dtype=dtype,
        trans_a=random.random() < 0.5,
        trans_b=random.random() < 0.5,
        layout=random.choice(["contiguous", "strided", "channels_last" if len(batch) == 2 else "contiguous"]),
    )


def mismatches(case, patterns, seed=0, device=CPU):
    products = (operands for pattern in patterns for operands in make_operands(case, pattern, seed, device))
    return [mismatch for operands in products if (mismatch := check_product(operands)[0])]
