"""One run of one program, inside a network namespace of its own. Prints the figures as JSON.

Usage: measure.py PEER WORKLOAD SIZE OPEN_FILES
"""

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from peers import INSTALLED, PEERS
from workloads import ANSWER, COUNTER, PROMPT, SLEEP, Json, content_of, count_of

# Not a temporary folder: Codex refuses one as its home.
SCRATCH = Path(os.environ.get("SCRATCH", Path.home() / ".cache/musher-peerbench"))
SIGNALS = {"sigint": signal.SIGINT, "sigkill": signal.SIGKILL}
LARGE_FILES = os.environ.get("FILES", "100000")
WRITERS_FILES = 2000
MAX_RUN_S = 3600
SAMPLE_PERIOD_S = 0.02
PR_SET_CHILD_SUBREAPER = 36
PF_FORKNOEXEC = 0x40


def all_processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


class Descendants:
    """Those of this process that start from now on. It is a subreaper, so orphans stay its own."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.foreign, self.ours = all_processes(), {os.getpid()}

    def resident_bytes(self) -> dict[int, int]:
        found, present = {}, all_processes()
        self.ours &= present
        self.foreign &= present
        for pid in sorted(present - self.foreign):
            try:
                stat = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
            except (OSError, IndexError):
                continue
            if pid not in self.ours and int(stat[1]) not in self.ours:
                self.foreign.add(pid)
                continue
            self.ours.add(pid)
            if stat[0] != "Z":
                # Until it has called exec, a fork would count its parent's pages twice.
                is_fork = int(stat[6]) & PF_FORKNOEXEC
                found[pid] = 0 if is_fork else int(stat[21]) * resource.getpagesize()
        return found

    def has_sleep(self) -> bool:
        wanted = SLEEP.replace(" ", "\0").encode() + b"\0"
        for pid in self.resident_bytes():
            with suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(wanted):
                    return True
        return False

    def end(self) -> tuple[float, int]:
        """Kills what is left. Gives the CPU seconds of all, and the peak bytes of the largest."""
        cpu_s, peak_bytes = 0.0, 0
        while True:
            for pid in self.resident_bytes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            try:
                pid, _, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return cpu_s, peak_bytes
            if pid:
                cpu_s += usage.ru_utime + usage.ru_stime
                peak_bytes = max(peak_bytes, usage.ru_maxrss * 1024)


def lay_out(place: Path, files: int) -> None:
    for name in ("home", "work"):
        shutil.rmtree(place / name, ignore_errors=True)
        (place / name).mkdir(parents=True)
    # A home that has seen one run, so that first-run set-up is not measured.
    if (place / "warm").exists():
        shutil.copytree(
            place / "warm", place / "home", symlinks=True, dirs_exist_ok=True
        )
    (place / "home/tmp").mkdir(exist_ok=True)
    for number in range(files):
        (place / f"work/f{number}.txt").write_text(content_of(number) + "\n")
    (place / "work" / COUNTER).write_text(count_of(0) + "\n")
    author = "git config user.name bench; git config user.email bench@localhost"
    script = f"git init -q; {author}; git add .; git commit -qm files"
    subprocess.run(
        ["/bin/sh", "-ec", script],
        cwd=place / "work",
        check=True,
        env={"PATH": "/usr/bin"},
    )


def large_repository() -> Path:
    script = Path(__file__).parents[1] / "large_repository.py"
    return Path(
        subprocess.check_output(
            [sys.executable, script, LARGE_FILES], text=True
        ).strip()
    )


def watch(program: int, tree: Descendants, stop_with: int | None) -> int:
    """Waits for the program's end, and gives the most memory that its tree held at once."""
    ended, peak_bytes, deadline = (
        os.pidfd_open(program),
        0,
        time.monotonic() + MAX_RUN_S,
    )
    while (
        not select.select([ended], [], [], SAMPLE_PERIOD_S)[0]
        and time.monotonic() < deadline
    ):
        peak_bytes = max(peak_bytes, sum(tree.resident_bytes().values()))
        if stop_with and tree.has_sleep():
            time.sleep(1)
            os.kill(program, stop_with)
            stop_with = None
    if stop_with:
        sys.exit(f"`{SLEEP}` never ran")
    return peak_bytes


def measure(name: str, workload: str, size: int, open_files: int) -> Json:
    peer, place = PEERS[name], SCRATCH / name
    home, work = place / "home", place / "work"
    files = {"loop": 2 * size, "fanout": 2 * size, "writers": WRITERS_FILES}
    lay_out(place, max(200, files.get(workload, 0)))
    if workload == "edits":
        work = large_repository()
    env = {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": f"/usr/bin:/bin:{INSTALLED}/crush/bin",
        "PWD": str(work),
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "OPENAI_API_KEY": "dummy",
        "DO_NOT_TRACK": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **peer.configure(
            home, size if workload in ("loop", "fanout", "turns") else None
        ),
    }
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server = [sys.executable, str(Path(__file__).with_name("mock_model.py"))]
    mock = subprocess.Popen(
        [*server, name, workload, str(size), work], stdout=subprocess.PIPE
    )
    assert mock.stdout
    mock.stdout.readline()
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files or most_files, most_files))

    tree = Descendants()
    with (place / "stdout").open("w") as stdout, (place / "stderr").open("w") as stderr:
        started = time.monotonic()
        program = subprocess.Popen(
            [peer.program, *peer.arguments(PROMPT)],
            cwd=work,
            env=env,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
    sampled_bytes = watch(program.pid, tree, SIGNALS.get(workload))
    wall_s = time.monotonic() - started
    if workload in SIGNALS:
        time.sleep(2)
    is_sleep_left = tree.has_sleep()
    mock.terminate()
    seen = json.loads(mock.communicate()[0])
    cpu_s, largest_bytes = tree.end()

    if not (place / "warm").exists():
        # cp, unlike shutil, can copy the sockets that some peers leave.
        subprocess.run(["cp", "-a", home, place / "warm"], check=True)
    is_done = ANSWER in (place / "stdout").read_text() and seen["verified"] == size
    return {
        "wall_s": wall_s,
        "cpu_s": cpu_s,
        "peak_mib": max(sampled_bytes, largest_bytes) / 2**20,
        "is_right": not is_sleep_left if workload in SIGNALS else is_done,
        **seen,
    }


if __name__ == "__main__":
    if any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex()):
        sys.exit("this must run in a network namespace of its own; use compare.py")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # So that the program never inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(
        json.dumps(
            measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
        )
    )
