"""Measures the interface's time to its first frame, and its CPU use when idle, on Linux.

Usage: python3 scripts/interface_idle.py target/release/musher
"""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripted import Model, Project, project

STARTS = 30
IDLE_S = 10
PATIENCE_S = 30
END_OF_FRAME = b"\x1b[?2026l"


def await_frame(terminal: int, text: bytes = b"") -> None:
    """Reads up to the end of a frame that has `text`."""
    seen, deadline = b"", time.monotonic() + PATIENCE_S
    while END_OF_FRAME not in seen[seen.find(text) :] or text not in seen:
        if not select.select([terminal], [], [], max(0, deadline - time.monotonic()))[
            0
        ]:
            sys.exit(f"no frame came with {text!r}, but {seen[-2000:]!r}")
        seen += os.read(terminal, 1 << 16)


@contextmanager
def interface(place: Project) -> Iterator[tuple[int, int, float]]:
    """Gives the process's id, its terminal, and the seconds until its first whole frame."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    env = place.env | {"TERM": "xterm-256color"}
    began = time.perf_counter()
    with subprocess.Popen(
        [place.musher],
        stdin=slave,
        stdout=slave,
        stderr=slave,
        cwd=place.workspace,
        env=env,
    ) as process:
        try:
            await_frame(master)
            yield process.pid, master, time.perf_counter() - began
        finally:
            process.terminate()
    os.close(master)
    os.close(slave)


def scheduled(pid: int) -> tuple[int, int]:
    """The nanoseconds that the process and its children have run, and how often they were woken."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    family = [str(pid), *(child for it in lists for child in it.read_text().split())]
    threads = [
        it for one in family for it in Path(f"/proc/{one}/task").glob("*/schedstat")
    ]
    figures = [thread.read_text().split() for thread in threads]
    return sum(int(it[0]) for it in figures), sum(int(it[2]) for it in figures)


def main() -> None:
    with project(Path(sys.argv[1]), Model) as place:
        times = []
        for _ in range(STARTS):
            with interface(place) as (_, _, seconds):
                times.append(seconds * 1000)
        print(f"first frame, making the store: {times[0]:.1f} ms")
        later = times[1:]
        median = statistics.median(later)
        print(f"first frame, later: median {median:.1f} ms, max {max(later):.1f} ms")
        with interface(place) as (pid, _, _):
            # Spare threads end after ten seconds, and take their figures with them.
            time.sleep(12)
            before = scheduled(pid)
            time.sleep(IDLE_S)
            after = scheduled(pid)
        used_ms, wakes = (after[0] - before[0]) / 1e6, after[1] - before[1]
        print(f"idle for {IDLE_S} s: {used_ms:.3f} ms of CPU, {wakes} wake-ups")


if __name__ == "__main__":
    main()
