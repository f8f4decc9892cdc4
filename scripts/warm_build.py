"""Checks that a worktree's first build compiles only what its agent has changed.

Usage: python3 scripts/warm_build.py PATH_TO_MUSHER
Needs Linux, git and cargo. It puts Musher's own source among 100,000 other files, and builds the
kernel there. Then each of five children builds it in a worktree, edits it and builds it again.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from large_repository import repository, shell
from scripted import Model, expect, project

SESSIONS = 5
BUILD = "cargo build --offline -p musher-kernel"
# By name: the command, and the crates that it should compile.
STEPS = {
    "first build": (BUILD, []),
    "after an edit": (
        f"echo >>crates/musher-kernel/src/lib.rs; {BUILD}",
        ["musher-kernel"],
    ),
}

outputs: dict[str, list[tuple[float, str]]] = {name: [] for name in STEPS}


class Script(Model):
    replied_at = 0.0

    def reply(self, heard: list[str], has_result: bool) -> None:
        if "Build it" in heard[0]:
            self.child()
        elif self.turn == 0:
            self.call("delegate_task", goal="Build it", isolation="worktree")
        elif self.turn == 1:
            child = re.findall(r"sa-\w+", self.last_text)[0]
            self.call("merge_subagent", subagent_id=child, discard=True)
        else:
            self.say("Done.")

    def child(self) -> None:
        names = list(STEPS)
        if self.turn > 0:
            took_s = time.perf_counter() - Script.replied_at
            outputs[names[self.turn - 1]].append((took_s, self.last_text))
        Script.replied_at = time.perf_counter()
        if self.turn < len(names):
            self.call("bash", command=STEPS[names[self.turn]][0])
        else:
            self.say("Done.")


def main() -> None:
    tools = {
        "PATH": os.environ["PATH"],
        "CARGO_HOME": os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    }
    with project(Path(sys.argv[1]), Script) as place:
        workspace = repository(100_000)
        shell(Path(__file__).parents[1], f"git archive HEAD | tar -xC '{workspace}'")

        def run(*command: str | Path) -> None:
            env, nothing = place.env | tools, subprocess.DEVNULL
            subprocess.run(
                command,
                cwd=workspace,
                env=env,
                stdin=nothing,
                capture_output=True,
                check=True,
            )

        began = time.perf_counter()
        run(*BUILD.split())
        print(f"the parent's cold build: {time.perf_counter() - began:.1f} s")
        for _ in range(SESSIONS):
            run(place.musher, "run", "--mode", "auto", "Delegate")
    for name, (_, crates) in STEPS.items():
        times, texts = zip(*outputs[name], strict=True)
        expect([it for it in texts if "Finished" not in it], [])
        expect(
            [re.findall(r"Compiling (\S+)", it) for it in texts], [crates] * SESSIONS
        )
        middle = statistics.median(times)
        print(f"{name}: {middle:.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
