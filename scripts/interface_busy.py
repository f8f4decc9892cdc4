"""Measures how soon the interface shows a key, while forty children each run a heavy command.

Usage: python3 scripts/interface_busy.py PATH_TO_MUSHER
Needs Linux and git. Each command is four processes that fill 100 MiB each and never stop computing.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from heavy_commands import Script, allow_forty, until
from interface_idle import await_frame, interface
from scripted import expect, project

KEYS = 200
PAUSE_S = 0.1
MAX_P99_MS = 100
WORKER = "import os; held = b'x' * (100 << 20)\nwhile not os.path.exists('over'): pass"


def type_keys(terminal: int, name: str) -> float:
    """Prints the waits, and gives their 99th percentile."""
    waits_ms = []
    for number in range(KEYS):
        # Nothing else on the screen is in this script.
        key = chr(ord("\N{CYRILLIC SMALL LETTER A}") + number % 32).encode()
        began = time.perf_counter()
        os.write(terminal, key)
        await_frame(terminal, key)
        waits_ms.append(1000 * (time.perf_counter() - began))
        os.write(terminal, b"\x7f")
        time.sleep(PAUSE_S)
    median, p99 = statistics.median(waits_ms), statistics.quantiles(waits_ms, n=100)[-1]
    print(f"{name}: median {median:.1f} ms, p99 {p99:.1f} ms")
    return p99


def main() -> None:
    workers = f'{sys.executable} -c "{WORKER}" & ' * 4
    Script.command, Script.count = f"echo >>started; {workers} wait", 40
    with project(Path(sys.argv[1]), Script) as place:
        allow_forty(place)
        started = place.workspace / "started"
        started.touch()
        with interface(place) as (_, terminal, _):
            type_keys(terminal, "idle")
            os.write(terminal, b"Lead")
            await_frame(terminal, b"d")
            os.write(terminal, b"\r")
            until(lambda: started.stat().st_size > 0, "a command to start")
            p99_ms = type_keys(terminal, "busy")
            expect(started.stat().st_size, Script.count)
    expect(p99_ms < MAX_P99_MS, True)


if __name__ == "__main__":
    main()
