"""Measures how soon `musher web` shows an event in Chromium while 1,000 agents are live.

Usage: python3 scripts/web_latency.py PATH_TO_MUSHER [AGENTS]
Needs the `playwright` package, and chromium on PATH.

Every child has a request open, and the others stream 1,000 pieces a second between them. One is
sent numbered pieces. Each is timed from the model's write until the frame after the page has it.
"""

import resource
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from browser import chromium, detached, web
from playwright.sync_api import expect as see
from scripted import PATIENCE_S, Model, project

AGENTS = int(sys.argv[2]) if sys.argv[2:] else 1000
PER_CALL = 50
SAMPLES = 100
TARGET_MS = 200
SHOWN = """mark => new Promise(done => {
  const has = () => document.querySelector(".entries").textContent.includes(mark);
  const look = () => has() ? setTimeout(() => done(Date.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
})"""

streams: dict[str, Model] = {}
is_over = threading.Event()


class Script(Model):
    def reply(self, heard: list[str], has_result: bool) -> None:
        first = self.turn * PER_CALL
        if heard[0] != "root":
            streams[heard[-1]] = self
            self.stall()
        elif first < AGENTS:
            numbers = range(first, min(first + PER_CALL, AGENTS))
            tasks = [{"goal": f"child {number}"} for number in numbers]
            self.call("delegate_task", tasks=tasks, background=True)
        else:
            self.stall()


def until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not is_so():
        if time.monotonic() > deadline:
            sys.exit("the agents' requests did not come")
        time.sleep(0.1)


def chatter(others: list[Model]) -> None:
    began, sent = time.monotonic(), 0
    while not is_over.wait(0.01):
        while sent < 1000 * (time.monotonic() - began):
            with suppress(OSError, ValueError):
                others[sent % len(others)].stream({"content": " and so on"}, None)
            sent += 1


def main(musher: Path) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    see.set_options(timeout=120_000)
    keys = ["limits.max_agents", "limits.max_concurrent_children"]
    keys.append("providers.mock.max_concurrent_requests")
    limits = [f"--set={key}={AGENTS + 1}" for key in keys]
    with (
        project(musher, Script) as place,
        web(place) as url,
        chromium() as page,
        detached(place, *limits, "root"),
    ):
        until(lambda: len(streams) >= AGENTS)
        others = [it for goal, it in streams.items() if goal != "child 0"]
        page.goto(url)
        began = time.monotonic()
        page.locator(".row.session").click()
        see(page.locator("#group-running")).to_contain_text(str(AGENTS + 1))
        print(f"Opening the session: {1000 * (time.monotonic() - began):.0f} ms")
        page.locator(".row.agent").nth(1).click()
        # The page shows a reply as it comes only if it has seen its start.
        page.get_by_placeholder("Steer default").fill("again")
        page.get_by_role("button", name="Now").click()
        see(page.locator(".entries .prose").last).to_contain_text("Thinking")
        until(lambda: any("again" in text for text in streams))
        watched = next(it for text, it in streams.items() if "again" in text)
        threading.Thread(target=chatter, args=[others], daemon=True).start()
        delays = []
        for number in range(SAMPLES):
            time.sleep(0.05 + number % 7 / 200)
            sent_ms = 1000 * time.time()
            watched.stream({"content": f" ({number})"}, None)
            delays.append(page.evaluate(SHOWN, f"({number})") - sent_ms)
        is_over.set()
    median, slowest = statistics.median(delays), max(delays)
    print(f"{AGENTS} agents: median {median:.0f} ms, slowest {slowest:.0f} ms")
    sys.exit(slowest > TARGET_MS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
