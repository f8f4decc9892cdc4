#!/usr/bin/env python3
"""Installs each release file outside the checkout with its own tool, and runs the demo.

Usage: scripts/check_packages.py [static | archive | deb | pip | uvx | npm | npx | cargo]...
Without a name it checks all. The files are those that scripts/package.sh left in target/package.
`cargo` needs none of them: it compiles the commit at HEAD, in CARGO_TARGET_DIR if that is set.
"""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scripted import PATIENCE_S, Model, Project, expect, project

Command = list[str | Path]

REPOSITORY = Path(__file__).resolve().parents[1]
PACKAGES = REPOSITORY / "target/package"
STATIC = "lib/musher/musher-static"


class Waiter(Model):
    """Runs a command that ends once the file `go` exists, then makes the file `done`."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        commands = [
            "env >env; touch started; until [ -e go ]; do sleep .05; done",
            "touch done",
        ]
        if self.turn < len(commands):
            self.call("bash", command=commands[self.turn])
        else:
            self.say("Finished.")


def built(pattern: str) -> Path:
    files = list(PACKAGES.glob(pattern))
    if len(files) != 1:
        sys.exit(f"expected one {PACKAGES / pattern}; run scripts/package.sh")
    return files[0]


def run(place: Project, *command: str | Path, code: int = 0) -> str:
    ended = subprocess.run(
        command,
        cwd=place.workspace,
        env=place.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_S,
        check=False,
    )
    if ended.returncode != code:
        sys.exit(f"{command} gave {ended.returncode}\n{ended.stdout}{ended.stderr}")
    return ended.stdout


def demo(place: Project, *musher: str | Path) -> None:
    answer = run(place, *musher, "demo", "--plain")
    expect(answer.partition(":")[0], "The tests pass")


def expect_static_under(prefix: Path) -> None:
    """Where Musher looks for it, from its own folder."""
    expect(os.access(prefix / STATIC, os.X_OK), any(PACKAGES.glob("*-static")))


def static(place: Project, root: Path) -> None:
    demo(place, shutil.copy(built("*-static"), root / "musher"))


def archive(place: Project, root: Path) -> None:
    run(place, "tar", "-xzf", built("*.tar.gz"), "--strip-components=1", "-C", root)
    demo(place, root / "bin/musher")
    expect_static_under(root)


def deb(place: Project, root: Path) -> None:
    # The root has this machine's packages, to meet the dependencies, and a recent AppArmor.
    for folder in ["var/lib/dpkg", "etc/apparmor.d/abi/4.0"]:
        (root / folder).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    place.env["PATH"] += ":/usr/sbin:/sbin"
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/log"]
    dpkg += ["--force-not-root,script-chrootless"]
    profile = root / "etc/apparmor.d/musher"
    run(place, *dpkg, "--install", built("*.deb"))
    demo(place, root / "usr/bin/musher")
    expect_static_under(root / "usr")
    expect(Path(f"{root}{profile.readlink()}").is_file(), True)
    run(place, *dpkg, "--remove", "musher")
    expect((profile.is_symlink(), (root / "usr/bin/musher").exists()), (False, False))


def pip(place: Project, root: Path) -> None:
    run(place, sys.executable, "-m", "venv", "--without-pip", root)
    installer = [sys.executable, "-m", "pip", f"--python={root}/bin/python"]
    run(place, *installer, "install", "--no-index", built("*.whl"))
    demo(place, root / "bin/musher")
    expect_static_under(root)
    # As where the C library is too old for the usual binary.
    (root / "libexec/musher").write_text("#!/bin/sh\nexit 1\n")
    if (root / STATIC).exists():
        demo(place, root / "bin/musher")
    else:
        run(place, root / "bin/musher", "--version", code=127)


def uvx(place: Project, _: Path) -> None:
    musher: Command = ["uvx", "--offline", "--python", sys.executable]
    musher += ["--from", built("*.whl"), "musher"]
    demo(place, *musher)
    check_runner(place, musher)
    with working(place, musher) as runner:
        runner.send_signal(signal.SIGINT)
        expect(exit_code(runner), 130)


def npm(place: Project, root: Path) -> None:
    run(place, "npm", "install", "--global", "--prefix", root, built("*.tgz"))
    demo(place, root / "bin/musher")
    expect_static_under(root / "lib/node_modules/musher")


def npx(place: Project, _: Path) -> None:
    demo(place, "npx", "--yes", "--package", built("*.tgz"), "musher")
    # Named as a file, the package would be unpacked for every run.
    (place.workspace / "package.json").write_text("{}")
    run(place, "npm", "install", built("*.tgz"))
    check_runner(place, ["npx", "--no", "--", "musher"])
    # Unlike dash, bash leaves no shell between npx and Musher.
    for number in [signal.SIGINT, signal.SIGKILL]:
        with working(
            place, ["npx", "--no", "--script-shell=bash", "--", "musher"]
        ) as it:
            it.send_signal(number)
            expect(exit_code(it), 128 + number)


def cargo(place: Project, root: Path) -> None:
    commit = subprocess.check_output(["git", "-C", REPOSITORY, "rev-parse", "HEAD"])
    source = ["--git", REPOSITORY.as_uri(), "--rev", commit.decode().strip()]
    command = ["cargo", "install", "--locked", "--root", str(root), *source, "musher"]
    subprocess.run(command, check=True)
    demo(place, root / "bin/musher")


def processes(place: Project) -> list[Path]:
    """The folders in /proc of all that was started for this project."""
    mark, found = f"CHECKED_IN={place.workspace}\0".encode(), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (folder / "environ").read_bytes():
                found.append(folder)
    return found


def is_watched(place: Project) -> bool:
    for folder in processes(place):
        with suppress(OSError):
            if (folder / "exe").readlink().match("bin/musher"):
                return True
    return False


def until(what: str, is_met: Callable[[], object], terminal: int | None = None) -> None:
    """Meanwhile it reads the terminal, whose writer would otherwise block."""
    deadline = time.monotonic() + PATIENCE_S
    while not is_met():
        if time.monotonic() > deadline:
            sys.exit(f"waited in vain until {what}")
        for ready in select.select([terminal] if terminal else [], [], [], 0.05)[0]:
            with suppress(OSError):
                os.read(ready, 1 << 16)


def exit_code(runner: subprocess.Popen[bytes]) -> int:
    """As a shell reports it."""
    code = runner.wait(PATIENCE_S)
    return 128 - code if code < 0 else code


@contextmanager
def working(
    place: Project,
    musher: Command,
    arguments: tuple[str, ...] = ("run", "wait"),
    terminal: tuple[int, int] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Gives the runner while an agent's command runs. Afterwards, nothing may be left."""
    for name in ["started", "go", "done"]:
        (place.workspace / name).unlink(missing_ok=True)
    screen, stream = terminal or (None, subprocess.DEVNULL)
    session = ["setsid", "--ctty"] if terminal else ["setsid"]
    runner = subprocess.Popen(
        [*session, *musher, "--mode=auto", *arguments],
        cwd=place.workspace,
        env=place.env,
        stdin=stream,
        stdout=stream,
        stderr=stream,
    )
    try:
        until("the command ran", (place.workspace / "started").exists, screen)
        yield runner
        until("every process had ended", lambda: not processes(place))
    finally:
        for folder in processes(place):
            with suppress(ProcessLookupError):
                os.kill(int(folder.name), signal.SIGKILL)
        runner.wait()


