"""Runs Musher as an agent under Harbor. See docs/guides/evaluation.md.

PYTHONPATH=integrations harbor run --agent musher_harbor:Musher --model PROVIDER/MODEL ...
"""

import asyncio
import json
import shlex
import shutil
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, override

import toml
from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field

FOLDER = PurePosixPath("/installed-agent")
BINARY = FOLDER / "musher"
HOME = FOLDER / "musher-home"
MUSHER = f"MUSHER_HOME={HOME} {BINARY}"
HAS_CERTIFICATES = (
    "test -s /etc/ssl/certs/ca-certificates.crt -o -s /etc/pki/tls/certs/ca-bundle.crt"
)
# How long stopping or exporting a session may take.
CHORE_LIMIT_S = 60
# A run that reached its own limit has not gone wrong, and the verifier judges what it did.
ORDERLY_ENDS = {"completed", "timeout", "budget_exhausted"}


class MusherOptions(InstalledAgentOptions):
    binary: str = Field(
        default="musher",
        description="The binary to copy into the environment: a path, or a name on PATH.",
    )
    keep_jobs: str = Field(
        default="4h",
        description="How long servers that the agent started stay up for the verifier. "
        "0 ends them with the answer.",
    )
    timeout: str | None = Field(
        default=None, description="The limit on working time, such as 15m."
    )
    max_cost: str | None = Field(default=None, description="The limit on cost, in USD.")
    max_turns: str | None = Field(
        default=None, description="The limit on each agent's replies."
    )


