"""The installation hint that ends a message about a missing optional library."""

import shlex
import sys
from importlib.metadata import PackageNotFoundError, requires

_EXTRA_OF_PROTOCOL = {"s3a": "s3", "ssh": "sftp", "https": "http", "az": "abfs"}


def how_to_install(extra: str, package: str = "fleetvet") -> str:
    """Empty if the package has no such extra.

    It names the extra's requirements, since fleetvet is on no registry and pip would not find `fleetvet[s3]`.
    """
    try:
        lines = requires(package) or ()
    except PackageNotFoundError:  # it runs from a clone, as in a bare container
        return f"; install it with: pip install '.[{extra}]' in a clone of {package}"
    marked = (line.replace("'", '"').partition(";") for line in lines)
    wanted = [requirement.strip() for requirement, _, marker in marked if marker.strip() == f'extra == "{extra}"']
    return f"; install it with: {shlex.join([sys.executable, '-m', 'pip', 'install', *wanted])}" if wanted else ""


def how_to_read(url: str) -> str:
    """Our extras and fsspec's are named after the protocols."""
    protocol = url.partition("://")[0].rpartition("::")[2]
    extra = _EXTRA_OF_PROTOCOL.get(protocol, protocol)
    return how_to_install(extra) or how_to_install(extra, "fsspec")
