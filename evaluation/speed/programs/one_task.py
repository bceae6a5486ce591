"""Have the peer that its argument names do one task, in the current folder, against the scripted server."""

import importlib
import os
import sys
from typing import Any

MODEL = "openai/scripted"
URL = os.environ["LLM_BASE_URL"]
TASK = "Go"


def openhands(terminal_type: str = "subprocess") -> None:
    sdk = importlib.import_module("openhands.sdk")
    tools: list[Any] = [importlib.import_module(f"openhands.tools.{name}") for name in ("terminal", "file_editor")]
    specs = [
        sdk.Tool(name=tools[0].TerminalTool.name, params={"terminal_type": terminal_type}),
        sdk.Tool(name=tools[1].FileEditorTool.name),
    ]
    agent = sdk.Agent(llm=sdk.LLM(model=MODEL, base_url=URL, api_key="none"), tools=specs)
    conversation = sdk.Conversation(
        agent=agent, workspace=os.getcwd(), persistence_dir=os.environ["CODEACT_HOME"], visualizer=None
    )
    conversation.send_message(TASK)
    conversation.run()
    conversation.close()


def mini_swe_agent() -> None:
    config = importlib.import_module("minisweagent.config")
    agents = importlib.import_module("minisweagent.agents.default")
    environments = importlib.import_module("minisweagent.environments.local")
    models = importlib.import_module("minisweagent.models.litellm_model")
    templates = {
        key: text
        for key, text in config.get_config_from_spec("mini.yaml")["agent"].items()
        if key.endswith("_template")
    }
    agents.DefaultAgent(models.LitellmModel(model_name=MODEL), environments.LocalEnvironment(), **templates).run(TASK)


def smolagents() -> None:
    library = importlib.import_module("smolagents")
    library.CodeAgent([], library.OpenAIModel("scripted", URL, "none"), max_steps=1000, verbosity_level=0).run(TASK)


def litellm() -> None:
    complete = importlib.import_module("litellm").completion
    messages = [{"role": "user", "content": TASK}]
    while complete(model=MODEL, messages=messages).choices[0].message.content != "Done.":
        pass


globals()[sys.argv[1]](*sys.argv[2:])
