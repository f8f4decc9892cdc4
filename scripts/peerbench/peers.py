"""How each program is installed, configured and started, and what its tools are called."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

Call = tuple[str, dict[str, Any]]
Env = dict[str, str]

REPOSITORY = Path(__file__).resolve().parents[2]
INSTALLED = Path(os.environ.get("PEERS", Path.home() / ".cache/musher-peers"))
PORT = 18080  # Always free: every run has its own network namespace.
BASE_URL = f"http://127.0.0.1:{PORT}/v1"
MODEL = "mock-model"
CONTEXT = 1_000_000  # So large that no peer compacts.


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def pip_install(folder: Path, requirement: str) -> None:
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", requirement)


class Peer:
    program: Path
    child_has_shell = True

    def install(self) -> None:
        raise NotImplementedError

    def configure(self, home: Path, limit: int | None) -> Env:
        """Writes the configuration. `limit` is the turns and children to allow, if not the default."""
        raise NotImplementedError

    def arguments(self, prompt: str) -> list[str]:
        raise NotImplementedError

    def read(self, path: str) -> Call:
        raise NotImplementedError

    def shell(self, command: str) -> Call:
        return "bash", {"command": command, "description": "bench"}

    def edit(self, path: str, old: str, new: str) -> Call:
        return self.shell(f"sed -i 's/{old}/{new}/' {path}")

    def delegate_writers(self, prompts: list[str]) -> list[Call]:
        """As `delegate`, for children that each work in a worktree."""
        return self.delegate(prompts)

    def write_apart(self, child: int, path: str, old: str, new: str) -> list[Call]:
        """A child's calls in turn, to edit `path` in its worktree and test that.

        No peer makes worktrees, so a child runs git itself. `git worktree add` fails beside
        another, hence the lock.
        """
        tree = f"../home/child{child}"
        add = f"flock .git git worktree add -q -b child{child} {tree}"
        return [
            self.shell(f"{add} && sed -i 's/{old}/{new}/' {tree}/{path}"),
            self.shell(f"cd {tree} && grep {new} {path} && git commit -qam work"),
        ]

    def merge(self, children: int, results: str) -> list[Call]:
        """The calls that bring in all the children's work, given what starting them returned."""
        branches = " ".join(f"child{child}" for child in range(children))
        return [
            self.shell(f"for it in {branches}; do git merge -q --no-edit $it; done")
        ]

    def delegate(self, prompts: list[str]) -> list[Call]:
        """The calls that start all children at once."""
        return [("delegate_task", {"tasks": [{"goal": prompt} for prompt in prompts]})]

    def wait(self, pending: list[int], results: dict[str, str]) -> list[Call]:
        """Further calls that the root needs to hear from the `pending` children."""
        return []


class Musher(Peer):
    program = Path(
        os.environ.get("MUSHER_BIN", REPOSITORY / "target/dist/musher")
    ).resolve()

    def install(self) -> None:
        manifest = REPOSITORY / "Cargo.toml"
        run("cargo", "build", "--profile=dist", "--locked", "--manifest-path", manifest)

    def configure(self, home: Path, limit: int | None) -> Env:
        lines = [
            f"model = 'mock/{MODEL}'",
            "providers.mock.api = 'openai-chat'",
            f"providers.mock.base_url = '{BASE_URL}'",
            "providers.mock.api_key_env = 'OPENAI_API_KEY'",
            f"providers.mock.models.{MODEL}.context_window = {CONTEXT}",
        ]
        if limit:
            lines += [
                f"providers.mock.max_concurrent_requests = {limit}",
                f"limits.max_agents = {limit}",
                f"limits.max_concurrent_children = {limit}",
                f"limits.max_turns = {limit + 10}",
            ]
        write(home / "musher/config.toml", "\n".join(lines))
        return {"MUSHER_HOME": str(home / "musher")}

    def arguments(self, prompt: str) -> list[str]:
        return ["run", prompt]

    def read(self, path: str) -> Call:
        return "read", {"path": path}

    def shell(self, command: str) -> Call:
        return "bash", {"command": command}

    def edit(self, path: str, old: str, new: str) -> Call:
        return "edit", {"path": path, "old_string": old, "new_string": new}

    def delegate_writers(self, prompts: list[str]) -> list[Call]:
        tasks = [{"goal": prompt, "isolation": "worktree"} for prompt in prompts]
        return [("delegate_task", {"tasks": tasks})]

    def write_apart(self, child: int, path: str, old: str, new: str) -> list[Call]:
        return [self.edit(path, old, new), self.shell(f"grep {new} {path}")]

    def merge(self, children: int, results: str) -> list[Call]:
        ids = dict.fromkeys(re.findall(r'"subagent_id":\s*"([^"]+)"', results))
        return [("merge_subagent", {"subagent_id": it}) for it in ids]


