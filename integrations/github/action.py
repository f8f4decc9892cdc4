"""The one step of the GitHub Action that action.yml declares."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

Inputs = dict[str, str]

FLAGS = ["agent", "args", "model", "mode", "max-cost", "timeout"]


class Mistake(Exception):
    """In the step's inputs, or in what the job has set up."""


def annotate(level: str, text: str) -> None:
    escaped = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level}::{escaped}", flush=True)


@contextmanager
def plain_log() -> Iterator[None]:
    """Keeps the runner from obeying lines that a model or a command wrote."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{key}<<{end}\n{it}\n{end}\n" for key, it in outputs.items())


def command_line(inputs: Inputs) -> list[str]:
    if ("prompt" in inputs) == ("workflow" in inputs):
        raise Mistake("give either `prompt` or `workflow`")
    for name, needed in [("agent", "prompt"), ("args", "workflow")]:
        if name in inputs and needed not in inputs:
            raise Mistake(f"`{name}` goes only with `{needed}`")
    name = inputs.get("binary", "musher")
    if not (binary := shutil.which(name)):
        raise Mistake(f"cannot find {name}; install Musher in an earlier step")
    flags = [f"--{flag}={inputs[flag].strip()}" for flag in FLAGS if flag in inputs]
    settings = (line.strip() for line in inputs.get("settings", "").split("\n"))
    flags += [f"--set={setting}" for setting in settings if setting]
    if "workflow" in inputs:
        words = ["workflow", "run", "--json", *flags, "--", inputs["workflow"].strip()]
    else:
        # In a piped prompt, `/name` and `@file` mean nothing.
        words = ["run", "--json", *flags, "-"]
    return [os.path.abspath(binary), *words]


def allow_user_namespaces() -> None:
    """Ubuntu 24.04 restricts them. Only GitHub's own machines, which last for one job, are changed."""
    is_hosted = os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
    if not (is_hosted and sys.platform == "linux" and shutil.which("sudo")):
        return
    setting = "kernel.apparmor_restrict_unprivileged_userns=0"
    command = ["sudo", "-n", "sysctl", "--quiet", "--ignore", "--write", setting]
    if subprocess.run(command, check=False).returncode:
        annotate("warning", f"cannot set {setting}, so the sandbox may be weaker")


def run(command: list[str], inputs: Inputs, result: IO[bytes]) -> int:
    with subprocess.Popen(
        command,
        cwd=inputs.get("working-directory"),
        stdin=subprocess.PIPE,
        stdout=result,
        # The runner reads the two streams in no fixed order.
        stderr=sys.stdout,
    ) as musher:
        # A cancelled job signals only this process.
        for number in [signal.SIGINT, signal.SIGTERM]:
            signal.signal(number, lambda received, _: musher.send_signal(received))
        musher.communicate(inputs.get("prompt", "").encode(errors="replace"))
    return musher.returncode if musher.returncode >= 0 else 128 - musher.returncode


def read_result(file: IO[bytes]) -> dict[str, Any]:
    """There is none if Musher was killed."""
    file.seek(0)
    try:
        return dict(json.load(file))
    except ValueError:
        return {}


def main() -> int:
    given = json.loads(os.environ.pop("ACTION_INPUTS"))
    inputs = {name: text for name, text in given.items() if text and text.strip()}
    command = command_line(inputs)
    allow_user_namespaces()
    with (
        tempfile.NamedTemporaryFile(
            prefix="musher-",
            suffix=".json",
            dir=os.environ["RUNNER_TEMP"],
            delete=False,
        ) as file,
        plain_log(),
    ):
        code = run(command, inputs, file)
        result = read_result(file)
        output, status = result.get("output") or "", result.get("status", "failed")
        print(output)
    set_outputs(
        {
            "output": output,
            "status": status,
            "session-id": result.get("session_id") or "",
            "result-file": file.name,
        }
    )
    for key, what in [("denied", "calls were denied"), ("failures", "steps failed")]:
        if result.get(key):
            annotate("warning", f"Some of Musher's {what}: see the log")
    if code:
        annotate("error", f"Musher exited with {code}: {result.get('error') or status}")
    return code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Mistake, OSError, ValueError) as error:
        annotate("error", str(error))
        sys.exit(2)
