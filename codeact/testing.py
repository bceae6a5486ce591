"""For your own tests: `Agent(model=ScriptedModel(call("execute_bash", command="ls"), "Done."))`."""

from codeact.llm.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
