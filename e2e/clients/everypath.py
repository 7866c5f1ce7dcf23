"""A server on the Python SDK 2.x that answers on every path, and prints a line whenever its tool runs."""

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.types import Receive, Scope, Send

server = MCPServer("everypath")


@server.tool()
def work() -> str:
    print("the tool ran", flush=True)
    return "done"


routed = server.streamable_http_app(stateless_http=True, json_response=True)


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        await server.session_manager.handle_request(scope, receive, send)
    else:
        await routed(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=0, access_log=False)
