"""Serves other people's servers over Streamable HTTP, with FastMCP.

Usage: published.py ERA PYTHONPATH COMMAND [ARGUMENT...]
       published.py openapi URL

The first form proxies a server that speaks stdio, in the era "legacy" or in each
client's own, "mirrored". The second generates a server from URL/openapi.json.
"""

import sys

import httpx2
import uvicorn
from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


def proxy(era: str, python_path: str, command: str, *arguments: str) -> FastMCP:
    transport = StdioTransport(command, list(arguments), env={"PYTHONPATH": python_path})
    return create_proxy(transport, mode=None if era == "mirrored" else era)


def generate(url: str) -> FastMCP:
    description = httpx2.get(f"{url}/openapi.json", trust_env=False).json()
    return FastMCP.from_openapi(description, client=httpx2.AsyncClient(base_url=url, trust_env=False))


server = generate(sys.argv[2]) if sys.argv[1] == "openapi" else proxy(*sys.argv[1:])
uvicorn.run(server.http_app(), host="127.0.0.1", port=0, access_log=False)
