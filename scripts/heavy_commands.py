"""Checks that heavy commands share the machine, on real processes.

Usage: python3 scripts/heavy_commands.py PATH_TO_MUSHER [MEGABYTES]
Needs Linux. It holds Musher to one core, where seven commands never stop computing. With MEGABYTES,
forty children each fill that much memory instead, and it reports the most that they held together.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from scripted import PATIENCE_S, Model, Project, expect, project
from soak import Gateway, descendants, set_up

SPINNERS, PLACES = 7, 4


class Script(Model):
    command, count = "until [ -e over ]; do :; done", SPINNERS

    def reply(self, heard: list[str], has_result: bool) -> None:
        if "Be quick" in self.last_text:
            self.call("bash", command="touch quick")
        elif self.turn > 0:
            self.say("Done.")
        elif "Lead" in str(heard):
            self.call("delegate_task", tasks=[{"goal": "Work"}] * Script.count)
        else:
            self.call("bash", command=Script.command)


def until(is_reached: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 5 * PATIENCE_S
    while not is_reached():
        if time.monotonic() > deadline:
            sys.exit(f"expected {what}")
        time.sleep(0.1)


def statuses(gateway: Gateway) -> list[str]:
    found = []
    for pid in descendants(gateway.process.pid):
        with suppress(OSError):
            found.append(Path(f"/proc/{pid}/status").read_text())
    return found


def check_cores(gateway: Gateway, session: str, workspace: Path) -> None:
    def paused() -> list[str]:
        children = gateway.call("subagent.list", session_id=session)["subagents"]
        return [it["subagent_id"] for it in children if "command's turn" in str(it)]

    def stopped_processes() -> int:
        return sum("T (stopped)" in it for it in statuses(gateway))

    until(lambda: len(paused()) == SPINNERS - PLACES, "some to be shown waiting")
    until(lambda: stopped_processes() == SPINNERS - PLACES, "their processes to stop")
    steered, stopped = paused()[:2]
    gateway.call(
        "agent.steer",
        session_id=session,
        subagent_id=steered,
        text="Be quick",
        now=True,
    )
    until((workspace / "quick").exists, "a quick command to pass")
    reply = gateway.call("agent.stop", session_id=session, subagent_id=stopped)
    expect((reply, len(paused())), ({"status": "interrupted"}, 1))
    (workspace / "over").touch()
    until(gateway.is_idle.is_set, "the last to get its turn")


def check_memory(gateway: Gateway) -> None:
    def kilobytes(text: str, name: str) -> int:
        return int((text.partition(name)[2] or "0").split()[0])

    available = kilobytes(Path("/proc/meminfo").read_text(), "MemAvailable:")
    held, began = [0], time.monotonic()

    def is_over() -> bool:
        held.append(sum(kilobytes(it, "RssAnon:") for it in statuses(gateway)))
        return gateway.is_idle.is_set()

    until(is_over, "all to end")
    took_s = time.monotonic() - began
    print(f"at most {max(held) >> 10} of {available >> 10} MiB, in {took_s:.0f} s")


def allow_forty(place: Project) -> None:
    set_up(place)
    with Path(place.env["MUSHER_HOME"], "config.toml").open("a") as config:
        config.write("[limits]\nmax_concurrent_children = 40\n")


def main(musher: str, megabytes: str = "") -> None:
    if megabytes:
        fill = f"import time; held = b'x' * ({megabytes} << 20); time.sleep(3)"
        Script.command, Script.count = f'{sys.executable} -c "{fill}"', 40
    else:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with project(Path(musher), Script) as place:
        allow_forty(place)
        with closing(Gateway(place)) as gateway:
            session = gateway.call("session.create")["session_id"]
            gateway.call("prompt.submit", session_id=session, text="Lead")
            if megabytes:
                check_memory(gateway)
            else:
                check_cores(gateway, session, place.workspace)
            expect(gateway.faults, [])


if __name__ == "__main__":
    main(*sys.argv[1:])
