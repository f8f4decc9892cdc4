"""Measures how soon `run --detach` returns, and an idle background session's CPU use, on Linux.

Usage: python3 scripts/background_idle.py target/release/musher
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from interface_idle import scheduled
from scripted import PATIENCE_S, Model, Project, expect, project

STARTS = 10
# Longer than the watchdog's period, so that a further round would show.
IDLE_S = 35


class Script(Model):
    def reply(self, heard: list[str], has_result: bool) -> None:
        if "Ask" in heard[0] and not has_result:
            self.call("ask", question="Which one?")
        else:
            self.say("Done.")


def musher(place: Project, *arguments: str) -> str:
    return subprocess.run(
        [place.musher, *arguments],
        cwd=place.workspace,
        env=place.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE_S,
        check=True,
    ).stdout.strip()


def main() -> None:
    with project(Path(sys.argv[1]), Script) as place:
        times = []
        for _ in range(STARTS):
            began = time.perf_counter()
            session = musher(place, "run", "--detach", "Answer")
            times.append((time.perf_counter() - began) * 1000)
            expect(musher(place, "wait", session), "Done.")
        print(f"run --detach returns after: median {statistics.median(times):.1f} ms")

        session = musher(place, "run", "--detach", "Ask")
        try:
            time.sleep(1)
            [live] = json.loads(musher(place, "ps", "--json"))["sessions"]
            expect(live["status"], "waiting")
            # The watchdog looks once more, after 30 s. Spare threads have ended by then.
            time.sleep(32)
            before = scheduled(live["pid"])
            time.sleep(IDLE_S)
            after = scheduled(live["pid"])
        finally:
            musher(place, "stop", session)
        used_ms, wakes = (after[0] - before[0]) / 1e6, after[1] - before[1]
        print(f"waiting for {IDLE_S} s: {used_ms:.3f} ms of CPU, {wakes} wake-ups")


if __name__ == "__main__":
    main()
