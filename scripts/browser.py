"""What the page's check and its benchmark share: `musher web`, and Chromium from PATH."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright
from scripted import Project

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def run(place: Project, *command: object) -> str:
    """Runs a command in the project, and gives its output."""
    env = {"PATH": os.environ["PATH"], **place.env}
    words = [str(word) for word in command]
    return subprocess.check_output(
        words, cwd=place.workspace, env=env, stdin=subprocess.DEVNULL, text=True
    ).strip()


@contextmanager
def detached(place: Project, *arguments: str) -> Iterator[str]:
    """Starts a session in the background and gives its id. It is stopped afterwards."""
    session = run(place, place.musher, "run", "--detach", *arguments)
    try:
        yield session
    finally:
        stop = [str(place.musher), "stop", session]
        subprocess.run(stop, env=place.env, capture_output=True, check=False)


@contextmanager
def web(place: Project) -> Iterator[str]:
    """Runs `musher web`, and gives its URL."""
    with subprocess.Popen(
        [place.musher, "web"],
        cwd=place.workspace,
        env={"PATH": os.environ["PATH"], **place.env},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def chromium() -> Iterator[Page]:
    """A page, on which any error of a script or breach of its policy is a failure."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        sys.exit("this needs chromium on PATH")
    faults: list[str] = []
    with sync_playwright() as playwright:
        # Chromium refuses to run as root with its sandbox.
        browser = playwright.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "console",
            lambda it: faults.append(it.text) if "Security Policy" in it.text else None,
        )
        yield page
        browser.close()
    if faults:
        sys.exit("\n".join(faults))
