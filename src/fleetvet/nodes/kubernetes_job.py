"""The Kubernetes launcher: a Job that holds all of a node's GPUs. The result comes back in its pod's log."""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fleetvet.model.config.operation import Kubernetes, Verify
from fleetvet.nodes.jobs import REMOTE, Busy, Job, request_bytes, result_in
from fleetvet.nodes.kubernetes import KubernetesScheduler
from fleetvet.nodes.kubernetes_api import Document, call, condition_of, items_of, text_of
from fleetvet.nodes.scheduler import Refused, SchedulerDown
from fleetvet.support.commands import MOST_OUTPUT_BYTES, Deadline, NoAnswer
from fleetvet.support.errors import InputError
from fleetvet.support.limits import YAML_FILE, read_file
from fleetvet.support.yamlfile import read_yaml
from fleetvet.verify.remote import NODE_VARIABLE

_START_SECONDS = 60  # for the pod to be made and placed
_POLL_SECONDS = 1.0
_KEPT_SECONDS = 600  # then the cluster removes a Job whose launcher was killed
_CONTAINER, _TEST_LABEL = "verify", "fleetvet/test"
_NEVER_STARTS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
# Nothing can write to the standard input of a Job, so the request travels in a variable.
_WITH_REQUEST = ["/bin/sh", "-c", 'exec "$@" <<END\n$FLEETVET_REQUEST\nEND', "fleetvet"]
_BESIDE_A_JOB = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}  # nvidia-smi, and no CUDA


def site_pod(settings: Kubernetes) -> Document:
    """The Pod that the site wrote, with the image. It has one container."""
    pod: Any = {}
    if settings.pod:
        content = read_file(path := Path(settings.pod), YAML_FILE)
        read_yaml(path, content)  # for its checks; it reads numbers as text, which Kubernetes refuses
        pod = yaml.safe_load(content)
    match pod:
        case {"spec": {"containers": [dict() as container]}}:
            pass
        case _ if settings.pod:
            raise InputError(f"{settings.pod}: it must be a Pod with one entry in spec.containers")
        case _:
            container = {}
    if not (image := settings.image or container.get("image")):
        raise InputError("kubernetes.image is missing: name an image that has torch and this fleetvet")
    if isinstance(resources := container.get("resources"), dict):  # the client, unlike kubectl, takes no `cpu: 2`
        for amounts in (resources.get("limits") or {}, resources.get("requests") or {}):
            amounts.update({name: str(amount) for name, amount in amounts.items()})
    # Its own affinity would be an alternative to the node that is to be tested.
    spec = pod.get("spec", {}) | {"containers": [container | {"image": image}], "affinity": None, "nodeName": None}
    return {"metadata": pod.get("metadata") or {}, "spec": spec}


def launch_as_pod(cluster: KubernetesScheduler, pod: Document, settings: Verify, job: Job, deadline: Deadline) -> str:
    """`pod` is from `site_pod`."""
    name, namespace, api = f"fleetvet-{os.urandom(6).hex()}", cluster.settings.namespace, cluster.api
    try:
        gpus = {} if job.passive else cluster.gpus_of(job.node)
        manifest = _job(name, _pod(name, pod, gpus, settings, job, deadline), deadline)
        call("take its Job", api.batch.create_namespaced_job, namespace, manifest)
        ended = _wait_for_end(cluster, name, gpus, deadline)
        where = ended["metadata"]["name"], namespace
        options = {"container": _CONTAINER, "limit_bytes": MOST_OUTPUT_BYTES}
        if ended["status"]["phase"] == "Succeeded":
            return result_in(text_of("give its log", api.core.read_namespaced_pod_log, *where, **options))
        log = ""
        with suppress(InputError):  # a pod that never started has none
            log = text_of("give its log", api.core.read_namespaced_pod_log, *where, tail_lines=3, **options)
        raise NoAnswer(_why_failed(ended, log))
    except (Refused, SchedulerDown) as error:
        raise NoAnswer(str(error)) from error
    finally:
        with suppress(InputError):  # its own deadline ends the Job in any case
            call("delete its Job", api.batch.delete_namespaced_job, name, namespace, propagation_policy="Background")


