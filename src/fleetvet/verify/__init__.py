"""Checks this machine's devices. `run.verify_machine` is the way in; only its child processes import torch."""
