"""The manifests on a real API server and controllers. There is no node: the tests run each pod in the image."""

import json
import re
import subprocess
from contextlib import ExitStack

import graphs
import kserve.models
import pytest
import yaml
from image import TOOLS
from serving import Client, Keys, certificate, eventually

from bench.processes import ROOT, Server

MANIFESTS = ROOT / "deploy/kubernetes"


class Cluster:
    def __init__(self, folder, stack):
        (_, chain, _, key), _ = certificate(folder)
        (folder / "tokens").write_text("secret,admin,1,system:masters\n")
        self.config = folder / "config"
        for setting in (
            ["set-cluster", "here", "--server=https://127.0.0.1:6443", f"--certificate-authority={chain}"],
            ["set-credentials", "admin", "--token=secret"],
            ["set-context", "here", "--cluster=here", "--user=admin"],
            ["use-context", "here"],
        ):
            self.kubectl("config", *setting)

        def start(program, *flags):
            server = Server([TOOLS / program, *flags])
            stack.callback(server.stop)
            stack.callback(server.process.kill)  # There is nothing to save, and a drain is slow.
            return server

        start("etcd", f"--data-dir={folder / 'etcd'}")
        api = start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={chain}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={folder / 'tokens'}",
            "--service-account-issuer=test",
            f"--service-account-key-file={chain}",
            f"--service-account-signing-key-file={key}",
        )
        api.wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok")
        controllers = "deployment,replicaset,job,horizontalpodautoscaling,serviceaccount"
        flags = [f"--kubeconfig={self.config}", f"--controllers={controllers}", "--leader-elect=false"]
        flags += ["--secure-port=0", "--horizontal-pod-autoscaler-sync-period=1s"]
        manager = start("kube-controller-manager", *flags)
        manager.wait_until(lambda: self.kubectl("get", "serviceaccount", "default", check=False))
        self.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")

    def kubectl(self, *arguments, input=None, check=True):
        command = [TOOLS / "kubectl", f"--kubeconfig={self.config}", f"--cache-dir={self.config}.cache", *arguments]
        result = subprocess.run(command, input=input, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout

    def apply(self, text, *flags):
        flags = ["--validate=strict", "--warnings-as-errors", "--output=json", *flags]
        return json.loads(self.kubectl("apply", "--filename=-", *flags, input=text))

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def pending(self, labels, count):
        """Waits until the controllers have made so many pods that have yet to run."""
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        query = ["pods", f"--selector={selector}", "--field-selector=status.phase=Pending"]
        eventually(lambda: len(self.get(*query)["items"]) == count)
        return self.get(*query)["items"]

    def finish(self, pod, code):
        """Reports a pod's exit status, as its node would."""
        (container,) = pod["spec"]["containers"]
        state = {"name": container["name"], "image": container["image"], "state": {"terminated": {"exitCode": code}}}
        patch = {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": [state]}}
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "--patch", json.dumps(patch))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("kubernetes"), stack)


def field(pod, path):
    kind, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.+)'\])?", path).groups()
    return pod["metadata"][kind][key] if key else pod["metadata"][kind]


def start_pod(image, pod, folder, extra_mounts=()):
    """Does a node's part. A claim or a secret is the folder of its name."""
    spec, sources = pod["spec"], {}
    (container,) = spec["containers"]
    for volume in spec["volumes"]:
        named = volume.get("persistentVolumeClaim", {}).get("claimName") or volume.get("secret", {}).get("secretName")
        sources[volume["name"]] = folder / (named or f"{pod['metadata']['name']}-{volume['name']}")
        if "emptyDir" in volume:
            sources[volume["name"]].mkdir()
    mounts = [
        (sources[mount["name"]] / mount.get("subPath", ""), mount["mountPath"], mount.get("readOnly", False))
        for mount in container["volumeMounts"]
    ]
    # What a Service named portent gives to each pod in its namespace.
    variables = {"PORTENT_PORT": "tcp://10.0.0.2:8080"} if spec["enableServiceLinks"] else {}
    for variable in container.get("env", []):
        variables[variable["name"]] = field(pod, variable["valueFrom"]["fieldRef"]["fieldPath"])
    arguments = [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word) for word in container["args"]]
    return image.start(arguments, [*mounts, *extra_mounts], variables)


def port_of(pod, port):
    ports = pod["spec"]["containers"][0]["ports"]
    return next(entry["containerPort"] for entry in ports if port in (entry.get("name"), entry["containerPort"]))


def check_probes(pod, server):
    assert "listening on http://0.0.0.0:" in server.log  # A node probes the pod's address.
    for probe in ("livenessProbe", "readinessProbe"):
        request = pod["spec"]["containers"][0][probe]["httpGet"]
        assert port_of(pod, request["port"]) == server.port
        assert Client(server).get(request["path"], headers={"Host": "10.1.0.2:8080"}).status_code == 200


