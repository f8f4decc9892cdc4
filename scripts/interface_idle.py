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
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STARTS = 30
IDLE_S = 10
PATIENCE_S = 30
END_OF_FRAME = b"\x1b[?2026l"


@contextmanager
def interface(binary: Path, folder: str) -> Iterator[tuple[int, float]]:
    """Gives the process's id, and the seconds until its first whole frame."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    env = {"HOME": folder, "TERM": "xterm-256color", "MUSHER_MODEL": "ollama/unused"}
    began = time.perf_counter()
    with subprocess.Popen(
        [binary], stdin=slave, stdout=slave, stderr=slave, cwd=f"{folder}/work", env=env
    ) as process:
        try:
            seen = b""
            while END_OF_FRAME not in seen:
                if not select.select([master], [], [], PATIENCE_S)[0]:
                    sys.exit(f"no frame came, but {seen!r}")
                seen += os.read(master, 1 << 16)
            yield process.pid, time.perf_counter() - began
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
    binary = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "work").mkdir()
        times = []
        for _ in range(STARTS):
            with interface(binary, folder) as (_, seconds):
                times.append(seconds * 1000)
        print(f"first frame, making the store: {times[0]:.1f} ms")
        later = times[1:]
        median = statistics.median(later)
        print(f"first frame, later: median {median:.1f} ms, max {max(later):.1f} ms")
        with interface(binary, folder) as (pid, _):
            # Spare threads end after ten seconds, and take their figures with them.
            time.sleep(12)
            before = scheduled(pid)
            time.sleep(IDLE_S)
            after = scheduled(pid)
        used_ms, wakes = (after[0] - before[0]) / 1e6, after[1] - before[1]
        print(f"idle for {IDLE_S} s: {used_ms:.3f} ms of CPU, {wakes} wake-ups")


if __name__ == "__main__":
    main()