def _job(name: str, pod: Document, deadline: Deadline) -> Document:
    limits = {"activeDeadlineSeconds": max(1, math.ceil(deadline.left)), "ttlSecondsAfterFinished": _KEPT_SECONDS}
    spec = {"backoffLimit": 0, **limits, "template": pod}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def _pod(name: str, site: Document, gpus: dict[str, str], settings: Verify, job: Job, deadline: Deadline) -> Document:
    # Kubernetes would expand $(NAME) in a value, so each dollar sign is written as JSON's escape for it.
    request = request_bytes(job, settings, deadline).decode().replace("$", r"\u0024")
    variables = {NODE_VARIABLE: job.node, "FLEETVET_REQUEST": request} | (_BESIDE_A_JOB if job.passive else {})
    container = {
        "name": _CONTAINER,
        "command": [*_WITH_REQUEST, *settings.python, *REMOTE],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "resources": {"limits": gpus},
        "securityContext": {"capabilities": {"add": ["SYSLOG"]}},  # for the kernel log
        "volumeMounts": [{"name": "fleetvet-shm", "mountPath": "/dev/shm"}],  # NCCL needs more than the usual 64 MB
    }
    # Not `nodeName`, which would go past the scheduler, and so past its count of the GPUs in use.
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [job.node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "affinity": {"nodeAffinity": required},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],  # a cordon, and the taint of a GPU pool
        "volumes": [{"name": "fleetvet-shm", "emptyDir": {"medium": "Memory"}}],
    }
    if job.meeting:  # its partners reach it at the node's address, and it tests the node's own ports
        spec |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    # The shipped class never preempts.
    pod = _merged({"spec": {"priorityClassName": "fleetvet"}}, site)
    pod = _merged(pod, {"metadata": {"labels": {_TEST_LABEL: name}}, "spec": spec})
    pod["spec"]["containers"] = [_merged(site["spec"]["containers"][0] | {"command": [], "args": []}, container)]
    return pod


def _merged(base: Document, over: Document) -> Document:
    """Mappings are merged and lists are joined."""
    merged = dict(base)
    for key, value in over.items():
        match base.get(key), value:
            case dict() as earlier, dict():
                merged[key] = _merged(earlier, value)
            case list() as earlier, list():
                merged[key] = earlier + value
            case _:
                merged[key] = value
    return merged


def _wait_for_end(cluster: KubernetesScheduler, name: str, gpus: Collection[str], deadline: Deadline) -> Document:
    """Returns the Job's pod. An API server that is away for a while does not end a long test."""
    to_start, last, trouble = Deadline.after(_START_SECONDS), Document(), ""
    listing = cluster.api.core.list_namespaced_pod, cluster.settings.namespace
    while deadline.left:
        is_late = not to_start.left  # before the question, so that a slow answer is not held against the pod
        try:
            pod = next(items_of("show its pod", *listing, label_selector=f"{_TEST_LABEL}={name}"), {})
        except SchedulerDown as error:
            trouble = f"; {error}"
        else:
            if last and not pod:
                raise NoAnswer("its pod was deleted before the test was over")
            if _has_ended(pod, gpus, is_late):
                return pod
            last, trouble = pod, ""
        time.sleep(min(_POLL_SECONDS, deadline.left))
    raise NoAnswer(f"no answer by the deadline{trouble}")


def _has_ended(pod: Document, gpus: Collection[str], is_late: bool) -> bool:
    """Raises Busy or NoAnswer where waiting is of no use."""
    placing, status = condition_of(pod, "PodScheduled"), pod.get("status", {})
    is_preempted = condition_of(pod, "DisruptionTarget").get("reason") == "PreemptionByScheduler"
    if is_preempted or any(f"Insufficient {name}" in placing.get("message", "") for name in gpus):
        raise Busy
    if is_late and not pod:
        raise NoAnswer("Kubernetes made no pod for its Job; check the namespace's quota, policy and priority class")
    if is_late and not pod["spec"].get("nodeName"):
        raise NoAnswer(f"its pod was not placed: {placing.get('message') or 'the scheduler did not look at it'}")
    for container in status.get("containerStatuses", ()):
        if (waiting := container["state"].get("waiting", {})).get("reason") in _NEVER_STARTS:
            raise NoAnswer(f"its container does not start: {waiting.get('message') or waiting['reason']}")
    return status.get("phase") in ("Succeeded", "Failed")


def _why_failed(pod: Document, log: str) -> str:
    ends = [one["state"].get("terminated", {}) for one in pod["status"].get("containerStatuses", ())]
    causes = [pod["status"].get("message"), *(end.get("message") or end.get("reason") for end in ends)]
    return f"its pod failed: {'; '.join(filter(None, [*causes, *log.splitlines()])):.400}"