def test_the_deployment_serves_callers_who_have_a_key(cluster, image, smollm, tmp_path):
    deployment, *services, autoscaler = cluster.apply((MANIFESTS / "serve.yaml").read_text())["items"]
    pod, _ = cluster.pending(deployment["spec"]["selector"]["matchLabels"], autoscaler["spec"]["minReplicas"])
    graphs.save(tmp_path / "portent-models", "negate")
    (tmp_path / "portent-models/smollm").mkdir()
    key = Keys(tmp_path / "portent-keys").add("viewer")

    with start_pod(image, pod, tmp_path, [(smollm, "/models/smollm", True)]) as server:
        check_probes(pod, server.wait_for_portent())
        for service in services:
            assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
            targets = {port["name"]: port_of(pod, port["targetPort"]) for port in service["spec"]["ports"]}
            assert targets == {"http": server.port, "grpc": server.grpc_port}
        assert Client(server).cloud("negate", {"instances": [1]}).status_code == 401
        assert Client(server, key).predict("negate", [1]) == [-1]
        assert Client(server, key).session("smollm").path.startswith(f"/v1/sessions/{pod['metadata']['name']}_")
        assert server.stop() == 0


def test_the_job_retries_a_failed_shard_but_not_one_with_bad_records(cluster, image, tmp_path):
    model = graphs.save(tmp_path / "portent-models/my_model", "negate")
    inputs, output = tmp_path / "portent-data/input", tmp_path / "portent-data/output"
    inputs.mkdir(parents=True)
    (inputs / "a.jsonl").write_text("".join(f"{number}\n" for number in range(500_000)) + '"not a number"\n')
    job = cluster.apply((MANIFESTS / "batch.yaml").read_text())
    labels = job["spec"]["selector"]["matchLabels"]

    def run_pod(pod):
        with start_pod(image, pod, tmp_path) as container:
            code = container.process.wait(60)
            assert code in {0, 3}, container.log
        cluster.finish(pod, code)

    def index(pod):
        return pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]

    killed, *others = sorted(cluster.pending(labels, 4), key=index)
    cluster.finish(killed, 137)
    for pod in reversed(others):
        run_pod(pod)
    (retry,) = cluster.pending(labels, 1)
    assert index(retry) == "0"
    run_pod(retry)

    cluster.kubectl("wait", "job/portent-batch", "--for=condition=Failed", "--timeout=50s")
    status = cluster.get("job/portent-batch")["status"]
    assert (status["completedIndexes"], status["failedIndexes"], status["failed"]) == ("0-2", "3", 2)
    # In the image too, since the line for a bad record names its file.
    mounts = [(model.parent, "/models", True), (inputs.parent, "/data", False)]
    whole = ["batch", "/models/negate.onnx", "--input=/data/input", "--output=/data/whole"]
    with image.start(whole, mounts) as container:
        assert container.process.wait(60) == 3
    shards = [path.read_bytes() for path in sorted(output.glob("prediction.results-*"))]
    assert all(shards)
    assert b"".join(shards) == (inputs.parent / "whole/prediction.results-00000-of-00001").read_bytes()


def check_fields(value, kind):
    """Holds a value to KServe's model of it. Kubernetes's own types are left to the API server."""
    if kind.startswith("list["):
        for item in value:
            check_fields(item, kind[5:-1])
    elif kind.startswith("V1alpha1"):
        model = getattr(kserve.models, kind)
        names = {key: name for name, key in model.attribute_map.items()}
        model(**{names[key]: item for key, item in value.items()})  # It checks for required fields.
        for key, item in value.items():
            check_fields(item, model.openapi_types[names[key]])
    elif not kind.startswith("V1"):
        assert type(value).__name__ == kind.partition("(")[0]


def test_the_serving_runtime_answers_both_of_kserves_protocols(cluster, image, tmp_path):
    runtime = yaml.safe_load((MANIFESTS / "kserve.yaml").read_text())
    check_fields(runtime, "V1alpha1ServingRuntime")
    spec = {name: runtime["spec"][name] for name in ("containers", "volumes")}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "predictor"}, "spec": spec}
    spec["automountServiceAccountToken"] = False
    pod = cluster.apply(json.dumps(pod), "--dry-run=server")
    graphs.save(tmp_path / "storage/mine/1", "negate")

    with start_pod(image, pod, tmp_path, [(tmp_path / "storage", "/mnt/models", True)]) as server:
        check_probes(pod, server.wait_for_portent())
        client = Client(server)
        assert client.post("/v1/models/mine:predict", {"instances": [1]}).json() == {"predictions": [-1]}
        tensor = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}
        assert client.post("/v2/models/mine/infer", {"inputs": [tensor]}).json()["outputs"][0]["data"] == [-1]
        assert "portent_requests_total" in client.get(runtime["spec"]["annotations"]["prometheus.kserve.io/path"]).text
