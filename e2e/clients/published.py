"""Serves other people's servers over Streamable HTTP, with FastMCP.

Usage: published.py stdio PYTHONPATH COMMAND [ARGUMENT...]    proxies a server that speaks stdio
       published.py openapi URL                               generates one from URL/openapi.json
"""

import sys

import httpx2
import uvicorn
from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


def proxy(python_path: str, command: str, *arguments: str) -> FastMCP:
    return create_proxy(StdioTransport(command, list(arguments), env={"PYTHONPATH": python_path}))


def generate(url: str) -> FastMCP:
    description = httpx2.get(f"{url}/openapi.json", trust_env=False).json()
    return FastMCP.from_openapi(description, client=httpx2.AsyncClient(base_url=url, trust_env=False))


server = proxy(*sys.argv[2:]) if sys.argv[1] == "stdio" else generate(sys.argv[2])
uvicorn.run(server.http_app(), host="127.0.0.1", port=0, access_log=False)