class Musher(BaseInstalledAgent):
    """Musher in `yolo` mode, since the task's container is the sandbox."""

    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        mcp_servers=True,
        native_config=True,
        native_web_tools=True,
        reasoning_effort=True,
        skills=True,
    )
    options_model: ClassVar[type[MusherOptions]] = MusherOptions
    options: MusherOptions
    MODEL_CONNECTION = ModelConnectionSpec(
        api_key_destination_names={
            "azure": "AZURE_OPENAI_API_KEY",
            "gemini": "GEMINI_API_KEY",
        }
    )

    @staticmethod
    @override
    def name() -> str:
        return "musher"

    @staticmethod
    @override
    def _parse_model_name_for_connection(
        model_name: str, *, skip_model_parsing: bool = False
    ) -> tuple[str | None, str]:
        """The providers' names are Musher's, some of which LiteLLM does not know."""
        provider, slash, model = model_name.partition("/")
        return (provider, model) if slash else (None, model_name)

    @override
    def get_version_command(self) -> str:
        return f"{BINARY} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("musher ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        binary = shutil.which(self.options.binary)
        if binary is None:
            raise RuntimeError(
                f"cannot find the program {self.options.binary}; "
                "give its path with --ak binary=PATH"
            )
        await self.ensure_system_dependencies(environment, ("bash",))
        if (await environment.exec(HAS_CERTIFICATES)).return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))
        await environment.upload_file(Path(binary).resolve(), str(BINARY))
        tried = await environment.exec(
            f"chmod 755 {BINARY} && {BINARY} --version", user="root"
        )
        if tried.return_code != 0:
            raise RuntimeError(
                f"{binary} does not run in the task's environment; build it for that "
                f"processor and a C library no newer: {tried.stderr or tried.stdout}"
            )

    @override
    async def configure(self, environment: BaseEnvironment) -> None:
        owner = (await self.exec_as_agent(environment, "id -u")).stdout.strip()
        await self.exec_as_root(
            environment, f"mkdir -p {HOME}/skills && chown -R {int(owner)} {HOME}"
        )
        config = self.config_source or {}
        await self._upload_config_text(
            environment,
            content=config.read_text(encoding="utf-8-sig")
            if isinstance(config, Path)
            else toml.dumps(config),
            remote_path=f"{HOME}/config.toml",
            filename="config.toml",
        )
        if self.skills_dir:
            skills = shlex.quote(self.skills_dir)
            await self.exec_as_agent(
                environment, f"[ ! -d {skills} ] || cp -RL {skills}/. {HOME}/skills"
            )

    @override
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        prompt, logs = HOME / "prompt.md", self.environment_logs_dir
        await self._upload_config_text(
            environment,
            content=self.render_instruction(instruction),
            remote_path=str(prompt),
            filename=prompt.name,
        )
        # Musher stays in the background for as long as it keeps jobs. Its report is one
        # line, so `head` returns when the work is done, or when Musher dies.
        log, result = (
            shlex.quote(f"{logs}/{it}") for it in ("musher.txt", "result.json")
        )
        command = (
            f"(MUSHER_HOME={HOME} nohup {BINARY} {shlex.join(self._arguments())} "
            f"<{prompt} 2>{log} &) | head -n 1 >{result}; cat {result}"
        )
        try:
            ran = await self.exec_as_agent(
                environment, command, env=dict(self.model_connection.env)
            )
        except asyncio.CancelledError:
            # Harbor's time has run out, and the agent must not work on under the verifier.
            await self._stop(environment)
            raise
        finally:
            await self._export(environment)

        report = last_json(ran.stdout)
        if report.get("status") not in ORDERLY_ENDS:
            cause = report.get("error") or "Musher gave no report; see musher.txt"
            failure = ExecResult(stderr=cause, return_code=1)
            raise self._classify_exec_error("musher run", failure)

    def _arguments(self) -> list[str]:
        options = self.options
        flags = {
            "--model": self.model_name,
            "--effort": options.reasoning_effort,
            "--timeout": options.timeout,
            "--max-cost": options.max_cost,
            "--max-turns": options.max_turns,
            "--keep-jobs": None if options.keep_jobs == "0" else options.keep_jobs,
        }
        return [
            *["run", "-", "--json", "--mode=yolo"],
            *(f"{flag}={value}" for flag, value in flags.items() if value is not None),
            *(
                f"--set={key}={quoted(value)}"
                for key, value in self._settings().items()
            ),
        ]

    def _settings(self) -> dict[str, str | list[str]]:
        """What the trial adds to the user's configuration."""
        settings: dict[str, str | list[str]] = {}
        if url := self.model_connection.user_supplied_base_url:
            provider = (self.model_name or "").partition("/")[0]
            settings[f"providers.{quoted(provider)}.base_url"] = url
        if self.options.disable_web_search:
            settings["permissions.deny"] = ["fetch", "web_search"]
        for server in self.mcp_servers:
            table = f"mcp_servers.{quoted(server.name)}"
            if server.command:
                settings[f"{table}.command"] = server.command
                settings[f"{table}.args"] = server.args
            elif server.url:
                settings[f"{table}.url"] = server.url
        return settings

    async def _stop(self, environment: BaseEnvironment) -> None:
        """Stops every agent. The root's servers stay, as after an answer."""
        listed = await environment.exec(
            f"{MUSHER} ps --json", timeout_sec=CHORE_LIMIT_S
        )
        for session in last_json(listed.stdout).get("sessions", []):
            stop = f"{MUSHER} stop {shlex.quote(session['session_id'])}"
            await environment.exec(stop, timeout_sec=CHORE_LIMIT_S)

    async def _export(self, environment: BaseEnvironment) -> None:
        # Standard output, since `--output` makes a file that Harbor's user cannot read.
        file = shlex.quote(f"{self.environment_logs_dir}/trajectory.json")
        exported = await environment.exec(
            f"{MUSHER} sessions export --format atif >{file} || ! rm {file}",
            # With the key, Musher knows to mask it.
            env=dict(self.model_connection.env),
            timeout_sec=CHORE_LIMIT_S,
        )
        if exported.return_code != 0:
            self.logger.warning("No trajectory: %s", exported.stderr or exported.stdout)

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        file = self.logs_dir / "trajectory.json"
        if not file.is_file():
            return
        if totals := Trajectory.model_validate_json(file.read_bytes()).final_metrics:
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd


def quoted(value: str | list[str]) -> str:
    """`value` in TOML, whose strings and lists of them are JSON's."""
    return json.dumps(value, ensure_ascii=False)


def last_json(output: str | None) -> dict[str, Any]:
    """The last line that is a JSON object. Some environments mix other text in."""
    for line in reversed((output or "").split("\n")):
        if line.startswith("{"):
            found: dict[str, Any] = json.loads(line)
            return found
    return {}
