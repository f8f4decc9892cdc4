"""Runs 2,000 turns on a 16k context window, and reports the requests' sizes and Musher's memory and CPU.

Usage: python3 scripts/long_run.py PATH_TO_MUSHER
Needs Linux. Give it a release build. It fails on an invalid history or an overflow.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from queue import SimpleQueue

from scripted import Json, Model, expect, project

TURNS = 2000
WINDOW_TOKENS = 16_000
SAMPLE_EVERY_TURNS = 200

pids: SimpleQueue[int] = SimpleQueue()


def is_valid(messages: list[Json]) -> bool:
    """Whether each call is followed at once by its result, and no result lacks its call."""
    awaited: list[str] = []
    for message in messages:
        if message["role"] == "tool":
            if not awaited or awaited.pop(0) != message["tool_call_id"]:
                return False
        elif awaited:
            return False
        else:
            awaited = [call["id"] for call in message.get("tool_calls") or []]
    return not awaited


class Script(Model):
    turns = summaries = largest_tokens = invalid = pid = 0

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body, tokens = json.loads(raw), len(raw) // 4
        Script.largest_tokens = max(Script.largest_tokens, tokens)
        Script.invalid += not is_valid(body["messages"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        usage = {"prompt_tokens": tokens, "completion_tokens": 10}
        self.wfile.write(
            f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n".encode()
        )
        if not body.get("tools"):
            Script.summaries += 1
            self.say("I have been reading the notes.")
        elif Script.turns == TURNS:
            self.say("Done.")
        else:
            Script.turns += 1
            if Script.turns % SAMPLE_EVERY_TURNS == 0:
                Script.pid = Script.pid or pids.get()
                status = Path(f"/proc/{Script.pid}/status").read_text()
                resident_kb = status.split("VmRSS:")[1].split()[0]
                stat = Path(f"/proc/{Script.pid}/stat").read_text().split()
                cpu_s = (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
                print(f"turn {Script.turns}: resident {resident_kb} kB, CPU {cpu_s} s")
            self.call("read", path="notes.txt", offset=Script.turns, limit=20)


def main(musher: Path) -> None:
    with project(musher, Script) as place:
        (place.workspace / "notes.txt").write_text(
            "a line of notes that goes on a while\n" * 3000
        )
        window = f"providers.mock.models.scripted.context_window={WINDOW_TOKENS}"
        with subprocess.Popen(
            [
                place.musher,
                "run",
                f"--max-turns={TURNS + 1}",
                "--set",
                window,
                "Read the notes.",
            ],
            cwd=place.workspace,
            env=place.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as run:
            pids.put(run.pid)
    print(
        f"{Script.summaries} compactions; largest request {Script.largest_tokens} tokens"
    )
    expect((run.returncode, Script.turns, Script.invalid), (0, TURNS, 0))
    expect(Script.largest_tokens <= WINDOW_TOKENS, True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
