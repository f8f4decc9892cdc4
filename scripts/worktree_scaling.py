"""Checks that a worktree of a large repository is ready at once, and takes little disk.

Usage: python3 scripts/worktree_scaling.py PATH_TO_MUSHER [FILES]
Needs Linux and git. Give it a release build. The repository has 100,000 files unless FILES is given.

Each session starts one child, which edits a file and runs a command, and merges its work. Every
time runs from the model's reply to the next request. Only the first session starts with an empty home.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from large_repository import COUNTER, repository, shell
from scripted import Model, expect, project

FILES = int(sys.argv[2]) if sys.argv[2:] else 100_000
SESSIONS = 10
THINKING_S = 3
MAX_READY_S = 1

figures: dict[str, list[float]] = {}


def disk_mb(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


class Script(Model):
    home = Path()
    count = 0
    # What the last reply has set off, and when.
    awaited = ("", 0.0)

    def reply(self, heard: list[str], has_result: bool) -> None:
        name, since = Script.awaited
        figures.setdefault(name, []).append(time.perf_counter() - since)
        (self.child if "Edit the counter" in heard[0] else self.root)()

    def start(self, name: str, tool: str, **arguments: object) -> None:
        Script.awaited = name, time.perf_counter()
        self.call(tool, **arguments)

    def answer(self, name: str) -> None:
        Script.awaited = name, time.perf_counter()
        self.say("Done.")

    def root(self) -> None:
        if self.turn == 0:
            time.sleep(THINKING_S)
            task = {"goal": "Edit the counter", "isolation": "worktree"}
            self.start("ready, s", "delegate_task", **task)
        elif self.turn == 1:
            child = re.findall(r"sa-\w+", self.last_text)[0]
            self.start("merge, s", "merge_subagent", subagent_id=child)
        else:
            expect(json.loads(self.last_text)["applied"], [COUNTER])
            self.answer("")

    def child(self) -> None:
        old, new = f"count-{Script.count}-", f"count-{Script.count + 1}-"
        if self.turn == 0:
            edit = {"path": COUNTER, "old_string": old, "new_string": new}
            self.start("first edit, s", "edit", **edit)
        elif self.turn == 1:
            command = "cat part-0/folder-0/file-1"
            self.start("first command, s", "bash", command=command)
        else:
            expect(self.last_text, "1")
            size = disk_mb(Script.home / "worktrees")
            figures.setdefault("disk, MiB", []).append(size)
            self.answer("commit, s")


def main() -> None:
    with project(Path(sys.argv[1]), Script) as place:
        workspace, Script.home = repository(FILES), Path(place.env["MUSHER_HOME"])
        for Script.count in range(SESSIONS):
            subprocess.run(
                [place.musher, "run", "--mode", "auto", "Delegate"],
                cwd=workspace,
                env=place.env | {"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        expect((workspace / COUNTER).read_text(), f"count-{SESSIONS}-end\n")
        print(f"shared copy: {disk_mb(Script.home / 'layers/underlays'):.0f} MiB")
        began, plain = time.perf_counter(), Script.home / "plain"
        shell(workspace, f"git worktree add -q --detach {plain}")
        print(f"git worktree add: {time.perf_counter() - began:.2f} s")
        shell(workspace, f"git worktree remove {plain}")
    del figures[""]
    for name, (first, *later) in figures.items():
        middle, low, high = statistics.median(later), min(later), max(later)
        print(f"{name}: first {first:.2f}, then {middle:.2f} ({low:.2f} to {high:.2f})")
    expect(statistics.median(figures["ready, s"][1:]) < MAX_READY_S, True)


if __name__ == "__main__":
    main()
