"""An async web handler that streams an object as it grows, one JSON line at a time.

Requests that arrive together share the model's batch, and a client that hangs up ends its own.
It needs aiohttp. Run as a script, it serves on a free local port and sends itself two requests.
"""

import asyncio
import json
from contextlib import aclosing

from aiohttp import ClientSession, web
from pydantic import BaseModel

from structured_output import AsyncEngine, Delta, StructuredOutputError

ENGINE = web.AppKey("engine", AsyncEngine)


class Person(BaseModel):
    name: str
    age: int


async def describe(request: web.Request) -> web.StreamResponse:
    prompt = f"{await request.text()} Describe this person as JSON."
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)

    async def send(**fields: object) -> None:
        await response.write(json.dumps(fields).encode() + b"\n")

    try:
        async with aclosing(request.app[ENGINE].stream(prompt, Person)) as items:
            async for item in items:
                if isinstance(item, Delta):
                    await send(partial=item.partial)
                else:
                    await send(person=item.parsed.model_dump())
    except StructuredOutputError as error:
        await send(error=str(error))
    return response


async def ask(url: str, text: str) -> None:
    async with ClientSession() as session, session.post(url, data=text) as response:
        async for line in response.content:
            print(line.decode(), end="")


async def main() -> None:
    app = web.Application()
    app.router.add_post("/describe", describe)
    async with AsyncEngine() as app[ENGINE]:
        runner = web.AppRunner(app, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/describe"
        await asyncio.gather(ask(url, "Ada is 36."), ask(url, "Alan is 41."))
        await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
