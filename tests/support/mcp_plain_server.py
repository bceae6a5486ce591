"""An MCP server on stdio that is written without the SDK, so that it starts at once and can misbehave.

Its first argument picks its tools, and the others are only there to be reported.
"""

import json
import os
import sys
import time

MODE = sys.argv[1]
ANYTHING = {"type": "object"}
POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
WRAPPED = {"type": "object", "properties": {"result": True}}
TOOLS = {
    "empty": {},
    "twins": {"a.b": ANYTHING, "a_b": ANYTHING, "think": ANYTHING, "shared": ANYTHING},
    "noisy": {"after_noise": ANYTHING, "shared": ANYTHING},
    "late": {"arrived": ANYTHING},
    "main": {
        **dict.fromkeys(["reply", "wrapped_reply", "describe", "hang", "refuse", "unlock"], ANYTHING),
        "any_value": {"type": "object", "properties": {"value": True}},
        "by_reference": {"type": "object", "$ref": "#/$defs/Point", "$defs": {"Point": POINT}},
        "only_reference": {"$ref": "#/$defs/Point", "$defs": {"Point": POINT}},
        "free_form": ANYTHING,
        "malformed": {"type": "object", "properties": {"x": {"enum": 3}}},
    },
}[MODE]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def listed(name):
    output = {"outputSchema": WRAPPED} if name == "wrapped_reply" else {}
    return {"name": name, "inputSchema": TOOLS[name], **output}


def call(name, arguments):
    if name.endswith("reply"):
        return {"content": [], **arguments}
    if name == "describe":
        arguments = {"pid": os.getpid(), "cwd": os.getcwd(), "args": sys.argv[2:], "env": dict(os.environ)}
    elif name == "hang":
        time.sleep(600)
    elif name == "unlock":
        del TOOLS["unlock"]
        TOOLS["unlocked"] = POINT
        send(method="notifications/tools/list_changed")
    return {"content": [], "structuredContent": {"tool": name, **arguments}}


def serve(request):
    method = request["method"]
    params = request.get("params", {})
    if method == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}} if TOOLS else {},
            "serverInfo": {"name": MODE, "version": "1"},
            "instructions": os.environ.get("INSTRUCTIONS", ""),
        }
        send(id=request["id"], result=result)
    elif method == "tools/list" and TOOLS:
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 5)} if start + 5 < len(TOOLS) else {}
        send(id=request["id"], result={"tools": [listed(name) for name in list(TOOLS)[start : start + 5]], **more})
    elif method == "tools/call" and params["name"] == "refuse":
        send(id=request["id"], error={"code": -32000, "message": "The quota is used up."})
    elif method == "tools/call":
        send(id=request["id"], result=call(params["name"], params.get("arguments", {})))
    else:
        send(id=request["id"], error={"code": -32601, "message": "There is no such method."})


if MODE == "late" and not os.path.exists(sys.argv[2]):
    sys.exit("The database is not up.")
for line in sys.stdin:
    if MODE == "noisy":
        print("Listening on stdio", flush=True)
        sys.stderr.write("noise " * 2_000_000)
    if "id" in (received := json.loads(line)):
        serve(received)
