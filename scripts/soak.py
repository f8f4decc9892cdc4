"""Keeps one Musher at work under random steers, stops, kills and provider outages.

Usage: python3 scripts/soak.py PATH_TO_MUSHER [MINUTES [SEED]]
Needs Linux and git. It fails if a round hangs or leaves anything, or if memory, descriptors,
processes or disk grow. The seed fixes what is done; the system still decides the timing.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from random import Random
from statistics import median

from scripted import PATIENCE_S, Json, Model, Project, expect, project

SHARE_OF_A_CORE = 0.2
MIN_ROUNDS = 12
# How far the last third of the samples may lie above the middle third.
SLACK = {
    "memory_kb": 2048,
    "descriptors": 1,
    "threads": 4,
    "files": 3,
    "disk_kb": 512,
}
COMMANDS = [
    "echo $RANDOM > {name}.txt",
    "echo $RANDOM > shared.txt",
    "echo $RANDOM > {name}.txt && git add -A && git status --short",
    "mkdir -p target && seq 20000 > target/out",
    "seq 200000; exit 3",
    "sleep 1",
    "setsid sleep 600 & echo started",
    "trap '' TERM; sleep 2",
    "timeout 0.3 sh -c 'while :; do :; done'",
]


class Script(Model):
    """A root that delegates and merges, and children that write files and run commands."""

    outage_until = 0.0

    def do_POST(self) -> None:
        with suppress(ConnectionError, json.JSONDecodeError):
            if time.monotonic() < Script.outage_until:
                self.send_error(503)
            else:
                super().do_POST()

    def reply(self, heard: list[str], has_result: bool) -> None:
        role, seed, name = re.findall(r"(Lead|Work) on (\S+) as (\w+)", str(heard))[0]
        dice = Random(f"{seed} {name} {self.turn}")
        if role == "Work" and self.turn < 3:
            self.work(dice, name)
        elif role == "Work":
            self.say("Done.")
        elif self.turn == 0:
            self.work(dice, name)
        elif self.turn == 1:
            tasks = [{"goal": f"Work on {seed} as w{it}"} for it in range(3)]
            for task in tasks[: dice.randint(1, 3)]:
                task.update(isolation="worktree", verify="test -e shared.txt")
            self.call("delegate_task", tasks=tasks)
        elif apart := re.findall(r"musher/(sa-\w+)", str(self.results[:2]))[
            self.turn - 2 :
        ]:
            self.call("merge_subagent", subagent_id=apart[0])
        else:
            self.say("Done.")

    def work(self, dice: Random, name: str) -> None:
        match dice.randrange(8):
            case 0:
                self.call("write", path=f"{name}.md", content=str(dice.random()))
            case 1:
                self.call("bash", command="sleep 600", background=True)
            case _:
                self.call("bash", command=dice.choice(COMMANDS).format(name=name))


class Gateway:
    """The Musher that lives through the whole soak."""

    def __init__(self, place: Project) -> None:
        self.process = subprocess.Popen(
            [place.musher, "gateway"],
            cwd=place.workspace,
            env=place.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.replies: SimpleQueue[Json] = SimpleQueue()
        self.children: list[str] = []
        self.faults: list[Json] = []
        self.refusal: Json | None = None
        self.is_idle = threading.Event()
        threading.Thread(target=self.listen, daemon=True).start()

    def close(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE_S)

    def listen(self) -> None:
        assert self.process.stdout
        for frame in map(json.loads, self.process.stdout):
            match frame.get("params"):
                case None:
                    self.replies.put(frame)
                case {"type": "subagent.start", "agent_id": child}:
                    self.children.append(child)
                case {"type": "tree.idle"}:
                    self.is_idle.set()
                case {"type": "error"}:
                    self.faults.append(frame)

    def call(self, method: str, **params: object) -> Json:
        """Gives nothing for a refusal, since any agent may have ended meanwhile."""
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        try:
            reply = self.replies.get(timeout=PATIENCE_S)
        except Empty:
            sys.exit(f"{method} hangs")
        if reply.get("error", {}).get("data", {}).get("reason") == "internal":
            self.faults.append(reply)
        self.refusal = reply.get("error")
        result: Json = reply.get("result", {})
        return result


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            parent = Path(f"/proc/{pid}/stat").read_bytes().split(b")")[-1].split()[1]
            children.setdefault(int(parent), []).append(int(pid))
    found = children.pop(ancestor, [])
    for each in found:
        found += children.pop(each, [])
    return found


def survivors(place: Project, gateway: Gateway) -> list[str]:
    """The processes that Musher has started, found also if they have lost their parent."""
    pids, mark = set(descendants(gateway.process.pid)), place.env["HOME"].encode()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"HOME=" + mark in (folder / "environ").read_bytes().split(b"\0"):
                pids.add(int(folder.name))
    lines = []
    for pid in pids - {gateway.process.pid}:
        with suppress(OSError):
            lines.append(f"{pid} {Path(f'/proc/{pid}/cmdline').read_text()!r}")
    return lines


def disturb(gateway: Gateway, session: str, dice: Random) -> None:
    child = dice.choice([*gateway.children, None])
    whom = {"session_id": session, "subagent_id": child}
    match dice.randrange(10):
        case 0 | 1 | 2:
            gateway.call("agent.steer", **whom, text="Go on.", now=dice.random() < 0.5)
        case 3 | 4:
            gateway.call("agent.stop", **whom)
        case 5 | 6:
            Script.outage_until = time.monotonic() + dice.uniform(0.2, 2)
        case _:
            # Any of a command's processes or keepers, or one of Musher's own git commands.
            for pid in dice.choices(descendants(gateway.process.pid) or [0]):
                with suppress(ProcessLookupError):
                    if pid:
                        os.kill(pid, signal.SIGKILL)


def crash_another(place: Project, prompt: str, dice: Random) -> None:
    """Kills a second Musher with the same home in the middle of its work."""
    with subprocess.Popen(
        [place.musher, "run", prompt],
        cwd=place.workspace,
        env=place.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as other:
        time.sleep(dice.uniform(0, 2))
        other.kill()


def finish(gateway: Gateway, session: str, dice: Random) -> None:
    """Disturbs a session until it is idle, then clears up as a user would."""
    for _ in range(dice.randrange(6)):
        if not gateway.is_idle.wait(dice.uniform(0, 1.5)):
            disturb(gateway, session, dice)
    if not gateway.is_idle.wait(3 * PATIENCE_S):
        sys.exit(f"it hangs: {gateway.call('subagent.list', session_id=session)}")
    for child in gateway.children:
        gateway.call(
            "subagent.merge", session_id=session, subagent_id=child, discard=True
        )
    if dice.random() < 0.3:
        gateway.call("session.undo", session_id=session)
    gateway.call("session.close", session_id=session)


def play(place: Project, gateway: Gateway, seed: str) -> None:
    dice, prompt = Random(seed), f"Lead on {seed} as root"
    gateway.children.clear()
    gateway.is_idle.clear()
    if dice.random() < 0.25:
        crash_another(place, prompt, dice)
    else:
        session = gateway.call("session.create")["session_id"]
        gateway.call("prompt.submit", session_id=session, text=prompt)
        finish(gateway, session, dice)
    for stored in gateway.call("session.list")["sessions"]:
        session = stored["id"]
        gateway.children.clear()
        gateway.is_idle.clear()
        if stored["status"] in ("suspended", "running"):
            resumed = gateway.call("session.resume", session_id=session, after_seq=0)
            if not resumed:
                sys.exit(f"{stored} cannot be resumed: {gateway.refusal}")
            if not resumed["running"]:
                gateway.is_idle.set()
            finish(gateway, session, dice)
        run(place, place.musher, "sessions", "delete", session)


def run(place: Project, *words: str | Path) -> str:
    return subprocess.check_output(
        words, cwd=place.workspace, env=place.env, encoding="utf-8", timeout=PATIENCE_S
    )


def stored_files(place: Project) -> list[Path]:
    """Without git's objects, which git collects, and saved copies, which last a month."""
    everything = place.workspace.parent.rglob("*")
    return [it for it in everything if not re.search(r"/objects/|\.kept", str(it))]


