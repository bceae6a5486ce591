"""An app as a tool of another app, and as an import for the agent.

Run this file for a story. With the argument `agent`, the agent calls the character app from a cell.
"""

import random
import sys

from pydantic import BaseModel

from codeact import Agent, tool, watch, with_planning


class Character(BaseModel):
    """A person in the story."""

    name: str
    description: str


class Story(BaseModel):
    """The finished story."""

    title: str
    text: str


@tool
def draw_trait() -> str:
    """A random trait of character."""
    return random.choice(["never lies", "fears water", "collects keys", "hums when afraid", "owes everyone money"])


@with_planning(tools=[draw_trait], combine_steps_temperature=0.9)
async def invent_character(role: str, rival_of: Character | None = None) -> Character:
    """Invent a character for a role, with two random traits."""
    raise NotImplementedError  # The body never runs. Type checkers refuse an empty one.


@with_planning(tools=[invent_character], combine_steps_temperature=0.9)
async def write_story(theme: str) -> Story:
    """Write a short story about a hero and a rival."""
    raise NotImplementedError  # The body never runs. Type checkers refuse an empty one.


if __name__ == "__main__":
    if sys.argv[1:] == ["agent"]:
        with Agent(tools=[invent_character]) as agent:
            result = agent.run("Invent a baker, a judge and a thief, and save them in cast.json")
        print(result.answer or result.error)
    else:
        print(watch(write_story("A lighthouse that goes dark")).text)
