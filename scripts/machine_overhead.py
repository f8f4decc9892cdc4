"""Measures what another machine adds to a tool call, and what each workspace there costs the coordinator.

Usage: python3 scripts/machine_overhead.py PATH_TO_MUSHER [CHILDREN...]
Needs Linux, git and sshd. Give it a release build. It fails if a call costs a round trip plus 5 ms.

The machine is an sshd on loopback, and the repository has 2,000 files. A call's time runs from one
model request to the next. What is added is the difference from the same call in a local worktree.
The coordinator's memory and processor time are those of Musher's process and its ssh clients.
"""

import os
import re
import statistics
import sys
import threading
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from machine_beds import bed_of
from machines_with_engines import doctor, furnish, start
from scripted import Json, Model, Project, expect, project

FILES = 2000
CALLS = 150
CALLS_UNDER_LOAD = 30
LIMIT_MS = 5
# Calls that are all the same would be taken for a loop.
TOOLS: dict[str, Callable[[int], Json]] = {
    "read": lambda turn: {"path": f"folder-0/file-{turn % 50}"},
    "write": lambda turn: {"path": f"new-{turn}", "content": "x" * 2000},
    "bash": lambda turn: {"command": f"echo {turn} >changed"},
}

requested_at: list[float] = []
# Every child and the measurer meet here, before the first call and after the last.
meeting = threading.Barrier(1)


class Script(Model):
    def reply(self, heard: list[str], has_result: bool) -> None:
        role, tool, count = heard[0].split()[:3]
        if role == "lead" and self.turn == 0:
            task = {"goal": f"{'alone' if count == '0' else 'crowd'} {tool} {count}"}
            tasks = [task] * max(int(count), 1)
            self.call("delegate_task", isolation="worktree", tasks=tasks)
            return
        calls = {"lead": 0, "alone": CALLS, "crowd": CALLS_UNDER_LOAD}[role]
        if role == "alone":
            requested_at.append(time.perf_counter())
        if role == "crowd" and self.turn in (0, calls):
            meeting.wait()
            meeting.wait()
        if self.turn < calls:
            self.call(tool, **TOOLS[tool](self.turn))
        else:
            self.say("Done.")


def call_ms(place: Project, tool: str, *options: str) -> float:
    requested_at.clear()
    start(place, "run", *options, f"lead {tool} 0").communicate()
    expect(len(requested_at), CALLS + 1)
    return 1000 * statistics.median(b - a for a, b in pairwise(requested_at))


def usage(pid: int) -> tuple[float, float, int]:
    """The processor seconds, MiB and processes of `pid` and its descendants."""
    process = Path(f"/proc/{pid}")
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    kib = (process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(kib) / 1024, 1
    children = " ".join(it.read_text() for it in process.glob("task/*/children"))
    seconds, mib, count = zip(own, *(usage(int(it)) for it in children.split()))
    return sum(seconds), sum(mib), sum(count)


def crowd(place: Project, children: int) -> None:
    global meeting
    meeting = threading.Barrier(children + 1, timeout=1800)
    keys = "machines.lab.slots", "limits.max_concurrent_children", "limits.max_agents"
    keys_set = [f"--set={it}={children}" for it in keys]
    keys_set.append(f"--set=providers.mock.max_concurrent_requests={children}")
    began = time.perf_counter()
    with start(
        place, "run", "--machine=lab", *keys_set, f"lead write {children}"
    ) as run:
        samples = []
        for _ in range(2):
            meeting.wait()
            samples.append((time.perf_counter(), *usage(run.pid)))
            meeting.wait()
        run.communicate()
    expect(run.returncode, 0)
    (ready, before_s, _, _), (done, after_s, mib, processes) = samples
    calls = children * CALLS_UNDER_LOAD
    print(
        f"{children:4} children: ready in {ready - began:.1f} s, {calls / (done - ready):.0f} calls/s;"
        f" coordinator: {1000 * (after_s - before_s) / calls:.2f} ms of processor per call,"
        f" {mib:.0f} MiB, {processes} processes"
    )


def main() -> None:
    with bed_of("ssh") as bed, project(Path(sys.argv[1]), Script) as place:
        for number in range(FILES):
            folder = place.workspace / f"folder-{number // 50}"
            folder.mkdir(exist_ok=True)
            (folder / f"file-{number}").write_text(f"{number}\n")
        furnish(place, bed)
        round_trip = float(re.findall(r"round trip (\S+) ms", doctor(place))[0])
        print(f"round trip: {round_trip:.1f} ms")
        misses = []
        for tool in TOOLS:
            here, there = call_ms(place, tool), call_ms(place, tool, "--machine=lab")
            added = there - here - round_trip
            print(
                f"{tool:5} {here:5.1f} ms here, {there:5.1f} ms there: a round trip {added:+.1f} ms"
            )
            misses += [tool] * (added >= LIMIT_MS)
        for children in map(int, sys.argv[2:] or ["16", "64"]):
            crowd(place, children)
    expect(misses, [])


if __name__ == "__main__":
    main()