def sample(place: Project, gateway: Gateway) -> dict[str, int]:
    process, files = Path(f"/proc/{gateway.process.pid}"), stored_files(place)
    sizes = 0
    for file in files:
        with suppress(FileNotFoundError):
            # SQLite's log grows to 4 MB, and is then used again.
            sizes += 0 if file.name.endswith("-wal") else file.lstat().st_size
    return {
        "memory_kb": int(
            (process / "status").read_text().split("RssAnon:")[1].split()[0]
        ),
        "descriptors": len(os.listdir(process / "fd")),
        "threads": len(os.listdir(process / "task")),
        "files": len(files),
        "disk_kb": sizes >> 10,
    }


def cpu_s(gateway: Gateway) -> float:
    ticks = Path(f"/proc/{gateway.process.pid}/stat").read_text().split(")")[-1].split()
    return sum(os.times()[:4]) + sum(map(int, ticks[11:15])) / os.sysconf("SC_CLK_TCK")


def set_up(place: Project) -> None:
    temporary, config = (
        place.workspace.with_name("tmp"),
        Path(place.env["MUSHER_HOME"], "config.toml"),
    )
    temporary.mkdir()
    place.env.update(PATH=os.environ["PATH"], TMPDIR=str(temporary))
    config.write_text(config.read_text().replace("'ask'", "'auto'"))
    files = {".gitignore": "target\n", "shared.txt": "", "target/out": "built"}
    for name, text in files.items():
        (place.workspace / name).parent.mkdir(exist_ok=True)
        (place.workspace / name).write_text(text)
    run(place, "git", "init", "-q")
    run(place, "git", "add", "-A")
    run(place, "git", "-c", "user.name=A", "-c", "user.email=a@b", "commit", "-m", "A")