class Crush(Peer):
    program = INSTALLED / "crush/bin/crush"
    child_has_shell = False

    def install(self) -> None:
        place = ("--prefix", INSTALLED / "crush", "--channel", "conda-forge")
        run(
            "micromamba",
            "create",
            "--quiet",
            "--yes",
            *place,
            "crush=0.46.1",
            "ripgrep",
        )

    def configure(self, home: Path, limit: int | None) -> Env:
        model = {
            "id": MODEL,
            "name": MODEL,
            "context_window": CONTEXT,
            "default_max_tokens": 8192,
        }
        provider = {"type": "openai-compat", "base_url": BASE_URL, "api_key": "dummy"}
        chosen = {"provider": "mock", "model": MODEL}
        settings = {
            "providers": {"mock": {**provider, "models": [model]}},
            "models": {"large": chosen, "small": chosen},
            "options": {
                "disable_metrics": True,
                "disable_provider_auto_update": True,
                "disable_default_providers": True,
                "data_directory": str(home / "crush-data"),
            },
        }
        write(home / ".config/crush/crush.json", json.dumps(settings))
        return {
            "CRUSH_DISABLE_METRICS": "1",
            "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1",
            # The release check has no switch, so it goes to the mock, which refuses it.
            "HTTPS_PROXY": f"http://127.0.0.1:{PORT}",
            "NO_PROXY": "127.0.0.1,localhost",
        }

    def arguments(self, prompt: str) -> list[str]:
        return ["run", "--quiet", prompt]

    def read(self, path: str) -> Call:
        return "view", {"file_path": path}

    def edit(self, path: str, old: str, new: str) -> Call:
        return "edit", {"file_path": path, "old_string": old, "new_string": new}

    def delegate(self, prompts: list[str]) -> list[Call]:
        return [("agent", {"prompt": prompt}) for prompt in prompts]


class Codex(Peer):
    # The native binary: npm's `codex` command is a Node launcher around it.
    program = INSTALLED.joinpath(
        "codex/node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
    )

    def install(self) -> None:
        run("npm", "install", "--prefix", INSTALLED / "codex", "@openai/codex@0.177.3")

    def configure(self, home: Path, limit: int | None) -> Env:
        features = [
            "plugins",
            "remote_plugin",
            "apps",
            "api_key_model_discovery",
            "daemon_updates",
        ]
        lines = [
            f"model = '{MODEL}'",
            "model_provider = 'mock'",
            f"model_context_window = {CONTEXT}",
            "check_for_update_on_startup = false",
            "web_search = 'disabled'",
            "model_providers.mock.name = 'mock'",
            f"model_providers.mock.base_url = '{BASE_URL}'",
            "model_providers.mock.env_key = 'OPENAI_API_KEY'",
            "model_providers.mock.wire_api = 'responses'",
            "analytics.enabled = false",
            "feedback.enabled = false",
            "otel.metrics_exporter = 'none'",
            *(f"features.{feature} = false" for feature in features),
        ]
        if limit:
            lines.append(f"agents.max_concurrent_threads_per_session = {limit}")
        write(home / ".codex/config.toml", "\n".join(lines))
        return {}

    def arguments(self, prompt: str) -> list[str]:
        return ["exec", "--strict-config", prompt]

    def read(self, path: str) -> Call:
        return "exec_command", {"cmd": f"cat {path}", "login": False}

    def shell(self, command: str) -> Call:
        return "exec_command", {"cmd": command, "yield_time_ms": 30000}

    def delegate(self, prompts: list[str]) -> list[Call]:
        return [("spawn_agent", {"message": prompt}) for prompt in prompts]

    def wait(self, pending: list[int], results: dict[str, str]) -> list[Call]:
        """`wait_agent` returns when any target ends, so it is repeated for the rest."""
        spawned = "".join(results.get(f"call_root_0_{child}", "") for child in pending)
        heard = "".join(results.values())
        agents = re.findall(r'"agent_id":\s*"([^"]+)"', spawned)
        targets = [agent for agent in agents if f'"{agent}":{{"errored' not in heard]
        return (
            [("wait_agent", {"targets": targets, "timeout_ms": 300000})]
            if targets
            else []
        )


