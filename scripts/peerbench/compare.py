#!/usr/bin/env python3
"""Runs Musher and its peers on the same scripted work, and checks Musher's targets.

Builds Musher unless MUSHER_BIN names a binary, and installs missing peers under PEERS.
Needs Linux, unshare, ip and git; micromamba for Crush, npm for Codex and opencode.

  oneshot          one prompt and one reply
  loop:N           N file reads in a row
  fanout:N         N children of three requests each, at 100 ms a request
  fanout:N:FILES   the same, with a soft limit on open files
  edits:N          N edits and commands by turns, in a repository of FILES files, or 100,000
  turns:N          the same among 200 files, with the limit on turns raised
  writers:N        N children that each edit and test in a worktree, which the root then merges;
                   Crush's children cannot write, so use --peers musher,pydantic-ai
  sigint, sigkill  that signal while a child runs `sleep`; right if the `sleep` is gone
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from measure import SCRATCH
from peers import PEERS
from workloads import Json

# How many times less than Crush.
RATIOS = {
    "oneshot": {"wall_s": 5, "peak_mib": 3},
    "loop:100": {"cpu_s": 7},
    "fanout:100": {"wall_s": 7, "cpu_s": 7},
    "fanout:1000": {"wall_s": 15},
    "fanout:1000:1024": {"wall_s": 15},
}
CEILINGS = {
    "oneshot": {"first_bytes": 16_000},
    "fanout:1000": {"peak_mib": 100},
    "fanout:1000:1024": {"peak_mib": 100},
}
COLUMNS = {"wall_s": 3, "cpu_s": 3, "peak_mib": 0, "first_bytes": 0, "most_live": 0}


def run_once(peer: str, workload: str) -> Json:
    kind, *numbers = workload.split(":")
    size, open_files = numbers + ["1", "0"][len(numbers) :]
    isolated = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    script = [sys.executable, str(Path(__file__).with_name("measure.py"))]
    command = [*isolated, *script, peer, kind, size, open_files]
    figures: Json = json.loads(subprocess.check_output(command))
    return figures


def summarise(runs: list[Json]) -> Json:
    medians = {column: median(run[column] for run in runs) for column in COLUMNS}
    return {**medians, "is_right": all(run["is_right"] for run in runs)}


def with_spread(samples: list[float], digits: int) -> str:
    figures = min(samples), median(samples), max(samples)
    low, middle, high = (f"{it:.{digits}f}" for it in figures)
    return middle if low == high else f"{middle} ({low} to {high})"


def verdicts(workload: str, figures: dict[str, Json]) -> list[tuple[str, bool]]:
    if not (ours := figures.get("musher")):
        return []
    found = [("the work is done", ours["is_right"])]
    for column, ceiling in CEILINGS.get(workload, {}).items():
        found.append(
            (f"{column} {ours[column]:.0f}, under {ceiling}", ours[column] < ceiling)
        )
    if "crush" in figures:
        for column, wanted in RATIOS.get(workload, {}).items():
            ratio = figures["crush"][column] / ours[column]
            found.append(
                (
                    f"{column} {ratio:.1f}x less than Crush, of {wanted}x",
                    ratio >= wanted,
                )
            )
    return [(f"{workload}: {text}", is_met) for text, is_met in found]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=[*RATIOS, "sigkill"])
    parser.add_argument(
        "--peers", default="musher,crush", help=f"among {','.join(PEERS)}"
    )
    parser.add_argument(
        "--runs", type=int, default=3, help="the median and range of this many"
    )
    arguments = parser.parse_args()
    peers = arguments.peers.split(",")
    for name in peers:
        if name not in PEERS:
            parser.error(f"no peer is called {name!r}; choose among {','.join(PEERS)}")
        program = PEERS[name].program
        if name == "musher" and "MUSHER_BIN" in os.environ:
            if not program.is_file():
                parser.error(f"MUSHER_BIN names {program}, which is no file")
        elif name == "musher" or not program.exists():
            PEERS[name].install()
        shutil.rmtree(SCRATCH / name, ignore_errors=True)
        run_once(name, "oneshot")

    print(
        f"| workload | peer | {' | '.join(COLUMNS)} | right |\n{'|---' * (len(COLUMNS) + 3)}|"
    )
    checked = []
    for workload in arguments.workloads:
        # Peers take turns, so that outside load hits them alike.
        rounds = [
            {it: run_once(it, workload) for it in peers} for _ in range(arguments.runs)
        ]
        figures = {peer: summarise([runs[peer] for runs in rounds]) for peer in peers}
        for peer, its in figures.items():
            cells = [
                with_spread([runs[peer][column] for runs in rounds], digits)
                for column, digits in COLUMNS.items()
            ]
            row = [workload, peer, *cells, "yes" if its["is_right"] else "no"]
            print(f"| {' | '.join(row)} |", flush=True)
        checked += verdicts(workload, figures)
    for text, is_met in checked:
        print("met   " if is_met else "MISSED", text)
    sys.exit(not all(is_met for _, is_met in checked))


if __name__ == "__main__":
    main()
