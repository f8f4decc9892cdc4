"""Checks that a call costs little more in a large repository than in a small one.

Usage: python3 scripts/call_scaling.py PATH_TO_MUSHER [FILES [THINKING_S]]
Needs Linux and git. Give it a release build. It compares 2,000 files with FILES, or 100,000.

A call's time runs from the model's reply to the next request. Each session is the first in its
repository, and the model thinks for THINKING_S seconds, or 1, before its first reply.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

from large_repository import COUNTER, repository
from scripted import Json, Model, Project, expect, project

SIZES = (2000, int(sys.argv[2]) if sys.argv[2:] else 100_000)
THINKING_S = float(sys.argv[3]) if sys.argv[3:] else 1
RUNS = 50
MAX_RATIO = 2
MAX_FIRST_MS = 1000
RULES = {"no rules": [], "a rule": ["read(.env*)"]}

Call = tuple[str, str, Json]


def calls() -> list[Call]:
    """Each with the name under which it is reported."""

    def edit(name: str, at: int) -> Call:
        old, new = f"count-{at}-", f"count-{at + 1}-"
        return name, "edit", {"path": COUNTER, "old_string": old, "new_string": new}

    def bash(name: str, command: str) -> Call:
        return name, "bash", {"command": f"{command} && echo fine"}

    return [
        ("read", "read", {"path": COUNTER}),
        edit("first edit", 0),
        bash("first command", "ln part-0/folder-0/file-1 link"),
        *(edit("edit", at + 1) for at in range(RUNS)),
        *(bash("command", f"echo {at} >>log") for at in range(RUNS)),
        *(bash("hard link", f"echo {at} >>link") for at in range(RUNS)),
    ]


CALLS = calls()
waits_ms: dict[str, list[float]] = {}
failures: list[str] = []


class Script(Model):
    replied_at = 0.0

    def reply(self, heard: list[str], has_result: bool) -> None:
        if self.turn == 0:
            time.sleep(THINKING_S)
        else:
            name, tool, _ = CALLS[self.turn - 1]
            wait_ms = 1000 * (time.perf_counter() - Script.replied_at)
            waits_ms.setdefault(name, []).append(wait_ms)
            if tool == "bash" and not self.results[-1].startswith("fine"):
                failures.append(self.results[-1])
        Script.replied_at = time.perf_counter()
        if self.turn == len(CALLS):
            self.say("Done.")
        else:
            _, tool, arguments = CALLS[self.turn]
            self.call(tool, **arguments)


def start(place: Project, *arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [place.musher, "--mode", "auto", *arguments],
        cwd=place.workspace,
        env=place.env | {"PATH": os.environ["PATH"]},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def by_run(place: Project) -> None:
    start(place, "run", "Work").communicate()


def by_gateway(place: Project) -> None:
    with start(place, "gateway") as gateway:
        assert gateway.stdout

        def send(method: str, **params: object) -> None:
            frame = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(frame), file=gateway.stdin, flush=True)

        send("session.create")
        for frame in map(json.loads, gateway.stdout):
            if frame.get("id") == "session.create":
                session = frame["result"]["session_id"]
                send("prompt.submit", session_id=session, text="Work")
            elif frame.get("params", {}).get("type") == "tree.idle":
                break
        gateway.communicate()


FRONT_ENDS = {"run": by_run, "gateway": by_gateway}


def measure(front_end: str, rules: str, files: int) -> dict[str, list[float]]:
    waits_ms.clear()
    with project(Path(sys.argv[1]), Script) as place:
        place.workspace = repository(files)
        (place.workspace / ".env").write_text("DEBUG=1\n")
        with Path(place.env["MUSHER_HOME"], "config.toml").open("a") as config:
            config.write(f"[permissions]\ndeny = {RULES[rules]}\n")
        FRONT_ENDS[front_end](place)
        expect((place.workspace / COUNTER).read_text(), f"count-{RUNS + 1}-end\n")
    expect((sum(map(len, waits_ms.values())), failures), (len(CALLS), []))
    return dict(waits_ms)


def spread(samples: list[float]) -> str:
    low, middle, high = statistics.quantiles(samples, n=4)
    return f"{middle:.1f} ms ({low:.1f} to {high:.1f})"


def main() -> None:
    print(f"Medians and quartiles at {SIZES[0]} files, then at {SIZES[1]}")
    misses = []
    for front_end, rules in product(FRONT_ENDS, RULES):
        small, large = (measure(front_end, rules, files) for files in SIZES)
        case = f"{front_end}, {rules}"
        # The read, the edit and the command come at once, so any of them may be the one to wait.
        first_ms = [
            sum(waits[name][0] for name in ("read", "first edit", "first command"))
            for waits in (small, large)
        ]
        print(
            f"{case}, the first three calls: {first_ms[0]:.0f} ms, {first_ms[1]:.0f} ms"
        )
        if first_ms[1] >= MAX_FIRST_MS:
            misses.append(f"{case}, first")
        for name in ("edit", "command", "hard link"):
            ratio = statistics.median(large[name]) / statistics.median(small[name])
            figures = f"{spread(small[name])}, {spread(large[name])}, {ratio:.1f}x"
            print(f"{case}, {name}: {figures}", flush=True)
            if ratio > MAX_RATIO:
                misses.append(f"{case}, {name}")
    expect(misses, [])


if __name__ == "__main__":
    main()
