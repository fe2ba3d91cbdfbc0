"""Kubernetes as a scheduler. To drain a node is to cordon it: no pod is evicted."""

from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property

from fleetvet.model.config.operation import Kubernetes
from fleetvet.nodes.kubernetes_api import Api, Document, call, condition_of, items_of
from fleetvet.nodes.scheduler import KUBERNETES, NodeState
from fleetvet.records import Verdict

REASON, VERDICT_LABEL, CONDITION = "fleetvet/reason", "fleetvet/verdict", "FleetvetHealthy"
_MANAGER = "fleetvet"  # the API server notes which manager set each field
_IS_HEALTHY = {"pass": "True", "warn": "True", "fail": "False", "unknown": "Unknown"}


class KubernetesScheduler:
    name = KUBERNETES

    def __init__(self, settings: Kubernetes) -> None:
        self.settings = settings

    @cached_property
    def api(self) -> Api:
        return Api(self.settings)

    def states(self) -> dict[str, NodeState]:
        nodes, unfinished = self._nodes(), "status.phase!=Succeeded,status.phase!=Failed"
        pods = items_of("list its pods", self.api.core.list_pod_for_all_namespaces, field_selector=unfinished)
        in_use = {pod["spec"].get("nodeName") for pod in pods if self._has_gpus(pod["spec"])}
        return {name: _state_of(node, name in in_use) for name, node in nodes.items()}

    def state_of(self, node: str) -> NodeState:
        return _state_of(self._node(node), in_use=False)

    def gpus_of(self, node: str) -> dict[str, str]:
        """All that the node has to give, as a container asks for them."""
        return self._gpus_among(self._node(node)["status"].get("allocatable", {}))

    def _gpus_among(self, resources: Mapping[str, str]) -> dict[str, str]:
        return {
            name: count
            for name, count in resources.items()
            if count != "0" and any(fnmatchcase(name, pattern) for pattern in self.settings.gpu_resources)
        }

    def leaves(self) -> dict[str, str]:
        """From the first of the labels that any node has, since two labels may name different levels."""
        labels = {name: node["metadata"].get("labels", {}) for name, node in self._nodes().items()}
        for label in self.settings.leaf_labels:
            if found := {name: own[label] for name, own in labels.items() if own.get(label)}:
                return found
        return {}

    def drain(self, node: str, reason: str, seen: NodeState) -> None:
        self._cordon("cordon it", node, reason, seen)

    def resume(self, node: str, seen: NodeState) -> None:
        self._cordon("uncordon it", node, None, seen)

    def show_verdicts(self, verdicts: Mapping[str, tuple[Verdict, str]]) -> None:
        now, core = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", self.api.core
        for name, node in self._nodes().items():
            label, shown = node["metadata"].get("labels", {}).get(VERDICT_LABEL), condition_of(node, CONDITION)
            if name not in verdicts and not label:
                continue
            verdict, why = verdicts.get(name, ("unknown", "it is no longer in the fleet"))
            wanted = {"type": CONDITION, "status": _IS_HEALTHY[verdict], "reason": verdict.title(), "message": why}
            if any(shown.get(field, "") != value for field, value in wanted.items()):
                since = {"lastTransitionTime": now} if shown.get("status") != wanted["status"] else {}
                patch: Document = {"status": {"conditions": [wanted | since | {"lastHeartbeatTime": now}]}}
                call(f"take the verdict of {name}", core.patch_node_status, name, patch, field_manager=_MANAGER)
            if label != verdict:
                patch = {"metadata": {"labels": {VERDICT_LABEL: verdict}}}
                call(f"take the verdict of {name}", core.patch_node, name, patch, field_manager=_MANAGER)

    def _cordon(self, purpose: str, node: str, reason: str | None, seen: NodeState) -> None:
        """One patch, which the server refuses if the node has changed since it was `seen`."""
        metadata = {"resourceVersion": seen.version, "annotations": {REASON: reason}}
        patch = {"metadata": metadata, "spec": {"unschedulable": True if reason else None}}
        call(purpose, self.api.core.patch_node, node, patch, field_manager=_MANAGER)

    def _nodes(self) -> dict[str, Document]:
        return {node["metadata"]["name"]: node for node in items_of("list its nodes", self.api.core.list_node)}

    def _node(self, node: str) -> Document:
        return call(f"show {node}", self.api.core.read_node, node)

    def _has_gpus(self, pod: Document) -> bool:
        # A claim does not say what kind of device it is for.
        containers = [*pod["containers"], *pod.get("initContainers", ())]
        limits = (container.get("resources", {}).get("limits", {}) for container in containers)
        return bool(pod.get("resourceClaims")) or any(map(self._gpus_among, limits))


def _state_of(node: Document, in_use: bool) -> NodeState:
    ready, cordoned = condition_of(node, "Ready"), bool(node["spec"].get("unschedulable"))
    is_ready = ready.get("status") == "True"
    addresses = (one["address"] for one in node["status"].get("addresses", ()) if one["type"] == "InternalIP")
    return NodeState(
        KUBERNETES,
        "cordoned" if cordoned else "not ready" if not is_ready else "in use" if in_use else "idle",
        _why_cordoned(node) if cordoned else "" if is_ready else ready.get("message", "its kubelet has not reported"),
        idle=is_ready and not cordoned and not in_use,
        in_use=in_use and is_ready,  # a node that is gone keeps its pods for a while
        drained=cordoned,
        down=not is_ready and not cordoned,
        held=cordoned,
        address=next(addresses, ""),
        version=node["metadata"]["resourceVersion"],
    )


def _why_cordoned(node: Document) -> str:
    """`kubectl uncordon` leaves our annotation behind, so it counts only while the cordon itself is ours."""
    managers = {
        entry["manager"]
        for entry in node["metadata"].get("managedFields", ())
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    }
    reason = node["metadata"].get("annotations", {}).get(REASON)
    others = ", ".join(sorted(managers - {_MANAGER}))
    return reason if reason and managers == {_MANAGER} else f"cordoned by {others or 'someone else'}"
