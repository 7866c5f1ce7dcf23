"""Usage: client.py MAJOR ERA URL CALLS, as client.ts."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from pydantic import BaseModel


class Connection(Protocol):
    async def list_tools(self) -> BaseModel: ...
    async def call_tool(self, name: str, arguments: dict[str, object]) -> BaseModel: ...


@asynccontextmanager
async def connect(major: str, era: str, url: str) -> AsyncIterator[Connection]:
    if major == "1":
        from mcp import ClientSession
        from mcp.client.streamable_http import streamable_http_client

        async with streamable_http_client(url) as (read, write, _), ClientSession(read, write) as session:
            await session.initialize()
            yield session
    else:
        from mcp import Client

        async with Client(url, mode="auto" if era == "modern" else "legacy") as client:
            yield client


async def main(major: str, era: str, url: str, calls: str) -> None:
    async with connect(major, era, url) as connection:
        await connection.list_tools()
        for call in json.loads(calls):
            try:
                result = await connection.call_tool(call["name"], call["arguments"])
                print(result.model_dump_json(by_alias=True, exclude_none=True))
            except Exception as error:
                print(json.dumps({"thrown": str(error)}))


asyncio.run(main(*sys.argv[1:]))
