"""A server on the Python SDK 1.x, with sessions, resumable streams and tasks.

Its work runs until /finish is asked for, and /report says what it has seen.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass

import uvicorn
from mcp import types
from mcp.server.experimental.task_context import ServerTaskContext
from mcp.server.fastmcp.server import StreamableHTTPASGIApp
from mcp.server.lowlevel import Server
from mcp.server.streamable_http import EventCallback, EventMessage, EventStore
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route


@dataclass
class Report:
    running: int = 0
    peak: int = 0
    cancelled: int = 0


class Events(EventStore):
    def __init__(self) -> None:
        self.events: list[tuple[str, types.JSONRPCMessage | None]] = []

    async def store_event(self, stream_id: str, message: types.JSONRPCMessage | None) -> str:
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id: str, send_callback: EventCallback) -> str:
        last = int(last_event_id)
        wanted = self.events[last][0]
        for index, (stream, message) in enumerate(self.events):
            if index > last and stream == wanted and message is not None:
                await send_callback(EventMessage(message, str(index)))
        return wanted


report = Report()
finished = asyncio.Event()
server: Server[object, Request] = Server("worker")
tasks = server.experimental.enable_tasks()


def text(words: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=words)], isError=failed)


async def work(task_id: str | None) -> bool:
    """Return False if the task was cancelled."""
    report.running += 1
    report.peak = max(report.peak, report.running)
    over = finished
    try:
        while not over.is_set():
            task = await tasks.store.get_task(task_id) if task_id else None
            if task and task.status == "cancelled":
                report.cancelled += 1
                return False
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        report.cancelled += 1
        raise
    finally:
        report.running -= 1
    return True


@server.call_tool(validate_input=False)
async def call_tool(name: str, arguments: dict[str, int | str]) -> types.CallToolResult | types.CreateTaskResult:
    context = server.request_context
    if name in ("ask", "ask_aside"):
        related = context.request_id if name == "ask" else None
        answer = await context.session.elicit("Go on?", {"type": "object", "properties": {}}, related)
        return text(answer.action)
    result = text("x" * int(arguments.get("size", 4)), failed=name == "fail")
    if not context.experimental.is_task:
        await work(None)
        return result

    async def work_as_task(task: ServerTaskContext) -> types.CallToolResult:
        if not await work(task.task_id):
            await asyncio.Event().wait()  # The SDK ends the session if a cancelled task returns.
        return result

    return await context.experimental.run_task(work_as_task)


async def control(request: Request) -> JSONResponse:
    global finished
    if request.url.path == "/finish":
        finished.set()
        finished = asyncio.Event()
    return JSONResponse(asdict(report))


manager = StreamableHTTPSessionManager(server, event_store=Events())


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    async with manager.run():
        yield


routes = [Route("/mcp", StreamableHTTPASGIApp(manager)), Route("/finish", control), Route("/report", control)]
uvicorn.run(Starlette(routes=routes, lifespan=lifespan), host="127.0.0.1", port=0, access_log=False)
