"""Run one app on the library that the argument names, once for each line on stdin, and print its steps' times."""

import asyncio
import importlib
import json
import sys
import time

from pydantic import BaseModel

library = importlib.import_module(sys.argv[1])
times: list[tuple[float, float]] = []


class Answer(BaseModel):
    """This is the app's output."""

    text: str


Answer.__doc__ = None  # Pydantic would put it in the schema that the measured requests carry.


async def wait(seconds: float, after: str) -> str:
    """Wait."""
    started = time.time()
    await asyncio.sleep(seconds)
    times.append((started, time.time()))
    return ""


async def declared() -> Answer:
    raise NotImplementedError


app = library.with_planning(
    step_class=library.Step,
    plan_class=library.Plan,
    generate_plan_prompt_generator=lambda *_: ["Plan.", "Go."],
    combine_steps_prompt_generator=lambda *_: ["Compose.", "Go."],
    tools=[library.tool(can_use_prior_results=True)(wait)],
    generate_plan_llm_model="openai/scripted",
    combine_steps_llm_model="openai/scripted",
)(declared)


async def main() -> None:
    for _ in sys.stdin:
        times.clear()
        async for _update in app():
            pass
        print("times", json.dumps(times), flush=True)


asyncio.run(main())
