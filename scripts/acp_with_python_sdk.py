"""Drives `musher acp` with the official Python SDK, as an editor would.

Usage: python3 scripts/acp_with_python_sdk.py PATH_TO_MUSHER
Needs the `agent-client-protocol` package. The model is scripted here, on loopback.
"""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import cast

from acp import Agent, Client, schema, spawn_agent_process
from scripted import PATIENCE_S, Model, Project, expect, project

GREETING = "Hello, café ✓"
PLAN = [{"content": "Edit", "status": "in_progress"}]


class Script(Model):
    """Does what the last message names, and otherwise repeats it."""

    def reply(self, heard: list[str], has_result: bool) -> None:
        if has_result:
            self.say("Done")
        elif heard[-1] == "edit":
            self.call("edit", path="notes.txt", old_string="one", new_string="two")
        elif heard[-1] == "plan":
            self.call("todo", items=PLAN)
        elif heard[-1] == "delegate":
            self.call("delegate_task", goal="help")
        elif heard[-1] == "stall":
            self.stall()
        else:
            self.say(heard[-1] if heard[-1] != "count" else str(len(heard)))


class Editor:
    """Has one buffer with unsaved changes, and allows whatever it is asked."""

    def __init__(self) -> None:
        self.buffer = "one\ntyped\n"
        self.updates: list[object] = []
        self.approved: list[tuple[str | None, str]] = []
        self.has_text = asyncio.Event()

    async def session_update(self, update: object, **_: object) -> None:
        self.updates.append(update)
        if isinstance(update, schema.AgentMessageChunk):
            self.has_text.set()

    async def request_permission(
        self,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        self.approved += [
            (it.old_text, it.new_text)
            for it in tool_call.content or []
            if isinstance(it, schema.FileEditToolCallContent)
        ]
        once = next(it.option_id for it in options if it.kind == "allow_once")
        outcome = schema.AllowedOutcome(outcome="selected", option_id=once)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def read_text_file(self, **_: object) -> schema.ReadTextFileResponse:
        return schema.ReadTextFileResponse(content=self.buffer)

    async def write_text_file(self, content: str, **_: object) -> None:
        self.buffer = content

    def texts(self, kind: type[schema.ContentChunk]) -> list[str]:
        blocks = [it.content for it in self.updates if isinstance(it, kind)]
        return [it.text for it in blocks if isinstance(it, schema.TextContentBlock)]

    def cards(self) -> list[tuple[str, str | None]]:
        """The last word of each tool call's title, and its latest status."""
        cards: dict[str, tuple[str, str | None]] = {}
        for it in self.updates:
            if isinstance(it, schema.ToolCallStart):
                cards[it.tool_call_id] = (it.title.split()[-1], it.status)
            elif isinstance(it, schema.ToolCallProgress) and it.status:
                cards[it.tool_call_id] = (cards[it.tool_call_id][0], it.status)
        return list(cards.values())

    def plan(self) -> list[dict[str, str]]:
        plans = [it for it in self.updates if isinstance(it, schema.AgentPlanUpdate)]
        return [{"content": e.content, "status": e.status} for e in plans[-1].entries]


@asynccontextmanager
async def connect(place: Project, editor: Editor) -> AsyncIterator[Agent]:
    """Starts an agent, which must exit cleanly when its input ends."""
    # The SDK's type also lists the methods for terminals, which Musher never calls.
    async with spawn_agent_process(
        cast(Client, editor), str(place.musher), "acp", env=place.env
    ) as (agent, process):
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        hello = await agent.initialize(1, schema.ClientCapabilities(fs=files))
        expect(hello.protocol_version, 1)
        yield agent
    expect(process.returncode, 0)


async def prompt(agent: Agent, session: str, text: str) -> str:
    block = schema.TextContentBlock(type="text", text=text)
    response = await agent.prompt(session_id=session, prompt=[block])
    return response.stop_reason


async def work(place: Project, editor: Editor) -> str:
    notes = place.workspace / "notes.txt"
    notes.write_text("one\n")
    async with connect(place, editor) as agent:
        session = (await agent.new_session(str(place.workspace))).session_id
        for text in [GREETING, "plan", "edit", "delegate"]:
            expect(await prompt(agent, session, text), "end_turn")
        expect(editor.texts(schema.AgentMessageChunk)[0], GREETING)
        expect(editor.approved, [("one\ntyped\n", "two\ntyped\n")])
        expect([editor.buffer, notes.read_text()], ["two\ntyped\n"] * 2)

        editor.has_text.clear()
        stalled = asyncio.create_task(prompt(agent, session, "stall"))
        await editor.has_text.wait()
        await agent.cancel(session)
        expect(await stalled, "cancelled")
    return session


async def reload(place: Project, editor: Editor, session: str) -> None:
    async with connect(place, editor) as agent:
        listed = await agent.list_sessions(str(place.workspace))
        expect([it.session_id for it in listed.sessions], [session])
        await agent.load_session(cwd=str(place.workspace), session_id=session)
        await agent.set_session_mode(session_id=session, mode_id="read-only")
        expect(await prompt(agent, session, "count"), "end_turn")
        said = editor.texts(schema.UserMessageChunk)
        expect(said, [GREETING, "plan", "edit", "delegate", "stall"])
        # Six prompts, and the news of the mode.
        expect(editor.texts(schema.AgentMessageChunk)[-1], "7")


async def check(place: Project) -> None:
    first, second = Editor(), Editor()
    await reload(place, second, await work(place, first))
    for editor in first, second:
        expect(editor.plan(), PLAN)
        titles = ["notes.txt", "help", "help"]
        expect(editor.cards(), [(title, "completed") for title in titles])


def main(musher: Path) -> None:
    # The SDK only logs a notification that does not match its schema.
    complaints = BufferingHandler(capacity=1000)
    logging.basicConfig(level=logging.WARNING, handlers=[complaints])
    with project(musher, Script) as place:
        asyncio.run(asyncio.wait_for(check(place), PATIENCE_S))
    expect([complaints.format(it) for it in complaints.buffer], [])
    print("The Python SDK prompts, approves, cancels and reloads over ACP.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