class Opencode(Peer):
    program = INSTALLED / "opencode/node_modules/opencode-linux-x64/bin/opencode"

    def install(self) -> None:
        folder = INSTALLED / "opencode"
        run(
            "npm",
            "install",
            "--ignore-scripts",
            "--prefix",
            folder,
            "opencode-ai@1.19.5",
        )

    def configure(self, home: Path, limit: int | None) -> Env:
        folder = home / ".config/opencode"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": BASE_URL, "apiKey": "dummy"},
            "models": {MODEL: {"limit": {"context": CONTEXT, "output": 8192}}},
        }
        settings = {
            "model": f"mock/{MODEL}",
            "autoupdate": False,
            "share": "disabled",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
        }
        write(folder / "opencode.json", json.dumps(settings))
        # It installs its plugin SDK in the background unless that looks done.
        (folder / "node_modules").mkdir(exist_ok=True)
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        write(folder / "package-lock.json", json.dumps(lock))
        disabled = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
        return {f"OPENCODE_DISABLE_{name}": "1" for name in disabled}

    def arguments(self, prompt: str) -> list[str]:
        return ["run", "--pure", "--title", "bench", prompt]

    def read(self, path: str) -> Call:
        return "read", {"filePath": path}

    def delegate(self, prompts: list[str]) -> list[Call]:
        task = {"description": "child", "subagent_type": "general"}
        return [("task", {**task, "prompt": prompt}) for prompt in prompts]


class Hermes(Peer):
    program = INSTALLED / "hermes/bin/hermes"

    def install(self) -> None:
        pip_install(INSTALLED / "hermes", "hermes-agent==0.19.0")

    def configure(self, home: Path, limit: int | None) -> Env:
        server = {"provider": "custom", "base_url": BASE_URL, "api_key": "dummy"}
        settings: dict[str, Any] = {
            "model": {**server, "default": MODEL, "context_length": CONTEXT},
            "model_catalog": {"enabled": False},
            "security": {"allow_lazy_installs": False, "tirith_enabled": False},
            "lsp": {"install_strategy": "manual"},
            "auxiliary": {"title_generation": {"enabled": False}},
        }
        if limit:
            # Turns cannot be raised: with -z it always stops at 90.
            settings["delegation"] = {"max_concurrent_children": limit}
        write(home / ".hermes/config.yaml", json.dumps(settings))
        # Two catalogue fetches have no switch; a fresh cache prevents them.
        write(home / ".hermes/models_dev_cache.json", '{"mock": {"models": {}}}')
        metadata = json.dumps({MODEL: {"context_length": CONTEXT}})
        write(home / ".hermes/cache/openrouter_model_metadata.json", metadata)
        return {}

    def arguments(self, prompt: str) -> list[str]:
        return ["-z", prompt]

    def read(self, path: str) -> Call:
        return "read_file", {"path": path}

    def shell(self, command: str) -> Call:
        return "terminal", {"command": command}


class PydanticAi(Peer):
    program = INSTALLED / "pydantic/bin/python"

    def install(self) -> None:
        pip_install(INSTALLED / "pydantic", "pydantic-ai-slim[openai]==2.82.0")

    def configure(self, home: Path, limit: int | None) -> Env:
        return {"OPENAI_BASE_URL": BASE_URL}

    def arguments(self, prompt: str) -> list[str]:
        return [str(Path(__file__).with_name("pydantic_agent.py")), prompt]

    def read(self, path: str) -> Call:
        return "read_file", {"path": path}

    def shell(self, command: str) -> Call:
        return "shell", {"command": command}

    def delegate(self, prompts: list[str]) -> list[Call]:
        return [("delegate", {"task": prompt}) for prompt in prompts]


PEERS: dict[str, Peer] = {
    "musher": Musher(),
    "crush": Crush(),
    "codex": Codex(),
    "opencode": Opencode(),
    "hermes": Hermes(),
    "pydantic-ai": PydanticAi(),
}
