"""What the checks share: a scripted model on loopback, and a project that uses it."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PATIENCE_S = 60
TOKEN = "a-token-for-this-check"


class Model(BaseHTTPRequestHandler):
    """Answers in the OpenAI chat format. A subclass gives the script as `reply`."""

    turn = 0
    """The replies that the agent has had so far."""
    last_text = ""
    """Of the last message."""
    results: list[str]
    """What its calls have returned."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        """`heard` is the user messages; `has_result` is whether a tool result came last."""
        raise NotImplementedError

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        heard = [it["content"] for it in body["messages"] if it["role"] == "user"]
        self.turn = sum(it["role"] == "assistant" for it in body["messages"])
        self.last_text = str(body["messages"][-1]["content"])
        self.results = [
            it["content"] for it in body["messages"] if it["role"] == "tool"
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.reply(heard, body["messages"][-1]["role"] == "tool")

    def say(self, text: str) -> None:
        self.stream({"content": text}, "stop")

    def call(self, tool: str, **arguments: object) -> None:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": "1", "type": "function", "function": function}
        self.stream({"tool_calls": [call]}, "tool_calls")

    def stall(self) -> None:
        """Begins an answer, and returns when Musher drops the request."""
        try:
            self.stream({"content": "Thinking"}, None)
            self.rfile.read()
        except ConnectionError:
            pass

    def stream(self, delta: Json, finish: str | None) -> None:
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        end = "data: [DONE]\n\n" if finish else ""
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n{end}".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps requests off standard error."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@dataclass
class Project:
    musher: Path
    workspace: Path
    env: dict[str, str]

    @contextmanager
    def listening(self, *arguments: str) -> Iterator[str]:
        """Runs a Musher that listens, and gives its URL."""
        with subprocess.Popen(
            [self.musher, *arguments],
            cwd=self.workspace,
            env=self.env,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            assert process.stderr
            try:
                yield process.stderr.readline().split()[-1]
            finally:
                process.terminate()


@contextmanager
def project(musher: Path, script: type[Model]) -> Iterator[Project]:
    model = Server(("127.0.0.1", 0), script)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        home, workspace = Path(folder, "home"), Path(folder, "workspace")
        home.mkdir()
        workspace.mkdir()
        (home / "config.toml").write_text(
            "model = 'mock/scripted'\nmode = 'ask'\n"
            "[providers.mock]\napi = 'openai-chat'\n"
            f"base_url = 'http://127.0.0.1:{model.server_port}/v1'\n"
        )
        env = {"HOME": folder, "MUSHER_HOME": str(home), "MUSHER_TOKEN": TOKEN}
        yield Project(musher.resolve(), workspace, env)


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"expected {wanted!r}, got {found!r}")
