"""The RayService against a real API server that has KubeRay's CRD, and no operator."""

import gzip
import os
import secrets
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import pytest

from benchmarks.servers import free_port
from tests.deploy.files import RAY_SERVICE, pod_specs

pytestmark = pytest.mark.deploy

PROGRAMS = Path(sys.prefix, "integration/kubernetes/bin")
RAY_SERVICES = "/apis/ray.io/v1/namespaces/default/rayservices"
YAML = {"content-type": "application/yaml"}
TRIAL = {"fieldValidation": "Strict", "dryRun": "All"}


def when_it_answers(ask, log):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError, OSError):
            if answer := ask():
                return answer
        time.sleep(0.3)
    raise AssertionError(log.read_text()[-3000:])


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    if not (PROGRAMS / "kube-apiserver").exists():
        pytest.skip("run tests/deploy/install/kubernetes first")
    if not (crd := os.environ.get("KUBERAY_CRD")):
        pytest.skip("set KUBERAY_CRD to the path of KubeRay's ray.io_rayservices.yaml")
    folder, token, port = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(), free_port()
    etcd, peers, log = (*(f"http://127.0.0.1:{free_port()}" for _ in "12"), folder / "log")
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    commands = [
        f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}"
        f" --listen-peer-urls={peers} --unsafe-no-fsync",
        f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=."
        " --token-auth-file=tokens --service-account-issuer=test --service-account-key-file=key"
        " --service-account-signing-key-file=key --service-cluster-ip-range=10.0.0.0/24"
        " --disable-admission-plugins=ServiceAccount",
    ]
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        for program, *arguments in map(str.split, commands):
            process = subprocess.Popen([PROGRAMS / program, *arguments], cwd=folder, stderr=output)
            stack.callback(process.wait)
            stack.callback(process.kill)
        trust = when_it_answers(
            lambda: ssl.create_default_context(cafile=folder / "apiserver.crt"), log
        )
        api = httpx2.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {token}"},
            verify=trust,
            trust_env=False,
            timeout=60,
        )
        stack.enter_context(api)
        when_it_answers(lambda: api.get("/readyz").is_success, log)
        definition = (gzip.decompress if crd.endswith(".gz") else bytes)(Path(crd).read_bytes())
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        api.post(definitions, content=definition, headers=YAML).raise_for_status()
        when_it_answers(lambda: api.get(RAY_SERVICES).is_success, log)
        yield api


def test_the_manifest_is_accepted_under_strict_validation(api):
    made = api.post(RAY_SERVICES, content=Path(RAY_SERVICE).read_text(), headers=YAML, params=TRIAL)
    assert made.status_code == 201, made.text
    assert made.json()["spec"]["rayClusterConfig"]["authOptions"] == {"mode": "token"}


@pytest.mark.parametrize(
    ("right", "wrong"), [("authOptions", "authOption"), ("readinessProbe", "readynessProbe")]
)
def test_a_misspelt_one_is_refused(api, right, wrong):
    manifest = Path(RAY_SERVICE).read_text().replace(right, wrong)
    refused = api.post(RAY_SERVICES, content=manifest, headers=YAML, params=TRIAL)
    assert refused.status_code == 400
    assert wrong in refused.json()["message"]


def test_its_pods_are_valid_in_a_restricted_namespace(api):
    """The CRD checks a pod's fields, but not their values."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"metadata": {"name": "restricted", "labels": labels}}
    api.post("/api/v1/namespaces", json=namespace).raise_for_status()
    for spec in pod_specs():
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, "spec": spec}
        made = api.post("/api/v1/namespaces/restricted/pods", json=pod, params=TRIAL)
        assert made.status_code == 201, made.text
