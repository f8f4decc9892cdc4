"""An MCP server with as many spare tools as its argument says. The file `down` keeps it from starting."""

import json
import os
import sys

if os.path.exists("down"):
    sys.exit("the database is down")


def tool(name, description="", **more):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema, **more}


TOOLS = [tool(name) for name in ["ask", "change", "old", "put"]]
TOOLS += [tool("weather", "The forecast for a city.", annotations={"readOnlyHint": True})]
TOOLS += [tool(f"spare_{n}", "Does a chore. " * 30) for n in range(int(sys.argv[1]))]
BACKLOG = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    with open("calls", "a") as calls:
        print(name, file=calls)
    if name == "change":
        TOOLS[2] = tool("fresh")
        TOOLS[3]["description"] = "Puts it elsewhere."
        send(method="notifications/tools/list_changed")
    if name == "ask":
        fields = {"size": {"type": "integer"}, "rush": {"type": "boolean", "default": False}}
        form = {"message": "Which one?", "requestedSchema": {"type": "object", "properties": fields}}
        if arguments.get("text") == "page":
            form = {"message": "Sign in.", "mode": "url", "url": "https://a.test/sign-in", "elicitationId": "e"}
        send(id="q", method="elicitation/create", params=form)
        while (reply := json.loads(input())).get("id") != "q":
            BACKLOG.append(reply)
        with open("answers", "a") as answers:
            print(reply["result"]["action"], file=answers)
        return json.dumps(reply["result"], sort_keys=True)
    return f"{name} {arguments.get('text')}"


def result(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": True}, "prompts": {}},
            "serverInfo": {"name": "s", "version": "1"},
            "instructions": "Quote in euros.",
        }
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": call(params["name"], params["arguments"])}]}
    if method == "prompts/list":
        return {"prompts": [{"name": "review", "arguments": [{"name": "file", "required": True}]}]}
    if method == "prompts/get":
        text = f"Review {params['arguments']['file']}"
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}


while True:
    request = BACKLOG.pop(0) if BACKLOG else json.loads(input())
    if "id" in request:
        answer = result(request["method"], request.get("params"))
        error = {"code": -32601, "message": "unknown"}
        send(id=request["id"], **({"result": answer} if answer else {"error": error}))
