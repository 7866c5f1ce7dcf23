"""Usage: jobs.py MAJOR ERA < JOBS, as jobs.ts."""

import asyncio
import json
import sys
from dataclasses import dataclass, field

from pydantic import BaseModel

from connect import Connection, connect


@dataclass
class Job:
    url: str
    listFirst: bool  # noqa: N815
    seconds: float
    tool: str = ""
    arguments: dict[str, object] = field(default_factory=dict)
    resource: str = ""


async def begin(connection: Connection, job: Job) -> BaseModel:
    if job.tool:
        return await connection.call_tool(job.tool, job.arguments)
    if job.resource:
        return await connection.read_resource(job.resource)
    return await connection.list_tools()


async def read_to_end(connection: Connection, job: Job, results: list[object]) -> None:
    if job.listFirst:
        await connection.list_tools()
    result = await begin(connection, job)
    while True:
        plain = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        results.append(plain)
        more = plain.get("_meta", {}).get("mcplimit/more")
        if not more:
            return
        result = await connection.call_tool("read_more", {"cursor": more["cursor"]})


async def run(major: str, era: str, job: Job) -> list[object]:
    results: list[object] = []
    try:
        async with connect(major, era, job.url) as connection, asyncio.timeout(job.seconds):
            await read_to_end(connection, job, results)
    except Exception as error:
        results.append({"thrown": repr(error)})
    return results


async def main(major: str, era: str) -> None:
    jobs = [Job(**job) for job in json.load(sys.stdin)]
    print(json.dumps(await asyncio.gather(*(run(major, era, job) for job in jobs))))


asyncio.run(main(*sys.argv[1:]))