def soak(place: Project, gateway: Gateway, minutes: float, seed: str) -> None:
    samples: list[dict[str, int]] = []
    began = time.monotonic()
    while time.monotonic() < began + 60 * minutes or len(samples) < MIN_ROUNDS:
        play(place, gateway, f"{seed}-{len(samples)}")
        deadline = time.monotonic() + PATIENCE_S
        while survivors(place, gateway) and time.monotonic() < deadline:
            time.sleep(0.2)
        expect((survivors(place, gateway), gateway.faults), ([], []))
        time.sleep(max(0, began + cpu_s(gateway) / SHARE_OF_A_CORE - time.monotonic()))
        samples.append(sample(place, gateway))
        print(
            f"{time.monotonic() - began:.0f} s, round {len(samples)}: {samples[-1]}",
            flush=True,
        )

    third, faults = len(samples) // 3, []
    for name, slack in SLACK.items():
        middle = median(it[name] for it in samples[third : 2 * third])
        last = median(it[name] for it in samples[-third:])
        print(f"{name}: {middle} in the middle third, {last} in the last")
        if last > middle + slack:
            faults.append(f"{name} grew")
    leftover = re.compile(
        r"/worktrees/(sa-|\.frozen/)|/tmp/[^/]+/tmp/|scratch-|\.musher-"
    )
    faults += filter(leftover.search, map(str, stored_files(place)))
    faults += run(place, "git", "for-each-ref", "refs/musher/sa-*").splitlines()
    expect(faults, [])


def main(musher: str, minutes: str = "60", seed: str = "1") -> None:
    with project(Path(musher), Script) as place:
        set_up(place)
        with closing(Gateway(place)) as gateway:
            soak(place, gateway, float(minutes), seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
