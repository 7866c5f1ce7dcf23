"""A server on the Python SDK 2.x, for the schemas and results that it really sends."""

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, ConfigDict, Field

server = MCPServer("e2e")


class Hit(BaseModel):
    model_config = ConfigDict(extra="forbid")
    title: str
    summary: str


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid")
    hits: list[Hit]
    best: Hit | None = None


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid")
    content: str = Field(min_length=5000)


def hits(size: int) -> list[Hit]:
    return [Hit(title=f"é{i}", summary="é" * size) for i in range(3)]


@server.tool()
def search(size: int) -> Page:
    return Page(hits=hits(size))


@server.tool()
def items() -> list[Hit]:
    return hits(5000)


@server.tool()
def story() -> str:
    return "é😀" * 5000


@server.tool()
def note() -> Note:
    return Note(content="é" * 5000)


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=0)
