"""A typed function that the agent loops over. The database connection never enters the sandbox.

Run this file, or: codeact run --tools examples/tool_function.py "Which city has grown most?"
"""

import sqlite3

from pydantic import BaseModel

from codeact import Agent, tool

database = sqlite3.connect(":memory:", check_same_thread=False)
database.executescript("""
    create table census (city, year, people);
    insert into census values
        ('Northport', 2000, 81200), ('Northport', 2020, 97400), ('Eastfield', 2000, 12900), ('Eastfield', 2020, 19050);
""")


class Count(BaseModel):
    """A city's population in one year."""

    year: int
    people: int


@tool
def cities() -> list[str]:
    """The cities that have a census."""
    return [city for (city,) in database.execute("select distinct city from census")]


@tool
def census(city: str) -> list[Count]:
    """A city's population, oldest count first."""
    rows = database.execute("select year, people from census where city = ? order by year", [city])
    return [Count(year=year, people=people) for year, people in rows]


if __name__ == "__main__":
    with Agent(tools=[cities, census]) as agent:
        result = agent.run("Which city has grown most, in percent?")
    print(result.answer or result.error)
