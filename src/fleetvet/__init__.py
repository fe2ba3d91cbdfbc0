"""Which nodes of a GPU cluster to trust, which to drain, and why."""

__version__ = "0.1.0"
