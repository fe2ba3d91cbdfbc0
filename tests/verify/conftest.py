import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """The shapes are tiny, and threads that spin for a busy core make them slow."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
