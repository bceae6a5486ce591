"""Give the messages on stdin to the agent that the argument names, with one more tool that gives text of any size."""

import importlib
import json
import os
import sys
from typing import Any

MODEL = "openai/scripted"
URL = os.environ["LLM_BASE_URL"]
MAX_STEPS = 10_000
WINDOW = 1_000_000


def work(command: str, size: int) -> str:
    """Do a step."""
    return (f"{command[:12]}output\n" * size)[:size]


def codeact(messages: list[str]) -> None:
    from codeact import Agent

    settings = {"tools.as_functions": True, "llm.max_input_tokens": WINDOW, "security.confirmation_mode": False}
    with Agent(tools=[work], sandbox="none", max_steps=MAX_STEPS, settings=settings) as agent:
        for message in messages:
            result = agent.run(message)
            assert result.status == "finished", result.error


def openhands(messages: list[str], max_events: str = "") -> None:
    sdk: Any = importlib.import_module("openhands.sdk")
    tool: Any = importlib.import_module("openhands.sdk.tool")
    condensers: Any = importlib.import_module("openhands.sdk.context.condenser.llm_summarizing_condenser")
    own: list[Any] = [importlib.import_module(f"openhands.tools.{name}") for name in ("terminal", "file_editor")]

    class WorkAction(sdk.Action):  # type: ignore[misc]
        """These are the arguments of `work`."""

        command: str
        size: int

    class WorkObservation(sdk.Observation):  # type: ignore[misc]
        """This is the result of `work`."""

    class WorkExecutor(tool.ToolExecutor):  # type: ignore[misc]
        """The executor calls `work`."""

        def __call__(self, action: WorkAction, conversation: object = None) -> Any:
            return WorkObservation.from_text(work(action.command, action.size))

    class WorkTool(tool.ToolDefinition):  # type: ignore[misc]
        """The definition offers `work` to the model."""

        @classmethod
        def create(cls, conv_state: object) -> list[Any]:
            types = {"action_type": WorkAction, "observation_type": WorkObservation}
            return [cls(description=work.__doc__, executor=WorkExecutor(), **types)]

    WorkAction.__doc__ = None  # Pydantic would put it in the tool's schema, which would add to the peer's bill.
    tool.register_tool(WorkTool.name, WorkTool)
    llm = sdk.LLM(model=MODEL, base_url=URL, api_key="none", max_input_tokens=WINDOW)
    summariser = llm.model_copy(update={"usage_id": "condenser"})
    if max_events:
        condenser = condensers.LLMSummarizingCondenser(llm=summariser, max_size=int(max_events))
    else:
        condenser = condensers.default_condenser(summariser)
    tools = [
        sdk.Tool(name=own[0].TerminalTool.name, params={"terminal_type": "subprocess"}),
        sdk.Tool(name=own[1].FileEditorTool.name),
        sdk.Tool(name=WorkTool.name),
    ]
    conversation = sdk.Conversation(
        agent=sdk.Agent(llm=llm, tools=tools, condenser=condenser),
        workspace=os.getcwd(),
        visualizer=None,
        max_iteration_per_run=MAX_STEPS,
        stuck_detection=False,
    )
    for message in messages:
        conversation.send_message(message)
        conversation.run()
    conversation.close()


globals()[sys.argv[1]](json.load(sys.stdin), *sys.argv[2:])
