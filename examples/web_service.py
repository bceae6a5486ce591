"""A small web service with one conversation for each user: streaming, approval over HTTP, and history that lasts.

    pip install fastapi uvicorn
    python examples/web_service.py DATA_FOLDER PORT

Then open http://127.0.0.1:PORT/?user=NAME. It trusts that name, so put your own login in front of it.
"""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import fastapi
import uvicorn
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

from codeact import Agent, Call

UserName = Annotated[str, fastapi.Path(pattern=r"^[a-z0-9]{1,32}$")]


class Message(BaseModel):
    """What a user says to their agent."""

    text: str = Field(pattern=r"\S")


class Decision(BaseModel):
    """A user's answer to a call that waits for approval."""

    call: str
    allow: bool
    reason: str = ""


class Conversation:
    """One user's agent, with its own workspace and log, and its calls that wait for approval."""

    def __init__(self, folder: Path) -> None:
        workspace = folder / "workspace"
        workspace.mkdir(parents=True, exist_ok=True)
        logs = folder / "logs"
        self.waiting: dict[str, asyncio.Future[bool | str]] = {}
        self.agent = Agent(
            instructions="You are a careful assistant. Keep your answers short.",
            workspace=workspace,
            log_folder=logs,
            resume="last" if any(logs.glob("*/*")) else None,
            approve=self._wait_for_decision,
        )

    async def _wait_for_decision(self, call: Call) -> bool | str:
        self.waiting[call.id] = asyncio.get_running_loop().create_future()
        try:
            return await self.waiting[call.id]
        finally:
            del self.waiting[call.id]

    async def decide(self, decision: Decision) -> None:
        """Raises `TimeoutError` if no such call waits. A client can hear of a call just before it begins to wait."""
        async with asyncio.timeout(1):
            while decision.call not in self.waiting or self.waiting[decision.call].done():
                await asyncio.sleep(0.01)
        self.waiting[decision.call].set_result(decision.allow or decision.reason)


def make_app(data: Path) -> fastapi.FastAPI:
    conversations: dict[str, Conversation] = {}

    def conversation_of(user: str) -> Conversation:
        if user not in conversations:
            conversations[user] = Conversation(data / user)
        return conversations[user]

    @contextlib.asynccontextmanager
    async def lifespan(_: fastapi.FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.gather(*(each.agent.aclose() for each in conversations.values()))

    app = fastapi.FastAPI(lifespan=lifespan)

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).with_suffix(".html"))

    @app.get("/users/{user}/events")
    async def history(user: UserName) -> list[dict[str, Any]]:
        events = await conversation_of(user).agent.aevents(undone=False)
        return [event.model_dump(mode="json") for event in events]

    @app.post("/users/{user}/messages")
    async def send(user: UserName, message: Message) -> StreamingResponse:
        """Stream the run as one JSON event a line. A client that leaves interrupts it."""
        events = conversation_of(user).agent.stream(message.text)
        lines = (event.model_dump_json() + "\n" async for event in events)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @app.post("/users/{user}/decisions")
    async def decide(user: UserName, decision: Decision) -> None:
        try:
            await conversation_of(user).decide(decision)
        except TimeoutError:
            raise fastapi.HTTPException(404, "No call with that id is waiting for approval.") from None

    return app


if __name__ == "__main__":
    uvicorn.run(make_app(Path(sys.argv[1])), port=int(sys.argv[2]), timeout_graceful_shutdown=2)
