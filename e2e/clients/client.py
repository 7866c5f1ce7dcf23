"""Usage: client.py MAJOR ERA URL CALLS, as client.ts."""

import asyncio
import json
import sys

from connect import connect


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
