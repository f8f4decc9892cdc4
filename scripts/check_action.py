#!/usr/bin/env python3
"""Runs the step in action.yml against a scripted model, in the way that GitHub documents.

Usage: scripts/check_action.py PATH_TO_MUSHER [PATH_TO_ACTIONLINT]
With actionlint it also lints action.yml, the guide's example and this repository's workflows.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import yaml
from scripted import PATIENCE_S, Model, Project, expect, project

REPOSITORY = Path(__file__).resolve().parents[1]
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
KEY = "a-key-that-no-log-may-hold"
AWKWARD = (
    "/until touch ran\n$(touch ran) `touch ran` '; touch ran; \" @notes.txt --help é\n"
    "::error::made up\n##[error]made up\nEOF\nstatus=made up"
)

stalled = threading.Event()


class Script(Model):
    """Runs what follows `run `, and repeats any other prompt."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        if heard[0] == "stall":
            stalled.set()
            self.stall()
        elif has_result or not heard[0].startswith("run "):
            self.say(self.last_text)
        else:
            self.call("bash", command=heard[0].removeprefix("run "))


@dataclass
class Step:
    code: int
    log: str
    outputs: dict[str, str]

    def commands(self) -> list[str]:
        """The lines of the log that the runner would obey."""
        heeded = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return re.findall(r"(?m)^\s*::.*|##\[.*", heeded)


def start(place: Project, inputs: dict[str, str]) -> subprocess.Popen[str]:
    [step] = ACTION["runs"]["steps"]
    expect(set(inputs) - set(ACTION["inputs"]), set())
    expect(("${{" in step["run"], step["shell"]), (False, "bash"))
    values = {"${{ toJSON(inputs) }}": dict.fromkeys(ACTION["inputs"], "") | inputs}
    Path(place.env["GITHUB_OUTPUT"]).write_text("")
    return subprocess.Popen(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=place.workspace,
        env=place.env | {k: json.dumps(values[it]) for k, it in step["env"].items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(place: Project, process: subprocess.Popen[str]) -> Step:
    log, errors = process.communicate(timeout=PATIENCE_S)
    written = Path(place.env["GITHUB_OUTPUT"]).read_text()
    expect((errors, KEY in log + written), ("", False))
    blocks = re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2$", written)
    values = {f"${{{{ steps.musher.outputs.{key} }}}}": it for key, _, it in blocks}
    declared = ACTION["outputs"].items() if written else []
    outputs = {name: values[it["value"]] for name, it in declared}
    return Step(process.returncode, log, outputs)


def run(place: Project, **inputs: str) -> Step:
    named = {name.replace("_", "-"): text for name, text in inputs.items()}
    return finish(place, start(place, named))


def check_text_stays_text(place: Project) -> None:
    (place.workspace / "notes.txt").write_text("not for the model")
    step = run(place, prompt=AWKWARD, mode="auto")
    expect((step.code, step.commands()), (0, []))
    expect((step.outputs["output"], step.outputs["status"]), (AWKWARD, "completed"))
    result = json.loads(Path(step.outputs["result-file"]).read_text())
    expect(result["session_id"], step.outputs["session-id"])
    for name in set(ACTION["inputs"]) - {"prompt"}:
        step = run(place, **{"prompt": "hello", name: AWKWARD})
        levels = [line.split("::")[1] for line in step.commands()]
        expect((name, step.code, levels), (name, 2, ["error"]))
    expect(os.listdir(place.workspace), ["notes.txt"])


def check_workflows(place: Project) -> None:
    folder = place.workspace / "a folder"
    folder.mkdir()
    (folder / "-echo.js").write_text("return args;")
    (folder / "throw.js").write_text("throw new Error('no\\n::error::made up');")
    args = json.dumps([AWKWARD])
    step = run(place, workflow="-echo.js", args=args, working_directory=folder.name)
    expect((step.code, json.loads(step.outputs["output"])), (0, [AWKWARD]))
    step = run(place, workflow="a folder/throw.js")
    expect((step.code, step.outputs["status"], len(step.commands())), (1, "failed", 1))


def check_failures(place: Project) -> None:
    expect(run(place).commands(), ["::error::give either `prompt` or `workflow`"])
    expect(run(place, prompt="stall", timeout="1s").code, 3)
    step = run(place, prompt="run touch denied", mode="ask")
    expect([line.split("::")[1] for line in step.commands()], ["warning"])

    stalled.clear()
    cancelled = start(place, {"prompt": "stall"})
    expect(stalled.wait(PATIENCE_S), True)
    cancelled.send_signal(signal.SIGINT)
    step = finish(place, cancelled)
    expect((step.code, step.outputs["status"]), (130, "suspended"))


def check_keys_and_sandbox(place: Project) -> None:
    (place.workspace / "key.txt").write_text(KEY)
    calls = place.workspace.with_name("sudo-calls")
    settings = "mode=auto\n\n providers.mock.api_key_env=MOCK_API_KEY\n"
    expect(calls.exists(), False)
    place.env["RUNNER_ENVIRONMENT"] = "github-hosted"
    step = run(place, prompt=f"run env; cat key.txt # {KEY}", settings=settings)
    expect((step.code, "[secret:MOCK_API_KEY]" in step.outputs["output"]), (0, True))
    expect(
        calls.read_text().split()[-1], "kernel.apparmor_restrict_unprivileged_userns=0"
    )


def lint(actionlint: str, folder: Path) -> None:
    """actionlint reads an action only through a workflow that uses it from the same repository."""
    guide = (REPOSITORY / "docs/guides/github-action.md").read_text()
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", guide)
    shutil.copytree(REPOSITORY / ".github", folder / ".github")
    shutil.copy(REPOSITORY / "action.yml", folder)
    (folder / ".git").mkdir()
    local = example.replace("uses: OWNER/musher@COMMIT", "uses: ./")
    expect(local != example, True)
    (folder / ".github/workflows/example.yml").write_text(local)
    subprocess.run([os.path.abspath(actionlint)], cwd=folder, check=True)


def main() -> None:
    with project(Path(sys.argv[1]), Script) as place:
        runner = place.workspace.parent
        (runner / "bin").mkdir()
        (runner / "bin/musher").symlink_to(place.musher)
        (runner / "bin/python3").symlink_to(os.path.realpath(sys.executable))
        (runner / "bin/sudo").write_text('#!/bin/sh\necho "$@" >>~/sudo-calls\n')
        (runner / "bin/sudo").chmod(0o755)
        place.env |= {
            "PATH": f"{runner}/bin:{os.environ['PATH']}",
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "GITHUB_OUTPUT": str(runner / "outputs"),
            "RUNNER_TEMP": str(runner),
            "RUNNER_ENVIRONMENT": "self-hosted",
            "MOCK_API_KEY": KEY,
        }
        check_text_stays_text(place)
        check_workflows(place)
        check_failures(place)
        check_keys_and_sandbox(place)
        for actionlint in sys.argv[2:]:
            lint(actionlint, runner / "linted")
    print("the GitHub Action's step passed")


if __name__ == "__main__":
    main()
