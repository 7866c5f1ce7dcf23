"""Connects one of the official Python clients, in one protocol era."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from pydantic import BaseModel


class Connection(Protocol):
    async def list_tools(self) -> BaseModel: ...
    async def call_tool(self, name: str, arguments: dict[str, object]) -> BaseModel: ...
    async def read_resource(self, uri: str) -> BaseModel: ...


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
