"""Which nodes of a GPU cluster to trust, which to drain, and why."""

from fleetvet.support.version import __version__ as __version__
