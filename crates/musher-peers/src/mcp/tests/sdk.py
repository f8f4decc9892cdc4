"""A server on the official Python SDK."""

import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("sdk")
was_cancelled = anyio.Event()


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def revision(context: Context) -> str:
    return context.request_context.protocol_version


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n", format="png")


@server.tool()
async def wait() -> None:
    try:
        open("gate", "w").close()
        await anyio.sleep_forever()
    finally:
        was_cancelled.set()


@server.tool()
async def wait_for_cancellation() -> str:
    await was_cancelled.wait()
    return "cancelled"


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"note {name}"


if sys.argv[1] == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([listener])
else:
    server.run()
