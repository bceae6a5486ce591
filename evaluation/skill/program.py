"""Have a peer do the job that the argument describes, and write its answer to outcome.json beside this file.

This runs in the sandbox, on the peer's own Python, with the tasks' `tools.py` beside it.
"""

import importlib
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any

JOB = json.loads(sys.argv[1])
TIMEOUT_SECONDS = 3600  # A slow server must not count against a peer.
FOLDER = Path(__file__).parent
TOOLS = importlib.import_module("tools")
FUNCTIONS = [getattr(TOOLS, name) for name in JOB["tools"]]


def smolagents(is_unrestricted: bool) -> tuple[str, str]:
    """Run a CodeAgent. By default its interpreter can neither open a file nor start a program."""
    library = importlib.import_module("smolagents")
    options: dict[str, Any] = {}
    if is_unrestricted:
        options["additional_authorized_imports"] = ["*"]
        options["executor_kwargs"] = {"additional_functions": {"open": open}}
    model = library.OpenAIModel(JOB["model"], JOB["url"], "none", client_kwargs={"timeout": TIMEOUT_SECONDS})
    agent = library.CodeAgent([library.tool(each) for each in FUNCTIONS], model, max_steps=JOB["max_steps"], **options)
    result = agent.run(JOB["request"], return_full_result=True)
    return str(result.output), result.state


def mini_swe_agent(config_name: str, model_class: str) -> tuple[str, str]:
    """Run mini-swe-agent with one of the configurations that it ships.

    It takes no tools, so they are a module that it may import. It gives no answer, so it is asked to write one down.
    If it does not, the last text of its model counts.
    """
    config = importlib.import_module("minisweagent.config").get_config_from_spec(config_name)
    config["model"]["model_kwargs"]["timeout"] = TIMEOUT_SECONDS
    models = importlib.import_module("minisweagent.models")
    model = models.get_model(f"openai/{JOB['model']}", config["model"] | {"model_class": model_class})
    variables = config["environment"]["env"] | {"PYTHONPATH": str(FOLDER)}
    environment = importlib.import_module("minisweagent.environments.local").LocalEnvironment(env=variables)
    agents = importlib.import_module("minisweagent.agents.default")
    agent = agents.DefaultAgent(model, environment, **config["agent"] | {"step_limit": JOB["max_steps"]})
    request = JOB["request"]
    answer_file = Path("answer.txt").resolve()
    if FUNCTIONS:
        request += f"\n\nPython can import these from the module `tools`:\n{_declarations()}"
    if JOB["is_question"]:
        request += f"\n\nWrite your answer to {answer_file.name}."
    outcome = agent.run(request)
    if answer_file.exists():
        return answer_file.read_text(errors="replace"), outcome["exit_status"]
    texts = [each["content"] for each in agent.messages if each["role"] == "assistant" and each["content"]]
    return outcome["submission"] or "".join(texts[-1:]), outcome["exit_status"]


def _declarations() -> str:
    lines = [f"{each.__name__}{inspect.signature(each)}  # {each.__doc__.splitlines()[0]}" for each in FUNCTIONS]
    if TOOLS.list_invoices in FUNCTIONS:
        lines.append(inspect.getsource(TOOLS.Invoice))
    return "\n".join(lines)


os.environ |= {
    "OPENAI_API_BASE": JOB["url"],
    "OPENAI_API_KEY": "none",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
match JOB["peer"]:
    case "mini-swe-agent":
        answer, stop = mini_swe_agent("mini.yaml", "litellm")
    case "mini-swe-agent-text":
        answer, stop = mini_swe_agent("mini_textbased.yaml", "litellm_textbased")
    case name:
        answer, stop = smolagents(is_unrestricted=name == "smolagents-unrestricted")
(FOLDER / "outcome.json").write_text(json.dumps({"answer": answer, "stop": stop}))
