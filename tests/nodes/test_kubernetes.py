"""On a real API server with its scheduler, as the shipped service account."""

import json
import sys
from functools import partial

import pytest
from kubernetes_cluster import GPU, IMAGE, kubernetes_cluster
from nights import tiny_suite
from operating import Operator
from services import wait_for
from support import free_port

from fleetvet.model.config.operation import Kubernetes, Verify
from fleetvet.model.verify_result import Result
from fleetvet.nodes.doctor import examine_fleet
from fleetvet.nodes.group_job import GroupJob, run_groups
from fleetvet.nodes.jobs import Busy, Job
from fleetvet.nodes.kubernetes import KubernetesScheduler
from fleetvet.nodes.kubernetes_job import launch_as_pod, site_pod
from fleetvet.nodes.pools import leaves, node_states
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.support.errors import InputError

NODES = ["k1", "k2", "k3", "k4"]


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with kubernetes_cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def cluster(control_plane):
    """A user's pod has a GPU of k4."""
    for number, node in enumerate(NODES):
        control_plane.delete(f"/api/v1/nodes/{node}")
        control_plane.add_node(
            node, {"fabric.topograph.run/tier-0": f"leaf{number // 2}", "nvidia.com/gpu.clique": "a"}
        )
    control_plane.add_users_pod("training", "k4")
    control_plane.kubelet.pods.clear()
    yield control_plane
    pod = control_plane.get("/api/v1/namespaces/default/pods/training")
    control_plane.delete("/api/v1/namespaces/default/pods/training")
    assert "deletionTimestamp" not in pod["metadata"]
    wait_for(lambda: not control_plane.get("/api/v1/namespaces/fleetvet/pods")["items"])
    assert control_plane.get("/apis/batch/v1/jobs")["items"] == []


@pytest.fixture
def operator(cluster, tmp_path):
    """k1 has computed wrongly."""
    operator = Operator(tmp_path, "k[1-4]", "kubernetes", kubernetes={"kubeconfig": cluster.config, "image": IMAGE})
    (tmp_path / "k1.wrong").touch()
    assert operator.night() == {"k1": "fail", "k2": "pass", "k3": "pass", "k4": "unknown"}
    return operator


def shown(cluster, node):
    document = cluster.node(node)
    (condition,) = (one for one in document["status"]["conditions"] if one["type"] == "FleetvetHealthy")
    return document["metadata"]["labels"]["fleetvet/verdict"], condition["status"]


def test_fault_drain_repair_test_and_resume(cluster, operator):
    asked = {pod["spec"]["nodeName"]: pod["spec"]["containers"][0]["resources"] for pod in cluster.kubelet.pods}
    whole_node = {"limits": {GPU: "2"}, "requests": {GPU: "2"}}
    assert asked == {"k1": whole_node, "k2": whole_node, "k3": whole_node, "k4": {}}
    assert {pod["spec"]["preemptionPolicy"] for pod in cluster.kubelet.pods} == {"Never"}
    assert "scontrol" not in (commands := (operator.folder / "out" / "drain-commands.txt").read_text())
    assert "kubectl cordon k1" in commands

    before = cluster.node("k1")
    assert (
        "k1    would drain  fleetvet: a wrong product [GPU 1, serial S-k1-1, incident " in operator.says("apply").text
    )
    assert cluster.node("k1") == before
    assert (operator.says("apply", "--yes").status, cluster.cordoned()) == (0, ["k1"])
    assert [shown(cluster, node) for node in ("k1", "k2", "k4")] == [
        ("fail", "False"),
        ("pass", "True"),
        ("unknown", "Unknown"),
    ]
    assert node_states(operator.config)["k2"].idle  # our condition has left the kubelet's in place
    before = cluster.get("/api/v1/nodes")["items"]
    assert "0 drained, 0 resumed, 0 blocked." in operator.says("apply", "--yes").text
    assert cluster.get("/api/v1/nodes")["items"] == before

    assert operator.repair("k1") == "pass"
    assert (operator.says("apply", "--yes").status, cluster.cordoned(), shown(cluster, "k1")) == (
        0,
        [],
        ("pass", "True"),
    )
    assert "annotations" not in cluster.node("k1")["metadata"]
    history = operator.says("history", "k1").text
    assert history.index("drained") < history.index("reseated") < history.index("resumed")


