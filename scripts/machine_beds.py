"""A real sshd, Slurm and Kubernetes control plane on loopback, each with its state in a temporary folder.

Usage: python3 scripts/machine_beds.py ssh|slurm|slurm-login|kubernetes
prints a machine's table and the variables that Musher needs, and serves until its input ends.

ssh needs Debian's openssh-server. slurm needs slurmctld, slurmd, slurm-client and munge.
kubernetes needs root, and etcd, kubectl and the kube-* servers on PATH; its node is a stand-in.
"""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from scripted import PATIENCE_S

PATH = f"{os.environ['PATH']}:/usr/sbin"
SLURM_CPUS = 12


def wait_until(what: str, is_true: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not is_true():
        if time.monotonic() > deadline:
            sys.exit(f"waited {PATIENCE_S} s until {what}")
        time.sleep(0.1)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Bed:
    folder: Path
    servers: ExitStack
    table: dict[str, object] = field(default_factory=dict)
    """The keys of the machine's table."""
    env: dict[str, str] = field(default_factory=lambda: {"PATH": PATH})
    """What Musher needs to reach it."""
    listing: list[str] = field(default_factory=list)
    """The command that lists the engine's jobs."""

    @property
    def work(self) -> Path:
        """The machine's temporary directory."""
        return self.folder / "work"

    def toml(self) -> str:
        keys = [f"{key} = {json.dumps(value)}\n" for key, value in self.table.items()]
        return "".join(["[machines.lab]\n", *keys])

    def jobs(self) -> list[str]:
        return self.run(*self.listing).splitlines() if self.listing else []

    def write(self, name: str, text: str, mode: int = 0o600) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, *words: object, stdin: str = "") -> str:
        done = self.attempt(*words, stdin=stdin)
        if done.returncode:
            sys.exit(f"{words} failed: {done.stderr}")
        return done.stdout

    def attempt(
        self, *words: object, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(word) for word in words],
            env=self.env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    def serve(self, name: str, *arguments: object) -> None:
        """Starts a server, which is stopped with the bed."""
        program = shutil.which(name, path=PATH) or sys.exit(f"{name} is not installed")
        with open(self.folder / f"{Path(name).name}.log", "w") as log:
            server = subprocess.Popen(
                [program, *map(str, arguments)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.servers.callback(stop, server)


def stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(5)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def ssh(bed: Bed) -> None:
    """MaxStartups and MaxSessions are sshd's defaults, and the client shares connections."""
    port, here = free_port(), bed.folder
    for key in "host", "user":
        bed.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    variables = {"TMPDIR": bed.work, "HOME": here, **bed.env}
    server = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {here}/host
        AuthorizedKeysFile {here}/user.pub
        PasswordAuthentication no
        PidFile none
        StrictModes no
        AcceptEnv *
        SetEnv {" ".join(f'"{name}={value}"' for name, value in variables.items())}
    """
    client = f"""
        Host lab
        HostName 127.0.0.1
        Port {port}
        IdentityFile {here}/user
        UserKnownHostsFile {here}/known_hosts
        ControlMaster auto
        ControlPath {here}/control
        SendEnv *_KEY *_TOKEN
    """
    bed.write("known_hosts", f"[127.0.0.1]:{port} {(here / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        # The package leaves this to its service.
        Path("/run/sshd").mkdir(exist_ok=True)
    bed.serve("sshd", "-D", "-e", "-f", bed.write("sshd_config", server))
    wait_until("sshd listens", lambda: is_listening(port))
    options = ["-F", str(bed.write("ssh_config", client))]
    bed.table |= {"kind": "ssh", "host": "lab", "ssh_args": options}


def slurm(bed: Bed) -> None:
    """One node, with fewer CPUs than the check has children."""
    here, user = bed.folder, getpass.getuser()
    bed.run("mungekey", "--create", "--keyfile", here / "munge.key")
    files = [f"--{it}-file={here}/munge.{it}" for it in ("key", "pid", "seed")]
    bed.serve("munged", "--foreground", "--force", f"--socket={here}/munge", *files)
    wait_until("munged listens", (here / "munge").exists)
    variables = f"echo export TMPDIR={bed.work}; echo export HOME={here}"
    settings = f"""
        ClusterName=lab
        SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        SlurmUser={user}
        SlurmdUser={user}
        AuthInfo=socket={here}/munge
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        StateSaveLocation={here}/state
        SlurmdSpoolDir={here}/spool
        SlurmctldPidFile={here}/slurmctld.pid
        SlurmdPidFile={here}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        TaskProlog={bed.write("prolog", f"#!/bin/sh{os.linesep}{variables}", 0o755)}
        MpiDefault=none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=sched_interval=1
        SlurmdParameters=config_overrides
        NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs={SLURM_CPUS}
        PartitionName=all Nodes=node Default=YES
    """
    bed.env["SLURM_CONF"] = str(bed.write("slurm.conf", settings, 0o644))
    for name in "state", "spool":
        (here / name).mkdir()
    bed.serve("slurmctld", "-D")
    bed.serve("slurmd", "-D", "-N", "node")
    wait_until(
        "the node is idle", lambda: "idle\n" in bed.attempt("sinfo", "-ho%t").stdout
    )
    bed.table |= {"kind": "slurm"}
    bed.listing = ["squeue", "--noheader", "--format=%T"]


def slurm_login(bed: Bed) -> None:
    slurm(bed)
    ssh(bed)
    bed.table |= {"kind": "slurm"}


def kubernetes(bed: Bed) -> None:
    here, token = bed.folder, os.urandom(16).hex()
    store, peer, api, node = (free_port() for _ in range(4))
    bed.run(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"],
        *["-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1"],
        *["-keyout", "key.pem", "-out", "certificate.pem"],
    )
    bed.serve(
        "etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    )
    bed.write("tokens", f"{token},admin,admin,system:masters\n")
    bed.serve(
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api}",
        "--tls-cert-file=certificate.pem",
        "--tls-private-key-file=key.pem",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://lab.invalid",
        "--service-account-key-file=certificate.pem",
        "--service-account-signing-key-file=key.pem",
        # The stand-in speaks WebSocket, and not SPDY.
        "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
    )
    cluster = {
        "server": f"https://127.0.0.1:{api}",
        "certificate-authority": f"{here}/certificate.pem",
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
    }
    bed.env["KUBECONFIG"] = str(bed.write("kubeconfig", json.dumps(config)))
    bed.env["KUBECACHEDIR"] = str(here / "cache")
    is_ready = ("kubectl", "get", "--raw=/readyz")
    wait_until(
        "the API server is ready", lambda: bed.attempt(*is_ready).returncode == 0
    )
    shared = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
    controllers = "job,ttl-after-finished,garbagecollector,serviceaccount,resourcequota"
    bed.serve("kube-controller-manager", *shared, f"--controllers={controllers}")
    bed.serve("kube-scheduler", *shared)
    stand_in = Path(__file__).resolve().with_name("kubelet_stand_in.py")
    bed.serve(sys.executable, stand_in, api, node, token)
    bed.run("kubectl", "create", "namespace", "agents")
    has_node = ("kubectl", "get", "node/node", "serviceaccount/default", "-nagents")
    wait_until("the node is there", lambda: bed.attempt(*has_node).returncode == 0)
    bed.table |= {"kind": "kubernetes", "image": "builder", "namespace": "agents"}
    bed.table |= {"resources.cpu": 1}
    bed.listing = ["kubectl", "get", "-nagents", "jobs,pods", "--no-headers"]


KINDS = {
    "ssh": ssh,
    "slurm": slurm,
    "slurm-login": slurm_login,
    "kubernetes": kubernetes,
}


@contextmanager
def bed_of(kind: str) -> Iterator[Bed]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory(prefix="bed-") as name, ExitStack() as servers:
        bed = Bed(Path(name), servers)
        bed.folder.chmod(0o755)
        bed.work.mkdir()
        try:
            KINDS[kind](bed)
            yield bed
        except BaseException:
            for log in bed.folder.glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-1500:]}", file=sys.stderr)
            raise


def main() -> None:
    with bed_of(sys.argv[1]) as bed:
        variables = [f"export {name}='{value}'" for name, value in bed.env.items()]
        print(bed.toml(), *variables, f"# logs: {bed.folder}", sep="\n", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
