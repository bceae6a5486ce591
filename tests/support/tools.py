"""Loading and calling tools without a sandbox."""

from codeact import ToolManager

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where."},
        "unit": {"type": "string", "enum": ["c", "f"], "default": "c"},
    },
    "required": ["city"],
}
NAMED = {"name": "weather", "description": "The forecast."}


def run(thing, /, **arguments):
    """Call the only tool that `thing` gives."""
    manager = ToolManager([thing])
    [only] = manager.generate_schema()
    return manager.execute(only["function"]["name"], arguments)


def shown(*things):
    return ToolManager(things).generate_prompt()


def names(*things):
    return [each["function"]["name"] for each in ToolManager(things).generate_schema()]