@pytest.mark.parametrize("meanwhile", ["annotate", "cordon anew"])
def test_a_cordon_that_an_admin_has_made_theirs_stays(cluster, operator, meanwhile):
    operator.says("apply", "--yes")
    if meanwhile == "annotate":
        cluster.kubectl("annotate", "--overwrite", "node", "k1", "fleetvet/reason=waits for a cable")
    else:  # which leaves our annotation in place
        cluster.kubectl("uncordon", "k1")
        cluster.kubectl("cordon", "k1")
    assert operator.repair("k1") == "pass"
    assert "k1    left    its reason was changed" in operator.says("apply", "--yes").text
    assert cluster.cordoned() == ["k1"]


def test_a_conflict_a_refusal_an_outage_and_an_admins_cordon(cluster, operator, monkeypatch):
    read = KubernetesScheduler.state_of

    def read_and_be_overtaken(scheduler, node):
        seen = read(scheduler, node)
        cluster.kubectl("label", "node", node, "touched=yes")
        return seen

    with monkeypatch.context() as patch:
        patch.setattr(KubernetesScheduler, "state_of", read_and_be_overtaken)
        said = operator.says("apply", "--yes")
    assert (said.status, cluster.cordoned(), "a conflict" in said.text) == (1, [], True)

    cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=nodes,pods")
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    operator.configure(kubernetes={"kubeconfig": cluster.kubeconfig("reader", "reader-token")})
    said = operator.says("apply", "--yes")
    assert (said.status, cluster.cordoned(), "cannot patch resource" in said.text) == (1, [], True)
    assert operator.says("history", "k1").text.count("drain failed") == 2

    operator.configure(
        kubernetes={"kubeconfig": cluster.kubeconfig("away", "none", f"https://127.0.0.1:{free_port()}")}
    )
    said = operator.says("apply", "--yes")
    assert (said.status, "Kubernetes does not list its nodes" in said.text) == (2, True)

    operator.configure(kubernetes={"kubeconfig": cluster.config, "image": IMAGE})
    cluster.kubectl("cordon", "k1")
    assert "someone else took it out of service: cordoned by kubectl" in operator.says("apply", "--yes").text
    assert (operator.repair("k1"), operator.says("apply", "--yes").status, cluster.cordoned()) == ("pass", 0, ["k1"])


def launcher(cluster, verify, **keys):
    section = Kubernetes(**{"kubeconfig": cluster.config, "image": IMAGE} | keys)
    return partial(launch_as_pod, KubernetesScheduler(section), site_pod(section), verify)


def test_the_real_verifier_answers_from_the_sites_pod(cluster, tmp_path):
    container = {"image": IMAGE, "env": [{"name": "A", "value": "1"}], "resources": {"limits": {"cpu": 2}}}
    (tmp_path / "pod.yaml").write_text(json.dumps({"spec": {"hostIPC": True, "containers": [container]}}))
    tools = [{"name": "echo", "command": ["echo", "$(A) `date` $A \\"]}]
    verify = Verify(python=[sys.executable], suites=[tiny_suite(tmp_path)], tools=tools)
    launch = launcher(cluster, verify, image=None, pod=str(tmp_path / "pod.yaml"))
    result = Result.from_json(launch(job := Job("k1"), Deadline.after(900)))
    assert (result.node, result.seed, result.proves_correct) == ("k1", job.seed, True)
    assert result.outputs[0].text == "$(A) `date` $A \\\n"
    (pod,) = cluster.kubelet.pods
    assert (pod["spec"]["hostIPC"], pod["spec"]["containers"][0]["resources"]["limits"]) == (
        True,
        {"cpu": "2", GPU: "2"},
    )
    assert "$" not in str(pod["spec"]["containers"][0]["env"])  # which a kubelet would expand


def test_a_test_never_meets_a_users_pod(cluster):
    with pytest.raises(Busy):
        launcher(cluster, Verify())(Job("k4"), Deadline.after(600))
    assert cluster.kubelet.pods == []


@pytest.mark.parametrize(
    ("node", "python", "keys", "cause"),
    [
        ("k1", ["sh", "-c", "echo no module named torch; exit 1"], {}, "its pod failed: no module named torch"),
        ("k1", ["true"], {}, "ended without a result"),
        ("k1", ["true"], {"image": "mistyped"}, "does not start: there is no such image"),
        ("k1", ["true"], {"namespace": "default"}, "cannot create resource"),
        ("k9", ["true"], {}, "not found"),
        ("k1", ["sh", "-c", "exec sleep 3600"], {}, "no answer by the deadline"),
    ],
)
def test_a_test_that_gives_no_result_says_why_and_leaves_nothing(cluster, node, python, keys, cause):
    class OnceAsleep(Deadline):
        left = property(lambda _: 0 if "sleep" in str(cluster.kubelet.pods) else 600)

    with pytest.raises(NoAnswer, match=cause):
        launcher(cluster, Verify(python=python), **keys)(Job(node), OnceAsleep(0))


