"""A class tool, with a setting that a manager's file fills in."""

from pathlib import Path

from codeact import Agent, ArgSchema, BaseTool, ToolManager, registry


@registry.register_tool()
class AddTax(BaseTool):
    """A tool with a setting, which a file can fill."""

    description: str = "Give a price with sales tax."
    args_schema: ArgSchema = ArgSchema(net={"type": "number", "description": "The price before tax."})
    percent: float = 0

    def _run(self, net: float) -> float:
        return round(net * (1 + self.percent / 100), 2)


if __name__ == "__main__":
    manager = ToolManager.from_file(Path(__file__).with_suffix(".yaml"))
    print(manager.execute("AddTax", {"net": 100}))
    with Agent(tools=[manager]) as agent:
        result = agent.run("What do items of 3.50, 12 and 40 cost together, with tax?")
    print(result.answer or result.error)
