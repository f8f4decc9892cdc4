"""Stands in for a kubelet and its container runtime, which would change this machine's cgroups and firewall.

Usage: kubelet_stand_in.py API_PORT OWN_PORT TOKEN, as root, in the folder of machine_beds.py's bed.

It registers one node, and runs each pod's command with its own process ids, home and /tmp. It
serves `exec` as the API server passes that on. Any image is this machine's files, with the
bed's `musher` if there is one. The image `bare` never has that, and `missing` cannot be pulled.
"""

import json
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from typing import IO
from urllib.parse import parse_qs, urlsplit

from scripted import Json
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve
from websockets.typing import Subprotocol

CPUS = 12
API_PORT, OWN_PORT, TOKEN = sys.argv[1:]
TRUST = ssl.create_default_context(cafile="certificate.pem")
STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255

containers: dict[str, subprocess.Popen[bytes]] = {}


def api(method: str, path: str, body: Json | None = None) -> Json:
    kind = "merge-patch+json" if method == "PATCH" else "json"
    request = urllib.request.Request(
        f"https://127.0.0.1:{API_PORT}/api/v1/{path}",
        json.dumps(body).encode() if body else None,
        {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"},
        method=method,
    )
    direct = urllib.request.ProxyHandler({})
    opener = urllib.request.build_opener(direct, urllib.request.HTTPSHandler(0, TRUST))
    with opener.open(request) as response:
        return dict(json.load(response))


def register() -> None:
    room = {"cpu": str(CPUS), "memory": "64Gi", "pods": "110"}
    status = {
        "capacity": room,
        "allocatable": room,
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": int(OWN_PORT)}},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    api("POST", "nodes", {"metadata": {"name": "node"}, "status": status})
    api("PATCH", "nodes/node", {"spec": {"taints": None}})


def remove(name: str) -> None:
    if container := containers.pop(name, None):
        container.kill()
        container.wait()
        rmtree(Path("work", name), ignore_errors=True)


def tend(pod: Json) -> None:
    name, spec = pod["metadata"]["name"], pod["spec"]["containers"][0]
    path = f"namespaces/{pod['metadata']['namespace']}/pods/{name}"
    files, container = Path("work", name), containers.get(name)

    def report(phase: str, state: Json) -> None:
        own = {"name": spec["name"], "image": spec["image"], "state": state}
        status = {"phase": phase, "containerStatuses": [own]}
        api("PATCH", f"{path}/status", {"status": status})

    if "deletionTimestamp" in pod["metadata"]:
        remove(name)
        report("Failed", {"terminated": {"exitCode": 137}})
        api("DELETE", path, {"gracePeriodSeconds": 0})
    elif spec["image"] == "missing":
        why = {"reason": "ImagePullBackOff", "message": "no such image"}
        report("Pending", {"waiting": why})
    elif not container:
        (files / "bin").mkdir(parents=True)
        if spec["image"] != "bare" and Path("musher").exists():
            (files / "bin/musher").hardlink_to("musher")
        apart = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]
        enter = 'mount --bind "$0" /tmp && echo && exec "$@"'
        words = [*apart, enter, str(files.resolve()), *spec["command"]]
        containers[name] = container = subprocess.Popen(words, stdout=subprocess.PIPE)
        assert container.stdout
        container.stdout.readline()
        report("Running", {"running": {}})
    elif container.poll() is not None and pod["status"]["phase"] == "Running":
        phase = "Failed" if container.returncode else "Succeeded"
        report(phase, {"terminated": {"exitCode": container.returncode}})


def execute(connection: ServerConnection) -> None:
    assert connection.request
    url = urlsplit(connection.request.path)
    outer = containers[url.path.split("/")[3]].pid
    inner = Path(f"/proc/{outer}/task/{outer}/children").read_text().strip()
    enter = ["nsenter", "--target", inner, "--pid", "--mount"]
    process = subprocess.Popen(
        [*enter, *parse_qs(url.query)["command"]],
        env={"HOME": "/tmp/home", "PATH": "/tmp/bin:/usr/local/bin:/usr/bin:/bin"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
    )

    def relay(pipe: IO[bytes], channel: int) -> None:
        with suppress(ConnectionClosed):
            while data := pipe.read(1 << 15):
                connection.send(bytes([channel]) + data)

    def feed(pipe: IO[bytes]) -> None:
        with suppress(ConnectionClosed, BrokenPipeError), pipe:
            for message in connection:
                assert isinstance(message, bytes)
                if message[0] == CLOSE:
                    return
                pipe.write(message[1:])

    assert process.stdout
    threading.Thread(target=feed, args=[process.stdin], daemon=True).start()
    threading.Thread(target=relay, args=[process.stderr, STDERR], daemon=True).start()
    relay(process.stdout, STDOUT)
    code = abs(process.wait())
    failure = {
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }
    with suppress(ConnectionClosed):
        status = failure if code else {"status": "Success"}
        connection.send(bytes([STATUS]) + json.dumps(status).encode())


def main() -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    server = serve(
        execute,
        "127.0.0.1",
        int(OWN_PORT),
        ssl=tls,
        subprotocols=[Subprotocol("v5.channel.k8s.io")],
        ping_interval=None,
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    register()
    while True:
        pods = api("GET", "pods?fieldSelector=spec.nodeName=node")["items"]
        # One that has ended is deleted without waiting for its node.
        for name in containers.keys() - {pod["metadata"]["name"] for pod in pods}:
            remove(name)
        for pod in pods:
            # The pod may have gone since.
            with suppress(urllib.error.HTTPError):
                tend(pod)
        time.sleep(0.2)


if __name__ == "__main__":
    main()