def test_states_and_topology(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("fleetvet.nodes.kubernetes_api._PAGE", 3)
    cluster.kubectl("cordon", "k2")
    cluster.patch("/api/v1/nodes/k3/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    config = Operator(tmp_path, "k[1-4]", "ssh", kubernetes={"kubeconfig": cluster.config}).config
    assert [state.state for state in node_states(config).values()] == ["idle", "cordoned", "not ready", "in use"]
    assert leaves(config) == {"k1": "leaf0", "k2": "leaf0", "k3": "leaf1", "k4": "leaf1"}


def test_the_shipped_roles_allow_only_what_these_tests_use(control_plane):
    table = control_plane.kubectl(
        "auth", "can-i", "--list", "-n", "fleetvet", "--as=system:serviceaccount:fleetvet:fleetvet"
    )
    rows = (line.split(maxsplit=3) for line in table.splitlines()[1:] if not line.startswith((" ", "selfsubject")))
    assert {resource: set(verbs.strip("[]").split()) for resource, _, _, verbs in rows} == {
        "nodes": {"get", "list", "patch"},
        "nodes/status": {"patch"},
        "pods": {"list"},
        "pods/log": {"get"},
        "jobs.batch": {"create", "delete"},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [("spec: {containers: []}", "one entry"), ("- 1", "one entry"), ("spec: {containers: [{}]}", "image is missing")],
)
def test_a_pod_that_cannot_be_used_is_refused(tmp_path, text, cause):
    (tmp_path / "pod.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        site_pod(Kubernetes(pod=str(tmp_path / "pod.yaml")))


@pytest.mark.parametrize("text", ["", "- 1", "a: [", "current-context: gone"])
def test_a_kubeconfig_that_cannot_be_used_is_named(tmp_path, text):
    (tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(InputError, match=f"{tmp_path}/kubeconfig: "):
        KubernetesScheduler(Kubernetes(kubeconfig=str(tmp_path / "kubeconfig"))).states()


def test_doctor_names_a_wrong_node_and_a_missing_image_and_needs_no_ssh(cluster, tmp_path):
    def problems(nodes, **keys):
        config = Operator(tmp_path, nodes, "kubernetes", kubernetes={"kubeconfig": cluster.config, **keys}).config
        return [check.message for check in examine_fleet(config) if not check.ok]

    assert problems("k[1-4]", image=IMAGE) == []
    assert problems("k[1-5]", image=IMAGE) == ["Kubernetes does not know k5; correct verify.nodes"]
    assert "kubernetes.image is missing" in problems("k1")[0]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [({"schedulerName": "down"}, "the scheduler did not look at it"), ({"priorityClassName": "none"}, "made no pod")],
)
def test_a_pod_that_is_never_made_or_placed_is_not_taken_for_a_busy_node(cluster, tmp_path, monkeypatch, spec, cause):
    class Late(Deadline):  # but not before the pod that can be made is there
        left = property(lambda _: "made" not in cause and not cluster.get("/api/v1/namespaces/fleetvet/pods")["items"])

    monkeypatch.setattr("fleetvet.nodes.kubernetes_job.Deadline", Late)
    (tmp_path / "pod.yaml").write_text(json.dumps({"spec": spec | {"containers": [{}]}}))
    with pytest.raises(NoAnswer, match=cause):
        launcher(cluster, Verify(), pod=str(tmp_path / "pod.yaml"))(Job("k1"), Deadline.after(600))


def test_two_nodes_meet_on_the_hosts_network(cluster):
    verify = Verify(python=[sys.executable], fabric={"port": free_port(), "seconds": 0.2, "patience": 300})
    states = KubernetesScheduler(Kubernetes(kubeconfig=cluster.config)).states()
    launchers = dict.fromkeys(NODES, launcher(cluster, verify))
    run_groups([pair := GroupJob(("k1", "k2"))], launchers, lambda node: states[node].address, 900)
    assert (sorted(pair.results), pair.silent, pair.busy) == (["k1", "k2"], {}, {})
    assert pair.results["k1"].measurements, pair.results
    assert [pod["spec"]["hostNetwork"] for pod in cluster.kubelet.pods] == [True, True]
