"""The deployments that come with fleetvet, as deployments/prefect.yaml has them."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

NODE_FLOW = "fleetvet.flows.verify_node.verify_node"


@cache
def entries() -> list[dict[str, Any]]:
    return list(yaml.safe_load((files("fleetvet.deployments") / "prefect.yaml").read_text())["deployments"])


def entrypoints() -> list[str]:
    return [entry["entrypoint"] for entry in entries()]
