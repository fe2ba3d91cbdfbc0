"""A real Kubernetes control plane on loopback. No kubelet runs: a stand-in runs each pod's command as a process."""

import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest
from services import listens, running, wait_for
from support import ROOT, free_port

IMAGE, GPU = "site/verifier:1", "nvidia.com/gpu"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def find_programs():
    path = os.pathsep.join([str(ROOT / ".venv" / "kubernetes" / "bin"), os.environ["PATH"]])
    found = {name: shutil.which(name, path=path) for name in PROGRAMS}
    if missing := [name for name in found if not found[name]]:
        cause = f"{missing[0]} is not installed; `make kubernetes` installs it with micromamba"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(cause)
    return found


class Cluster:
    """`config` is the path of a kubeconfig for the shipped service account. The methods act as the admin."""

    def __init__(self, folder, programs, url):
        self.folder, self._programs, self._url = folder, programs, url
        self.admin = self.kubeconfig("admin", "admin-token")
        trust = ssl.create_default_context(cafile=folder / "certs" / "apiserver.crt")
        self._api = httpx.Client(
            base_url=url, verify=trust, headers={"Authorization": "Bearer admin-token"}, timeout=60
        )

    def kubeconfig(self, name, token, url=None):
        cluster = {"server": url or self._url, "certificate-authority": f"{self.folder}/certs/apiserver.crt"}
        document = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(document))
        return str(path)

    def kubectl(self, *words):
        command = [self._programs["kubectl"], f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *map(str, words)], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self._api.get("/readyz").is_success

    def get(self, path):
        return self._api.get(path).raise_for_status().json()

    def post(self, path, document):
        response = self._api.post(path, json=document)
        assert response.is_success, response.text

    def patch(self, path, document):
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        return self._api.patch(path, content=json.dumps(document), headers=headers)

    def delete(self, path):
        self._api.delete(path, params={"gracePeriodSeconds": 0})

    def node(self, name):
        return self.get(f"/api/v1/nodes/{name}")

    def cordoned(self):
        return [
            node["metadata"]["name"] for node in self.get("/api/v1/nodes")["items"] if node["spec"].get("unschedulable")
        ]

    def add_node(self, name, labels=None):
        room = {"cpu": "8", "memory": "32Gi", "pods": "20", GPU: "2"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        status |= {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        status |= {"daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet.port}}}
        self.post("/api/v1/nodes", {"metadata": {"name": name, "labels": labels or {}}, "status": status})
        # The first taint, which the node controller would take off, gives way to that of a GPU pool.
        self.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}})

    def add_users_pod(self, name, node):
        container = {"name": "train", "image": "user/training", "resources": {"limits": {GPU: "1"}}}
        self.post(
            "/api/v1/namespaces/default/pods",
            {"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [container]}},
        )


class Kubelet:
    """Runs the pods of our namespace that the scheduler has placed, and gives their logs to the API server."""

    def __init__(self, cluster):
        self.pods, self.variables = [], {}  # each pod that was placed; by node, more variables for its processes
        self._cluster, self._processes, self._is_on = cluster, {}, True
        folder = cluster.folder

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self):  # /containerLogs/NAMESPACE/POD/CONTAINER
                log = (folder / f"{urlsplit(self.path).path.split('/')[3]}.log").read_bytes()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(log)

            def log_message(self, *_):
                pass

        self._server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Logs), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "certs" / "apiserver.crt", folder / "certs" / "apiserver.key")
        self._server.socket, self.port = (
            tls.wrap_socket(self._server.socket, server_side=True),
            self._server.server_port,
        )
        self._threads = [threading.Thread(target=work) for work in (self._server.serve_forever, self._watch)]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._is_on = False
        self._server.shutdown()
        for thread in self._threads:
            thread.join()
        self._server.server_close()
        for process in filter(None, self._processes.values()):
            process.terminate()
            process.wait()

    def _watch(self):
        while self._is_on:
            for pod in self._cluster.get("/api/v1/namespaces/fleetvet/pods")["items"]:
                if pod["spec"].get("nodeName"):
                    self._tend(pod, pod["metadata"]["name"])
            time.sleep(0.2)

    def _tend(self, pod, name):
        path = f"/api/v1/namespaces/fleetvet/pods/{name}"
        if name not in self._processes:
            self.pods.append(pod)
            self._processes[name] = self._start(pod, name)
        process = self._processes[name]
        if pod["metadata"].get("deletionTimestamp"):
            if process:
                process.terminate()
                process.wait()
            self._cluster.delete(path)
        elif pod["status"]["phase"] == "Pending" and (not process or process.poll() is not None):
            phase, state = "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "there is no such image"}}
            if process:
                phase, state = (
                    "Failed" if process.returncode else "Succeeded",
                    {"terminated": {"exitCode": process.returncode}},
                )
            statuses = [{"name": pod["spec"]["containers"][0]["name"], "state": state, "image": IMAGE, "imageID": ""}]
            self._cluster.patch(f"{path}/status", {"status": {"phase": phase, "containerStatuses": statuses}})

    def _start(self, pod, name):
        (container,) = pod["spec"]["containers"]
        if container["image"] != IMAGE:
            return None
        env = {"PATH": os.defpath, "OMP_NUM_THREADS": "1", "HOME": str(self._cluster.folder)}
        env |= {one["name"]: one["value"] for one in container["env"]} | self.variables.get(pod["spec"]["nodeName"], {})
        with open(self._cluster.folder / f"{name}.log", "w") as log:
            command = [*container["command"], *container.get("args", ())]
            return subprocess.Popen(command, env=env, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log)


@contextmanager
def kubernetes_cluster(folder):
    """With deployments/kubernetes.yaml applied, and no node yet."""
    programs, port, etcd, peers = find_programs(), free_port(), free_port(), free_port()
    url, store, peer = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peers}"
    (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\nreader-token,reader,2\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
    with ExitStack() as stack:

        def start(name, options):
            command = [programs[name], *options.split()]
            return stack.enter_context(running(command, folder / f"{name}.log", cwd=folder))

        database = start(
            "etcd",
            f"--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        wait_for(lambda: listens(etcd), database)
        server = start(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} "
            "--cert-dir=certs --endpoint-reconciler-type=none --token-auth-file=tokens.csv --authorization-mode=RBAC "
            f"--service-cluster-ip-range=10.0.0.0/24 --service-account-issuer={url} --service-account-key-file=sa.key "
            "--service-account-signing-key-file=sa.key --kubelet-preferred-address-types=InternalIP",
        )
        wait_for(lambda: listens(port), server)
        cluster = Cluster(folder, programs, url)
        wait_for(cluster.is_ready, server)
        usual = f"--kubeconfig={cluster.admin} --secure-port=0 --leader-elect=false"
        controllers = start("kube-controller-manager", f"{usual} --controllers=job,serviceaccount,garbagecollector")
        start("kube-scheduler", usual)
        cluster.kubectl("apply", "-f", ROOT / "deployments" / "kubernetes.yaml")
        cluster.config = cluster.kubeconfig(
            "fleetvet", cluster.kubectl("create", "token", "fleetvet", "-n", "fleetvet")
        )
        accounts = "/api/v1/serviceaccounts?fieldSelector=metadata.name=default"
        wait_for(
            lambda: len(cluster.get(accounts)["items"]) == len(cluster.get("/api/v1/namespaces")["items"]), controllers
        )
        cluster.kubelet = Kubelet(cluster)
        stack.callback(cluster.kubelet.close)
        yield cluster
