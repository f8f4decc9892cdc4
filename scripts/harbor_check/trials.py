"""Runs Harbor's own trials on the adapter in integrations/, with a scripted model.

Usage: PYTHONPATH=integrations:scripts trials.py PATH_TO_MUSHER
Needs Python 3.12 and the requirements beside it. No container is involved.
"""

import asyncio
import os
import sys
import tempfile
import threading
from pathlib import Path

from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial
from scripted import PATIENCE_S, Json, Model, Server, expect

KEY = "sk-a-key-for-this-check"
# The shell must pass all of this on as it is.
SERVE = 'Serve the page. It\'s "$HOME" & `more`,\n-- with a second line and ü.'
START_SERVER = """
mkfifo port
python3 -c 'import http.server as h
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
print(server.server_port, file=open("port", "w"), flush=True)
server.serve_forever()' &
cat port >port.txt
"""
VERIFIER = """#!/usr/bin/env bash
page=$(curl -s --noproxy '*' "http://127.0.0.1:$(cat port.txt)/page.txt")
[ "$page" = hello ] && reward=1 || reward=0
echo "$reward" >"$ROOT/logs/verifier/reward.txt"
"""


class Script(Model):
    def reply(self, heard: list[str], has_result: bool) -> None:
        task = heard[0]
        if self.headers["Authorization"] != f"Bearer {KEY}":
            self.say("The key did not arrive.")
        elif task.startswith("Write") and not has_result:
            self.call("write", path="page.txt", content="hello")
        elif task.startswith(SERVE) and not has_result:
            self.call("delegate_task", goal="Write the page.")
        elif task.startswith(SERVE) and self.turn == 1:
            self.call("bash", command=START_SERVER)
        elif task.startswith("Stall"):
            self.stall()
        else:
            self.say("Done.")


class Bench:
    def __init__(self, folder: Path, musher: Path, url: str) -> None:
        self.folder, self.musher, self.url = folder, musher, url

    async def trial(
        self,
        name: str,
        instruction: str,
        limit_s: float = PATIENCE_S,
        **options: object,
    ) -> TrialResult:
        task = self.folder / "tasks" / name
        for path, text in {
            "instruction.md": instruction,
            "task.toml": f"agent.timeout_sec = {limit_s}\n",
            "environment/Dockerfile": "FROM scratch\n",
            "tests/test.sh": VERIFIER,
        }.items():
            (task / path).parent.mkdir(parents=True, exist_ok=True)
            (task / path).write_text(text, encoding="utf-8")
        config: Json = {
            "task": {"path": task},
            "trial_name": name,
            "trials_dir": self.folder,
            "environment": {"import_path": "local_environment:LocalEnvironment"},
            "agent": {
                "import_path": "musher_harbor:Musher",
                "model_name": "openai/scripted",
                "kwargs": {"binary": str(self.musher), "base_url": self.url, **options},
            },
        }
        return await (await Trial.create(TrialConfig.model_validate(config))).run()

    def trajectory(self, name: str) -> Trajectory:
        file = self.folder / name / "agent/trajectory.json"
        return Trajectory.model_validate_json(file.read_bytes())


def outcome(result: TrialResult) -> tuple[str | None, object]:
    """The kind of error, and the rewards."""
    error, verified = result.exception_info, result.verifier_result
    if error:
        print(f"  {result.trial_name}: {error.exception_message.splitlines()[-1]}")
    return error.exception_type if error else None, verified and verified.rewards


async def a_server_stays_up_for_the_verifier(bench: Bench) -> None:
    price = {"input_price": 1e6, "output_price": 0}
    config = {"providers": {"openai": {"models": {"scripted": price}}}}
    result = await bench.trial(
        "kept",
        SERVE,
        config=config,
        max_cost=10**6,
        reasoning_effort="low",
        disable_web_search=True,
    )
    expect(outcome(result), (None, {"reward": 1}))

    root = bench.trajectory("kept")
    assert root.subagent_trajectories and root.final_metrics and result.agent_result
    [child] = root.subagent_trajectories
    expect(result.agent_info.version, root.agent.version)
    expect(str(root.steps[1].message)[: len(SERVE)], SERVE)
    observations = [step.observation for step in root.steps if step.observation]
    references = observations[0].results[0].subagent_trajectory_ref or []
    expect([it.trajectory_id for it in references], [child.trajectory_id])
    # Harbor adds up the steps itself, and the adapter reports Musher's totals.
    usage = (result.agent_result.model_usage or {})["openai/scripted"]
    assert usage.n_input_tokens > 0
    expect(result.agent_result.n_input_tokens, usage.n_input_tokens)
    expect(result.agent_result.cost_usd, usage.n_input_tokens)


async def unless_that_is_turned_off(bench: Bench) -> None:
    result = await bench.trial("ended", SERVE, keep_jobs=0)
    expect(outcome(result), (None, {"reward": 0}))


async def at_harbors_time_limit_the_agent_is_stopped(bench: Bench) -> None:
    result = await bench.trial("late", "Stall.", limit_s=3)
    expect(outcome(result), ("AgentTimeoutError", {"reward": 0}))
    expect(bench.trajectory("late").extra, {"status": "interrupted"})


async def mushers_error_is_the_trials(bench: Bench) -> None:
    result = await bench.trial("wrong", "Anything.", config={"modle": "a/b"})
    assert result.exception_info and "modle" in result.exception_info.exception_message


async def main() -> None:
    os.environ.update(OPENAI_API_KEY=KEY, HARBOR_TELEMETRY="0")
    model = Server(("127.0.0.1", 0), Script)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{model.server_port}/v1"
        bench = Bench(Path(folder), Path(sys.argv[1]).resolve(), url)
        for check in (
            a_server_stays_up_for_the_verifier,
            unless_that_is_turned_off,
            at_harbors_time_limit_the_agent_is_stopped,
            mushers_error_is_the_trials,
        ):
            await check(bench)
    print("Harbor ran Musher, and read its trajectories.")


asyncio.run(main())
