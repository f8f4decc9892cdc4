"""Serves a workload's script as Chat Completions and Responses. It forwards nothing.

Usage: mock_model.py PEER WORKLOAD SIZE FOLDER
Prints a line when it listens, and on SIGTERM a line of JSON with what it saw.
"""

import asyncio
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator

from peers import CONTEXT, MODEL, PEERS, PORT, Call
from workloads import History, Json, Script

FANOUT_LATENCY_S = 0.1
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def chat_message(reply: list[Call] | str, prefix: str) -> tuple[Json, str]:
    """The message, and why it ends."""
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}, "stop"
    functions = [
        {"name": name, "arguments": json.dumps(arguments)} for name, arguments in reply
    ]
    calls = [
        {
            "index": index,
            "id": f"{prefix}_{index}",
            "type": "function",
            "function": function,
        }
        for index, function in enumerate(functions)
    ]
    return {"role": "assistant", "tool_calls": calls}, "tool_calls"


def completion(kind: str, **choice: object) -> Json:
    choices = [{"index": 0, "finish_reason": None, **choice}]
    return {
        "id": "chatcmpl-1",
        "object": kind,
        "created": 1,
        "model": MODEL,
        "choices": choices,
    }


def chat_events(
    reply: list[Call] | str, prefix: str, request: Json
) -> Iterator[Json | str]:
    kind, (message, finish) = "chat.completion.chunk", chat_message(reply, prefix)
    deltas = [
        {**message, "tool_calls": [call]} for call in message.get("tool_calls", [])
    ]
    yield from (completion(kind, delta=delta) for delta in deltas or [message])
    yield {**completion(kind, delta={}, finish_reason=finish), "usage": CHAT_USAGE}
    yield "[DONE]"


def responses_events(
    reply: list[Call] | str, prefix: str, request: Json
) -> Iterator[Json | str]:
    response = {"id": f"resp_{prefix}"}
    yield {"type": "response.created", "response": response}
    items: list[Json] = []
    if isinstance(reply, str):
        item = {
            "type": "message",
            "id": f"msg_{prefix}",
            "role": "assistant",
            "content": [],
        }
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        place = {"output_index": 0, "item_id": item["id"]}
        yield {"type": "response.output_text.delta", **place, "delta": reply}
        items.append({**item, "content": [{"type": "output_text", "text": reply}]})
    else:
        groups = request.get("tools", [])
        spaces = {
            t["name"]: {"namespace": g["name"]}
            for g in groups
            for t in g.get("tools", [])
        }
        for index, (name, arguments) in enumerate(reply):
            ids = {"id": f"fc_{prefix}_{index}", "call_id": f"{prefix}_{index}"}
            call = {
                "name": name,
                "arguments": json.dumps(arguments),
                **spaces.get(name, {}),
            }
            items.append({"type": "function_call", **ids, **call})
    for index, done in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": done}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def frame(event: Json | str) -> bytes:
    name = (
        f"event: {event['type']}\n"
        if isinstance(event, dict) and "type" in event
        else ""
    )
    data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def plain(status: bytes, value: Json) -> bytes:
    body = json.dumps(value).encode()
    head = (
        b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    return head % (status, len(body)) + body


async def read_request(reader: asyncio.StreamReader) -> tuple[str, bytes]:
    """The path and the body."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {
        name.lower(): value.strip()
        for name, value in (it.split(":", 1) for it in lines)
    }
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    if headers.get("transfer-encoding") == "chunked":
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return first.split(" ")[1], body


class Model:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.first_bytes = 0

    async def serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        writer.get_extra_info("socket").setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        try:
            while True:
                writer.write(await self.answer(*await read_request(reader)))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def answer(self, path: str, body: bytes) -> bytes:
        if path == "/v1/models":
            models = [{"id": MODEL, "context_length": CONTEXT}]
            return plain(b"200 OK", {"object": "list", "data": models})
        if path not in ("/v1/chat/completions", "/v1/responses"):
            return plain(b"403 Forbidden", {})
        arrived, request = time.monotonic(), json.loads(body)
        history = History(request)
        if history.who == "root":
            self.first_bytes = self.first_bytes or len(body)
        reply, prefix = self.script.reply(history), f"call_{history.who}_{history.step}"
        if self.script.workload in ("fanout", "writers"):
            await asyncio.sleep(arrived + FANOUT_LATENCY_S - time.monotonic())
        if reply is None:
            return STREAM_HEAD
        if not request.get("stream"):
            message, finish = chat_message(reply, prefix)
            whole = completion("chat.completion", message=message, finish_reason=finish)
            return plain(b"200 OK", {**whole, "usage": CHAT_USAGE})
        events = responses_events if path.endswith("/responses") else chat_events
        return (
            STREAM_HEAD
            + b"".join(map(frame, events(reply, prefix, request)))
            + b"0\r\n\r\n"
        )


async def main(peer: str, workload: str, size: str, folder: str) -> None:
    script, stop = Script(PEERS[peer], workload, int(size), folder), asyncio.Event()
    model = Model(script)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await asyncio.start_server(
        model.serve, "127.0.0.1", PORT, backlog=4096, limit=1 << 22
    )
    print("ready", flush=True)
    await stop.wait()
    seen = {"verified": script.verified, "most_live": script.most_live}
    print(json.dumps({**seen, "first_bytes": model.first_bytes}), flush=True)
    os._exit(0)  # Without waiting for open connections.


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
