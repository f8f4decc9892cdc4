"""Runs children on real engines: twenty with one worker killed, then a stop and a `kill -9` with some still queued.

Usage: python3 scripts/machines_with_engines.py PATH_TO_MUSHER KIND...    See machine_beds.py for the kinds.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

from machine_beds import Bed, bed_of, wait_until
from scripted import TOKEN, Model, Project, expect, project

CHILDREN = 20
VICTIM = "work 7"
# More than Slurm and Kubernetes have room for.
IDLERS = 14

heard_by_victim: list[str] = []


class Script(Model):
    def reply(self, heard: list[str], has_result: bool) -> None:
        goal = heard[0].splitlines()[0]
        if goal == "work":
            self.lead()
        elif goal == "idle":
            self.call("delegate_task", machine="lab", tasks=[{"goal": "rest"}] * IDLERS)
        elif goal == "rest":
            self.call("bash", command="touch resting; sleep 600")
        else:
            self.work(goal, goal.split()[1])

    def lead(self) -> None:
        if self.turn == 0:
            check = "grep -q second {0}.txt && test -f built/ready"
            tasks = [
                {"goal": f"work {it}", "verify": check.format(it)}
                for it in range(CHILDREN)
            ]
            self.call("delegate_task", machine="lab", tasks=tasks)
        elif self.turn <= CHILDREN:
            result = json.loads(self.results[0])["results"][self.turn - 1]
            self.call("merge_subagent", subagent_id=result["subagent_id"])
        else:
            self.say("Done.")

    def work(self, goal: str, number: str) -> None:
        if self.turn == 0:
            self.call("write", path=f"{number}.txt", content="first\n")
        elif self.turn == 1:
            self.call("bash", command=f"cat shared.txt >>{number}.txt")
        elif self.turn == 2 and goal == VICTIM:
            self.call("bash", command="touch half-way; sleep 600")
        elif self.turn == 3 and goal == VICTIM:
            heard_by_victim.append(self.results[-1])
            self.call("read", path=f"{number}.txt")
        else:
            self.say("Done.")


def workers(bed: Bed) -> dict[Path, int]:
    """The folder of each of this bed's workers, which holds it open, and its process id."""
    found: dict[Path, int] = {}
    # Unlike `Path.glob`, this one passes over a folder that goes meanwhile.
    paths = [
        *glob(f"{bed.work}/musher-workspace-*"),
        *glob(f"{bed.work}/*/musher-workspace-*"),
    ]
    folders = {Path(it).name: Path(it) for it in paths}
    for process in map(Path, glob("/proc/[0-9]*")):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().endswith(b"workspace\0--stdio\0"):
                held = {it.readlink().name for it in (process / "fd").iterdir()}
                found |= {
                    folders[it]: int(process.name) for it in held & folders.keys()
                }
    return found


def marked(bed: Bed, name: str) -> list[int]:
    """The workers whose workspaces have a file of this name."""
    has_mark = "files/workspace/" + name
    return [pid for folder, pid in workers(bed).items() if (folder / has_mark).exists()]


def start(place: Project, *words: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [place.musher, *words],
        cwd=place.workspace,
        env=place.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=(place.workspace.parent / "progress").open("w"),
        text=True,
    )


def expect_nothing_left(bed: Bed, pids: list[int]) -> None:
    def is_running(pid: int) -> bool:
        with suppress(OSError):
            return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
        return False

    wait_until("no worker runs", lambda: not any(map(is_running, pids)))
    wait_until("the engine has no job", lambda: not bed.jobs())
    wait_until("no file is left", lambda: not list(bed.work.iterdir()))


