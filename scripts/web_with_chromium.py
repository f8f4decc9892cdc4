"""Drives a detached session from `musher web` in Chromium: it steers, loses its connection,
approves, reviews a diff and merges it, and then opens the export.

Usage: python3 scripts/web_with_chromium.py PATH_TO_MUSHER
Needs the `playwright` package, and chromium on PATH. The model is scripted here, on loopback.
"""

import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from browser import chromium, detached, run, web
from playwright.sync_api import Page
from playwright.sync_api import expect as see
from scripted import PATIENCE_S, Model, Project, expect, project

MARKUP = "<img src=x onerror=alert(1)>"
STEER = f"Say café {MARKUP}"
UNSEEN = "This was said while the page was away."


class Script(Model):
    """The child stalls until it has had two steers, then writes the first into a file."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        if heard[0] == "Delegate a greeting":
            if self.turn == 1:
                self.call("ask", question="Anything else?")
            elif has_result:
                self.say("The greeting awaits review.")
            else:
                check = "grep -c café greeting.txt"
                task = {"goal": "Greet", "isolation": "worktree", "verify": check}
                self.call("delegate_task", **task)
        elif has_result:
            self.say("Written.")
        elif UNSEEN in heard[-1] and any(STEER in text for text in heard):
            self.call("write", path="greeting.txt", content=f"{STEER}\n")
        else:
            self.stall()


class Relay:
    """Stands between the browser and the server, like a tunnel that can fail."""

    def __init__(self, port: int) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.open: list[socket.socket] = []
        self.is_up = True
        threading.Thread(target=self.serve, args=[port], daemon=True).start()

    def serve(self, port: int) -> None:
        while True:
            near, _ = self.listener.accept()
            if not self.is_up:
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", port))
            self.open += [near, far]
            for pair in [(near, far), (far, near)]:
                threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        self.is_up = False
        for end in self.open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def steer(page: Page) -> str:
    """Uses only the keyboard. Gives the child's id."""
    see(page.locator(".row.session")).to_contain_text("Delegate a greeting")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    see(page.locator(".row.agent")).to_have_count(2)
    page.keyboard.press("j")
    see(page.locator(".said")).to_contain_text("Brief")
    page.keyboard.press("m")
    page.keyboard.type(STEER)
    page.keyboard.press("Control+Enter")
    see(page.locator(".queued")).to_contain_text(STEER)
    see(page.locator(".composer textarea")).to_have_value("")
    return page.url.split("agent=")[1]


def lose_connection(page: Page, place: Project, relay: Relay, child: str) -> None:
    page.keyboard.type("A draft")
    relay.cut()
    see(page.get_by_role("alert")).to_contain_text("Connection lost")
    page.keyboard.press("Control+Enter")
    see(page.locator("#notices")).to_contain_text("Not sent")
    run(place, place.musher, "steer", "--now", child, UNSEEN)
    relay.is_up = True
    see(page.locator("#connection")).to_be_hidden()
    see(page.locator(".said p")).to_contain_text(["Greet", STEER, UNSEEN])
    see(page.locator(".said")).to_have_count(3)
    see(page.locator(".composer textarea")).to_have_value("A draft")
    page.keyboard.press("Escape")


def approve(page: Page) -> None:
    page.keyboard.press("i")
    for subject in [f"+{STEER}", "grep -c café"]:
        card = page.locator(".cards .request", has_text=subject)
        card.get_by_role("button", name="Allow once").click()
    see(page.locator(".cards .request")).to_contain_text("Anything else?")
    # A failure's notice would go by itself, but only later.
    expect(page.locator("#notices .failed").count(), 0)
    page.keyboard.press("m")
    page.keyboard.type("No")
    page.keyboard.press("Control+Enter")
    see(page.locator("main")).to_contain_text("Nothing waits for you")


def review(page: Page, place: Project, session: str) -> None:
    page.locator(".recent a").click()
    see(page.locator(".entries")).to_contain_text("The greeting awaits review.")
    # The open page does not keep the session's process.
    run(place, place.musher, "wait", session)
    page.keyboard.press("2")
    see(page.locator(".changes")).to_contain_text("verify passed")
    see(page.locator(".diff ins")).to_have_text(f"+{STEER}")
    expect((place.workspace / "greeting.txt").exists(), False)
    page.get_by_role("button", name="Merge").click()
    see(page.locator("main")).to_contain_text("Nothing to review")
    expect((place.workspace / "greeting.txt").read_text(), f"{STEER}\n")


def open_export(page: Page, place: Project, session: str) -> None:
    file = place.workspace / "run.html"
    run(place, place.musher, "sessions", "export", session, "-o", file)
    page.goto(file.as_uri())
    see(page.get_by_text(UNSEEN)).to_be_hidden()
    page.locator(".row.agent").last.click()
    see(page.get_by_text(UNSEEN)).to_be_visible()
    page.get_by_role("link", name="Cost").click()
    see(page.locator(".chart")).to_be_visible()
    see(page.locator("script, form, button, img")).to_have_count(0)


def main(musher: Path) -> None:
    see.set_options(timeout=PATIENCE_S * 1000)
    with project(musher, Script) as place, web(place) as url, chromium() as page:
        run(place, "git", "init", "--quiet")
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        run(place, "git", *author, "commit", "--quiet", "--allow-empty", "-m", "Begin")
        parts = urlsplit(url)
        relay = Relay(parts.port or 0)
        page.goto(f"http://127.0.0.1:{relay.port}/")
        see(page.get_by_role("alert")).to_contain_text("token is missing")
        with detached(place, "Delegate a greeting") as session:
            page.goto(f"http://127.0.0.1:{relay.port}/#{parts.fragment}")
            child = steer(page)
            expect(("token" in page.url, page.context.cookies()), (False, []))
            lose_connection(page, place, relay, child)
            approve(page)
            review(page, place, session)
            open_export(page, place, session)
    print("Chromium steered, approved, reviewed and merged a detached session.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