def check_runner(place: Project, musher: Command) -> None:
    """Exit codes, signals and the terminal pass through a program that stays as Musher's parent."""
    run(place, *musher, "run", "--no-such-flag", code=2)
    for number in [signal.SIGTERM, signal.SIGKILL]:
        with working(place, musher) as runner:
            runner.send_signal(number)
            expect(exit_code(runner), 128 + number)
    # An agent's commands get the user's environment, without the runner's additions.
    seen = (place.workspace / "env").read_text().splitlines()
    added = [it for it in seen if it.startswith(("PATH=", "npm_execpath="))]
    expect(added, [f"PATH={place.env['PATH']}"])

    screen, _ = terminal = pty.openpty()
    with working(place, musher, terminal=terminal) as runner:
        os.write(screen, b"\x03")
        until("Ctrl-C ended it", lambda: runner.poll() is not None, screen)
        expect(exit_code(runner), 130)

    # The interface, whose session is in a second process.
    screen, _ = terminal = pty.openpty()
    with working(place, musher, ("wait for it",), terminal) as runner:
        runner.kill()
        until("the interface had ended", lambda: not processes(place), screen)

    screen, _ = terminal = pty.openpty()
    with working(place, musher, terminal=terminal) as runner:
        # What happens to a shell's job when its terminal closes.
        expect(is_watched(place), True)
        os.close(screen)
        os.killpg(runner.pid, signal.SIGHUP)
        until("the watcher had ended", lambda: not is_watched(place))
        (place.workspace / "go").touch()
        until("the work went on", (place.workspace / "done").exists)


def main() -> None:
    # Under `nohup`, every program would ignore the closing of its terminal.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    known = {
        it.__name__: it for it in [static, archive, deb, pip, uvx, npm, npx, cargo]
    }
    names = sys.argv[1:] or list(known)
    if not set(names) <= set(known):
        sys.exit(__doc__)
    for name in names:
        with project(Path(), Waiter) as place:
            place.env |= {
                "PATH": os.environ["PATH"],
                "TERM": "xterm",
                "CHECKED_IN": str(place.workspace),
                "npm_config_offline": "true",
            }
            root = place.workspace.with_name("root")
            root.mkdir()
            known[name](place, root)
        print(f"{name}: passed", flush=True)


if __name__ == "__main__":
    main()
