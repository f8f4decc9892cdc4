"""What the scripted model answers in each workload, and what it saw done."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peers import Call, Peer

Json = dict[str, Any]
# Tool calls, a final text, or None to stall.
Reply = list[Call] | str | None

PROMPT = "BENCH_root do the task."
ANSWER = "ROOT_DONE"
SLEEP = "sleep 300"
# The file that is edited again and again. `large_repository.py` has one too.
COUNTER = "counter.txt"


def content_of(number: int) -> str:
    return f"content-{number}-end"


def count_of(number: int) -> str:
    return f"count-{number}-end"


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else json.dumps(content)


class History:
    """Who asks, by a marker in the first user messages, and how far that agent has come."""

    def __init__(self, request: Json) -> None:
        self.who = "aux"  # Titles and summaries.
        self.results: dict[str, str] = {}
        texts = []
        for message in request.get("messages") or request.get("input") or []:
            text = text_of(message.get("content") or message.get("output") or "")
            if (
                message.get("role") == "tool"
                or message.get("type") == "function_call_output"
            ):
                self.results[message.get("tool_call_id") or message["call_id"]] = text
            elif (
                message.get("role") == "user"
                and not self.results
                and request.get("tools")
            ):
                marker = re.search(r"BENCH_(root|child\d+)", text)
                self.who = marker[1] if marker else self.who
            texts.append(text)
        self.text = "\n".join(texts)
        self.step = 1 + max(
            (int(call.split("_")[2]) for call in self.results), default=-1
        )


@dataclass
class Script:
    peer: Peer
    workload: str
    size: int
    folder: str
    # Calls whose effect came back, or children whose work reached the root.
    verified: int = 0
    most_live: int = 0
    live: set[int] = field(default_factory=set)
    finished: set[int] = field(default_factory=set)

    def reply(self, history: History) -> Reply:
        if history.who == "aux":
            return "Title"
        if self.workload == "oneshot":
            self.verified = 1
            return ANSWER
        if self.workload == "loop":
            self.verified += content_of(history.step - 1) in history.text
            return [self.read(history.step)] if history.step < self.size else ANSWER
        if self.workload in ("edits", "turns"):
            return self.editor(history)
        if self.workload == "writers":
            return (
                self.merger(history) if history.who == "root" else self.writer(history)
            )
        if self.workload != "fanout" and (
            history.who != "root" or not self.peer.child_has_shell
        ):
            return [self.peer.shell(SLEEP)] if history.step == 0 else None
        return self.root(history) if history.who == "root" else self.child(history)

    def editor(self, history: History) -> Reply:
        """After one read, edits take turns with commands that show them."""
        path, (edits, is_edit) = f"{self.folder}/{COUNTER}", divmod(history.step, 2)
        if history.step == 0:
            return [self.peer.read(path)]
        if not is_edit:
            return [self.peer.shell(f"cat {COUNTER} # {edits}")]
        if edits and count_of(edits) in history.results[f"call_root_{2 * edits}_0"]:
            self.verified += 2
        if history.step > self.size:
            return ANSWER
        return [self.peer.edit(path, count_of(edits), count_of(edits + 1))]

    def merger(self, history: History) -> Reply:
        children = range(self.size)
        if history.step == 0:
            return self.peer.delegate_writers(
                [f"BENCH_child{n} edit and test." for n in children]
            )
        if history.step == 1:
            return self.peer.merge(self.size, history.text)
        merged = {
            n
            for n in children
            if f"edited-{n}-" in Path(self.folder, f"f{n}.txt").read_text()
        }
        self.verified = len(merged & self.finished)
        return ANSWER

    def writer(self, history: History) -> Reply:
        number = self.arrive(history)
        path, new = f"f{number}.txt", f"edited-{number}-end"
        calls = [
            self.peer.read(path),
            *self.peer.write_apart(number, path, content_of(number), new),
        ]
        if history.step < len(calls):
            return [calls[history.step]]
        return self.leave(number, new in [*history.results.values()][-1])

    def root(self, history: History) -> Reply:
        children = range(self.size)
        if history.step == 0:
            return self.peer.delegate(
                [f"BENCH_child{n} read two files." for n in children]
            )
        heard = {int(n) for n in re.findall(r"CHILD_DONE_(\d+)", history.text)}
        self.verified = len(heard & self.finished)
        return (
            self.peer.wait([n for n in children if n not in heard], history.results)
            or ANSWER
        )

    def child(self, history: History) -> Reply:
        number = self.arrive(history)
        if history.step < 2:
            return [self.read(2 * number + history.step)]
        contents = [content_of(2 * number + step) for step in (0, 1)]
        return self.leave(number, all(it in history.text for it in contents))

    def arrive(self, history: History) -> int:
        """Counts the child that asks as live, and gives its number."""
        number = int(history.who.removeprefix("child"))
        self.live.add(number)
        self.most_live = max(self.most_live, len(self.live))
        return number

    def leave(self, number: int, is_done: bool) -> str:
        self.live.discard(number)
        if is_done:
            self.finished.add(number)
        return f"CHILD_DONE_{number}."

    def read(self, number: int) -> Call:
        return self.peer.read(f"{self.folder}/f{number}.txt")
