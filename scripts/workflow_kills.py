#!/usr/bin/env python3
"""Has a workflow change 200 files of a real Python project, and kills it at ten random instants.

Usage: scripts/workflow_kills.py PATH_TO_MUSHER PROJECT TESTS FRAGILE [SEED]
PROJECT is a folder, which is copied. TESTS is its test command, and FRAGILE one of its files that the
tests import. That file's agent breaks it, and every tenth agent adds a line to one shared list.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from scripted import Json, Model, Project, expect, project

FILES = 200
KILLS = 10
MARK = "# Checked by a workflow."
SCRIPT = """
await sh("echo ran >> commands.log");
const results = await Promise.all(args.files.map(async (file, at) => {
  const role = file === args.fragile ? "break" : at % 10 === 0 ? "list" : "mark";
  const child = await task(`${role} ${file}`, { isolation: "worktree" });
  return child.status === "completed" ? merge(child, { verify: args.tests, retries: 3 }) : child;
}));
return results.filter((result) => result.status !== "merged");
"""


class Editor(Model):
    """Looks before it repeats a command that was cut off, as a model is told to."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        role, file = heard[0].split()
        if has_result and "cut off" not in self.last_text:
            self.say("done")
            return
        line = "raise SystemExit(1)" if role == "break" else MARK
        additions = [(line, file)] + [(file, "CHECKED")] * (role == "list")
        commands = [
            f"grep -qxF '{it}' {to} || echo '{it}' >> {to}" for it, to in additions
        ]
        self.call("bash", command="; ".join([*commands, "sed -i '/^[<=>]/d' CHECKED"]))


def git(where: Project, *arguments: str) -> str:
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *arguments]
    return subprocess.check_output(command, cwd=where.workspace, text=True)


def run_with_kills(where: Project, start: list[str], chance: random.Random) -> Json:
    """Each kill comes up to two seconds after a chosen number of files has been merged."""
    command = [str(where.musher), "--mode", "auto", *start]
    for merged in [*sorted(chance.sample(range(FILES - 20), KILLS)), None]:
        with subprocess.Popen(
            command,
            cwd=where.workspace,
            env=where.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            if merged is None:
                report: Json = json.loads(process.communicate()[0])
                return report
            changed = ["--no-optional-locks", "status", "--short"]
            while (done := git(where, *changed).count(".py\n")) < merged:
                expect(process.poll(), None)
                time.sleep(0.5)
            time.sleep(chance.uniform(0.2, 2))
            expect(process.poll(), None)
            process.kill()
        print(f"killed with {done} files merged", flush=True)
        command = [str(where.musher), "--mode", "auto", "run", "--json", "--continue"]
    raise AssertionError


def main() -> None:
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    musher, source, tests, fragile, *seed = sys.argv[1:]
    with project(Path(musher), Editor) as where:
        root = where.workspace
        where.env["PATH"] = os.environ["PATH"]
        shutil.copytree(source, root, dirs_exist_ok=True)
        (root / "CHECKED").write_text("Files:\n")
        (root / "commands.log").touch()
        for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]:
            git(where, *arguments)
        sources = git(where, "ls-files", "*.py").split()
        whole = [it for it in sources if (root / it).read_bytes().endswith(b"\n")]
        files = [it for it in whole if it != fragile][: FILES - 1]
        files.insert(FILES // 2 + 1, fragile)
        expect(len(files), FILES)
        (root.parent / "flow.js").write_text(SCRIPT)
        args = json.dumps({"files": files, "fragile": fragile, "tests": tests})
        start = ["workflow", "run", "../flow.js", "--json", "--args", args]

        began = time.monotonic()
        report = run_with_kills(where, start, random.Random(*seed))
        print(json.dumps(report["failures"], indent=1))
        expect((report["status"], len(report["agents"])), ("completed", FILES))
        failures = [it for it in report["failures"] if it["step"] != "sh"]
        expect([it["subject"] for it in failures], [f"break {fragile}"])
        refused = [
            (it["status"], it["subagent_id"]) for it in json.loads(report["output"])
        ]
        expect(refused, [("verify_failed", failures[0]["subagent_id"])])
        marks = {it: (root / it).read_text().count(MARK) for it in files}
        expect({it: n for it, n in marks.items() if n != 1}, {fragile: 0})
        listed = (root / "CHECKED").read_text().split()[1:]
        expect(sorted(listed), sorted(files[::10]))
        runs = (root / "commands.log").read_text().count("ran")
        was_cut_off = failures != report["failures"]
        expect(runs == 1 or (runs == 0 and was_cut_off), True)
        expect(len(git(where, "for-each-ref", "refs/musher/sa-*").splitlines()), 1)
        expect(list(root.glob(".musher-*")), [])
        subprocess.run(tests, shell=True, cwd=root, check=True)
        print(f"passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