def twenty_children(bed: Bed, place: Project) -> None:
    with start(place, "run", "--json", "work") as run:
        try:
            deadline = time.monotonic() + 300
            while not (victims := marked(bed, "half-way")) and run.poll() is None:
                expect(time.monotonic() < deadline, True)
                time.sleep(0.2)
            for pid in victims:
                variables = Path(f"/proc/{pid}/environ").read_bytes()
                expect(TOKEN.encode() in variables, False)
                os.kill(pid, signal.SIGKILL)
            agents = json.loads(run.communicate(timeout=300)[0])["agents"]
        finally:
            run.kill()
    endings = [(it["status"], it.get("error")) for it in agents]
    expect(endings, [("completed", None)] * CHILDREN)
    expect([it["verify"]["passed"] for it in agents], [True] * CHILDREN)
    expect(["was lost" in it for it in heard_by_victim], [True])
    heard_by_victim.clear()
    for number in range(CHILDREN):
        expect((place.workspace / f"{number}.txt").read_text(), "first\nsecond\n")
    expect_nothing_left(bed, [])


def cut_off(bed: Bed, place: Project, by: signal.Signals) -> None:
    def is_queued() -> bool:
        return "pending" in "".join(bed.jobs()).lower() or not bed.listing

    with start(place, "run", "idle") as run:
        try:
            wait_until("a child rests", lambda: marked(bed, "resting"))
            wait_until("a child is queued", is_queued)
            pids = list(workers(bed).values())
            run.send_signal(by)
            run.wait(60)
        finally:
            run.kill()
    expect_nothing_left(bed, pids)


def doctor(place: Project, *settings: str) -> str:
    options = [f"--set=machines.lab.{it}" for it in settings]
    checks = json.loads(start(place, "doctor", "--json", *options).communicate()[0])
    first = next(it for it in checks["checks"] if it["check"] == "machine")
    return f"{first['status']}: {first['message']}"


def furnish(place: Project, bed: Bed) -> None:
    """Gives the project the bed's machine, and a repository."""
    place.env |= bed.env
    config = Path(place.env["MUSHER_HOME"], "config.toml")
    own = config.read_text().replace("mode = 'ask'", "lsp = false")
    limits = f"[limits]\nmax_concurrent_children = {CHILDREN}\n"
    setup = "[worktree]\nsetup = 'mkdir built && touch built/ready'\n"
    config.write_text(f"{own}{limits}{setup}{bed.toml()}slots = {CHILDREN}\n")
    (place.workspace / "shared.txt").write_text("second\n")
    (place.workspace / ".gitignore").write_text("built\n")
    commit = (
        "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm first"
    )
    subprocess.run(
        ["sh", "-ec", commit], cwd=place.workspace, env=place.env, check=True
    )


def check(musher: Path, kind: str) -> None:
    # Nothing listens on it.
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    wrong_port = ["-Fnone", f"-p{closed.getsockname()[1]}", "-oHostName=127.0.0.1"]
    mistake, cause = {
        "ssh": (f"ssh_args={wrong_port}", "refused"),
        "kubernetes": ("image=missing", "ImagePullBackOff: no such image"),
    }.get(kind, ("srun_args=--partition=none", "invalid partition"))
    with closed, bed_of(kind) as bed, project(musher, Script) as place:
        furnish(place, bed)
        if kind == "kubernetes":
            shutil.copy(musher, bed.folder / "musher")
        twenty_children(bed, place)
        if bed.listing:
            progress = (place.workspace.parent / "progress").read_text()
            expect("waits for a place on lab (" in progress, True)
        if kind != "kubernetes":
            expect(len(list(bed.folder.glob(".cache/musher/*"))), 1)
        if "host" in bed.table:
            expect("MaxStartups" in (bed.folder / "sshd.log").read_text(), False)
        for by in signal.SIGINT, signal.SIGKILL:
            cut_off(bed, place, by)
        print(found := doctor(place, *["image=bare"] * (kind == "kubernetes")))
        expect(found.startswith("ok: lab"), True)
        print(found := doctor(place, mistake))
        expect(found.startswith("error: lab") and cause in found, True)
        if kind.startswith("slurm"):
            print(found := doctor(place, "srun_args=--cpus-per-task=99"))
            expect("can never start" in found, True)
        expect_nothing_left(bed, [])


def main() -> None:
    for kind in sys.argv[2:]:
        began = time.monotonic()
        check(Path(sys.argv[1]), kind)
        print(f"{kind}: passed in {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
